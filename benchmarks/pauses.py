"""How long scores are delayed when a scorer stops, joins or is killed, and when a broker is killed.

Payments arrive steadily, for two scorers and a learner on three brokers with Kafka's default timeouts.
A score's delay runs from when its payment was due to be sent until a `read_committed` reader has it.
"""

import argparse
import json
import random
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from threading import Event

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition

from benchmarks.tables import note, table
from pehra.settings import Settings
from tests.support.broker import Brokers
from tests.support.deployment import Deployment
from tests.support.wait import wait_until

_KAFKAS_DEFAULTS = {
    "broker.session.timeout.ms": 9000,
    "broker.heartbeat.interval.ms": 2000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 10_000,
}
_QUICK = {"retry.backoff.max.ms": 100, "reconnect.backoff.max.ms": 500, "log_level": 0}
_AFTERMATH_S = 4


class Load:
    """A payment's id is the time when it was due, so the reader needs nothing from the sender."""

    def __init__(self, deployment, payers):
        self.delays, self.sent, self.stop = [], 0, Event()
        self._deployment, self._payers, self._random = deployment, payers, random.Random(0)
        self._producer = Producer(deployment.client | _QUICK | {"enable.idempotence": True, "linger.ms": 2})

    def introduce_payers(self):
        for payer in range(self._payers):
            self._pay(payer, time.time())
            if payer % 10_000 == 0:
                self._producer.flush()

    def send(self, rate):
        due_s = time.time()
        while not self.stop.wait(0.005):
            while due_s < time.time():
                self._pay(self._random.randrange(self._payers), due_s)
                due_s += 1 / rate

    def read(self):
        own = {"group.id": "pauses", "fetch.error.backoff.ms": 50, "enable.auto.commit": False}
        with closing(Consumer(self._deployment.client | _QUICK | own)) as consumer:
            topic = self._deployment.prefix + "scores"
            partitions = consumer.list_topics(topic, 30).topics[topic].partitions
            consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in partitions])
            while not self.stop.is_set():
                records, now_s = consumer.consume(10_000, 0.01), time.time()
                self.delays += [now_s - float(r.key().split(b"/")[0]) for r in records if not r.error()]

    def worst_during(self, event):
        """The longest delay, from the event until all that was sent some seconds after it is scored."""
        start = len(self.delays)
        event()
        for _ in range(2):
            self.catch_up()
            time.sleep(_AFTERMATH_S / 2)
        self.catch_up()
        return max(self.delays[start:])

    def catch_up(self):
        time.sleep(0.2)
        sent = self.sent
        wait_until(lambda: len(self.delays) >= sent, "the scores", 180)

    def _pay(self, payer, due_s):
        payee = (payer + self._random.randrange(8)) % (self._payers // 5)
        payment = {"id": f"{due_s:.3f}/{self.sent}", "time": int(due_s), "amount": 1 + self.sent % 997}
        payment |= {"payer": f"p{payer}@bank", "payee": f"s{payee}@bank"}
        self._producer.produce(
            self._deployment.prefix + "transactions", json.dumps(payment), payment["payer"]
        )
        self._producer.poll(0)
        self.sent += 1


def _scorer_events(deployment, load):
    scorers, session_s = deployment.processes[1:], Settings().kafka.session_timeout_ms / 1000

    def join():
        scorers.append(deployment.start("score").ready())

    yield "Nothing", load.worst_during(lambda: None), None
    yield "One of two scorers gets SIGTERM", load.worst_during(lambda: scorers.pop(0).stop()), 1
    yield "A second scorer joins", load.worst_during(join), 1
    yield "A third scorer joins", load.worst_during(join), 1
    yield "One of three scorers gets SIGTERM", load.worst_during(lambda: scorers.pop(0).stop()), 1
    killed = load.worst_during(lambda: scorers.pop(0).stop(signal.SIGKILL))
    yield "One of two scorers gets SIGKILL", killed, session_s + 3
    join()


def _broker_events(brokers, load, count):
    """Each node in turn, since they differ in which coordinators they hold."""
    for number, node in enumerate(brokers.nodes[:count], 1):
        failover_s = []

        def kill(node=node, number=number, failover_s=failover_s):
            began_s = time.monotonic()
            node.kill()
            wait_until(lambda: _has_failed_over(brokers, number), "Kafka to fail over", 120)
            failover_s.append(time.monotonic() - began_s)

        worst_s = load.worst_during(kill)
        yield f"Broker {number} gets SIGKILL; Kafka takes {failover_s[0]:.1f} s", worst_s, failover_s[0] + 3
        node.start()
        brokers.await_whole()
        yield f"Leaders move back to broker {number}", load.worst_during(brokers.move_leaders), None


def _has_failed_over(brokers, dead):
    time.sleep(0.05)
    with suppress(KafkaException):
        return all(p.leader != dead and dead not in p.isrs for p in brokers.partitions().values())


def measure(options, folder):
    with ExitStack() as stack:
        brokers = None if options.bootstrap else stack.enter_context(Brokers(_KAFKAS_DEFAULTS))
        where = options.bootstrap or brokers.bootstrap, f"pauses-{time.time():.0f}.", folder
        deployment = stack.enter_context(Deployment(*where, input__time_format="epoch_s"))
        for process in [deployment.start(service) for service in ("learn", "score", "score")]:
            process.ready()
        load, threads = Load(deployment, options.payers), stack.enter_context(ThreadPoolExecutor())
        stack.callback(load.stop.set)
        threads.submit(load.read)
        load.introduce_payers()
        load.catch_up()
        threads.submit(load.send, options.rate)
        time.sleep(options.warm_seconds)
        load.catch_up()
        yield from _scorer_events(deployment, load)
        if brokers:
            yield from _broker_events(brokers, load, options.broker_kills)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rate", type=int, default=1000)
    parser.add_argument("--payers", type=int, default=100_000)
    parser.add_argument("--warm-seconds", type=float, default=90, help="so that a restore has its usual work")
    parser.add_argument("--broker-kills", type=int, default=3, choices=range(4))
    parser.add_argument("--bootstrap", help="use this cluster, and kill no broker")
    options, folder, rows = parser.parse_args(), Path(tempfile.mkdtemp(prefix="pehra-pauses-")), []
    note(f"The logs are in {folder}")
    for event, worst_s, goal_s in measure(options, folder):
        note(f"{time.strftime('%T')} {event}: {worst_s:.2f} s")
        rows.append([event, f"{worst_s:.2f}", f"{goal_s:.1f}" if goal_s else "–"])
    print(table("Pauses", ["Event", "Worst delay, s", "Goal, s"], rows))


if __name__ == "__main__":
    main()
