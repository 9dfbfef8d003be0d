"""Real Apache Kafka brokers on loopback, alone or as a cluster, for tests, benchmarks and trials.

`python -m tests.support.broker` runs one on localhost:9092 until it is interrupted.
"""

import argparse
import logging
import signal
import socket
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from confluent_kafka import ElectionType, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from tests.support.broker_hosts import BrokerUnavailable, JvmHost, choose_host, require_jvm
from tests.support.wait import wait_until

START_TIMEOUT_S = 120
PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "ADMIN",
    "listener.security.protocol.map": "CLIENT:PLAINTEXT,ADMIN:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 2,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    # A killed broker may register again only when its old session has expired.
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 500,
    "log.cleaner.dedupe.buffer.size": 16 * 2**20,
}
REPLICATED = {
    "offsets.topic.replication.factor": 3,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "transaction.state.log.num.partitions": 3,
}


class Broker:
    """`with Broker() as broker:` serves at `broker.bootstrap`, and deletes its data on leaving.

    `properties` add to the server's or replace them. They can secure the CLIENT listener, which is at
    `bootstrap`, while ADMIN stays plain at `admin_bootstrap`. `files` maps names to bytes, such as
    key stores, and `{folder}` in a property stands for where the broker finds them.
    """

    def __init__(self, properties=None, *, files=None, port=None, host_type=None):
        self._host_type = host_type or choose_host()
        self.properties = dict(properties or {})
        self._files = files or {}
        self._ports = dict(zip(("CLIENT", "ADMIN", "CONTROLLER"), _free_ports(port or 0, 0, 0), strict=True))
        self.bootstrap = self._address("CLIENT")
        self.admin_bootstrap = self._address("ADMIN")
        self.controller = self._address("CONTROLLER")
        self.nodes = [self]

    def __enter__(self):
        with ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="pehra-broker-")))
            self._host = self._host_type(self._configure(folder), self._ports.values())
            cleanup.callback(self._host.remove)
            self.start()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *error):
        self._cleanup.close()

    def start(self):
        """Start with the same ports and data as before, and wait until clients are served."""
        self._host.start()
        # A client logs each refused connection; given a logger, it does so only when polled.
        settings = {"bootstrap.servers": self.admin_bootstrap, "reconnect.backoff.max.ms": 100}
        admin = AdminClient(settings, logger=logging.getLogger(__name__))
        wait_until(lambda: self._serves(admin), "the broker to start", START_TIMEOUT_S)

    def stop(self):
        """Shut down cleanly, keeping the data."""
        self._host.end(signal.SIGTERM)

    def kill(self):
        """Crash, keeping the data."""
        self._host.end(signal.SIGKILL)

    def await_whole(self):
        """One node has no replicas to wait for."""

    def signal(self, number):
        """SIGSTOP freezes it, and SIGCONT wakes it."""
        self._host.signal(number)

    def _serves(self, admin):
        if not self._host.running():
            raise RuntimeError(f"The broker exited:\n{self._host.log()[-4000:]}")
        with suppress(KafkaException):
            return admin.list_topics(timeout=1).brokers
        return False

    def _address(self, listener):
        return f"127.0.0.1:{self._ports[listener]}"

    def _configure(self, folder):
        bind = self._host_type.bind_address
        properties = PROPERTIES | {
            "listeners": ",".join(f"{name}://{bind}:{port}" for name, port in self._ports.items()),
            "advertised.listeners": ",".join(f"{name}://{self._address(name)}" for name in self._ports),
            "controller.quorum.voters": f"1@{self.controller}",
            "log.dirs": self._host_type.data_folder(folder),
        }
        text = "".join(f"{key}={value}\n" for key, value in (properties | self.properties).items())
        for name, content in self._files.items():
            (folder / name).write_bytes(content)
        config = folder / "server.properties"
        config.write_text(text.replace("{folder}", str(folder)))
        return config


class Brokers:
    """`with Brokers() as cluster:` is three nodes that keep three replicas, each a controller too."""

    def __init__(self, properties=None):
        require_jvm()  # containers could not reach each other on loopback
        self.nodes = [Broker(REPLICATED | (properties or {}), host_type=JvmHost) for _ in range(3)]
        voters = ",".join(f"{number}@{node.controller}" for number, node in enumerate(self.nodes, 1))
        for number, node in enumerate(self.nodes, 1):
            node.properties |= {"node.id": number, "controller.quorum.voters": voters}
        self.bootstrap = ",".join(node.bootstrap for node in self.nodes)

    def __enter__(self):
        with ExitStack() as cleanup:
            with ThreadPoolExecutor() as threads:  # none serves until a second one has started
                list(threads.map(cleanup.enter_context, self.nodes))
            self.admin = AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 0})
            self.await_whole()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *error):
        self._cleanup.close()

    def partitions(self):
        topics = self.admin.list_topics(timeout=2).topics
        return {(name, p.id): p for name, topic in topics.items() for p in topic.partitions.values()}

    def await_whole(self):
        """Wait until every node serves, and every replica is in sync."""

        def whole():
            time.sleep(0.2)
            with suppress(KafkaException):
                in_sync = all(len(p.isrs) == len(p.replicas) for p in self.partitions().values())
                return in_sync and len(self.admin.list_topics(timeout=2).brokers) == len(self.nodes)

        wait_until(whole, "every replica to be in sync", START_TIMEOUT_S)

    def displaced(self):
        """The partitions that a failure has taken from their preferred leaders."""
        return [TopicPartition(*key) for key, p in self.partitions().items() if p.leader != p.replicas[0]]

    def move_leaders(self):
        """Give them back, as Kafka does by itself some minutes later."""

        def moved():
            with suppress(KafkaException):
                if not (displaced := self.displaced()):
                    return True
                self.admin.elect_leaders(ElectionType.PREFERRED, displaced).result()
            return time.sleep(0.2)

        wait_until(moved, "the leaders to move", START_TIMEOUT_S)


def _free_ports(*wanted):
    """Each wanted port, or any free one for 0. All are held at once, so no two are the same."""
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", p))).getsockname()[1] for p in wanted]


def main():
    parser = argparse.ArgumentParser(description="Run a throwaway Kafka broker on loopback.")
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), Broker(port=port):
            print(f"Kafka is at localhost:{port}. Ctrl-C stops it and deletes its data.", flush=True)
            signal.pause()
    except (BrokerUnavailable, OSError) as error:
        sys.exit(f"Cannot start the broker: {error}")


if __name__ == "__main__":
    main()
