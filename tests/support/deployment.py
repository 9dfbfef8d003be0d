"""Pehra's commands as real processes on a real broker, and a user's view of their topics."""

import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from functools import cached_property

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from tests.support.wait import wait_until

START_TIMEOUT_S = 120  # The first start on a machine compiles.


class Process:
    """A command that keeps running, such as `pehra score`."""

    def __init__(self, command, environment, log, popen=subprocess.Popen):
        self._log = log
        with log.open("w") as output:
            self.popen = popen(command, env=environment, stdout=output, stderr=output)

    def log(self):
        return self._log.read_text()

    @cached_property
    def url(self):
        found = self.wait_for(lambda: re.search(r"(http://\S+)/metrics", self.log()), "the metrics port")
        return found[1]

    @cached_property
    def api(self):
        return self.wait_for(lambda: re.search(r"Serving at (http://[\d.:]+)", self.log()), "the API's port")[
            1
        ]

    def wait_for(self, condition, what, timeout_s=START_TIMEOUT_S):
        """Like `wait_until`, but fails at once, with the log, if the process dies."""

        def check():
            assert self.popen.poll() is None, f"It exited with {self.popen.returncode}:\n{self.log()}"
            return condition()

        try:
            return wait_until(check, what, timeout_s)
        except TimeoutError as error:
            raise TimeoutError(f"{error}. The log:\n{self.log()[-4000:]}") from None

    def get(self, path):
        try:
            with urllib.request.urlopen(self.url + path, timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""
        except ConnectionError:  # it is dying, and whoever waits for it will show its log
            return 0, ""

    def ready(self):
        self.wait_for(lambda: self.get("/readyz")[0] == 200, "readiness")
        return self

    def metric(self, name, **labels):
        """The sum of the series `pehra_<name>` that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = [sample for family in families for sample in family.samples]
        names = f"pehra_{name}", f"pehra_{name}_total"
        return sum(s.value for s in samples if s.name in names and labels.items() <= s.labels.items())

    def stop(self, how=signal.SIGTERM):
        """Returns the exit code."""
        self.popen.send_signal(how)
        return self.popen.wait(60)


class Deployment:
    """One prefix on a broker. Settings are given as in the environment: `labels__wait="2h"`."""

    def __init__(self, bootstrap, prefix, folder, **settings):
        self.bootstrap, self.prefix, self.folder = bootstrap, prefix, folder
        self.client = {"bootstrap.servers": bootstrap}
        self.settings = {
            "kafka__bootstrap": bootstrap,
            "kafka__prefix": prefix,
            "state_dir": folder / "state",
            "metrics__port": 0,
            **settings,
        }
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.processes:
            process.stop(signal.SIGKILL)

    def environment(self, **settings):
        return os.environ | {f"PEHRA_{k.upper()}": str(v) for k, v in (self.settings | settings).items()}

    def start(self, *arguments, module="pehra", popen=subprocess.Popen, **settings):
        log = self.folder / f"{arguments[0]}-{len(self.processes)}.log"
        command = [sys.executable, "-m", module, *arguments]
        self.processes.append(Process(command, self.environment(**settings), log, popen))
        return self.processes[-1]

    def run(self, *arguments, **settings):
        """Run a command to its end."""
        command = [sys.executable, "-m", "pehra", *map(str, arguments)]
        return subprocess.run(
            command, env=self.environment(**settings), capture_output=True, text=True, timeout=240
        )

    @cached_property
    def _producer(self):
        limits = {"message.max.bytes": 16 * 2**20, "queue.buffering.max.messages": 1_000_000}
        return Producer(self.client | limits | {"enable.idempotence": True, "log_level": 0})

    def send(self, topic, messages, **how):
        """Dicts go as JSON; bytes and None go as they are."""
        for message in messages:
            self.post(topic, json.dumps(message) if isinstance(message, dict) else message, **how)
        self.flush()

    def post(self, topic, value, **how):
        """Queue one record, which `flush` delivers."""
        self._producer.produce(self.prefix + topic, value, **how)

    def flush(self):
        assert self._producer.flush(120) == 0

    def records(self, topic):
        """All that is committed in the topic now."""
        config = {"group.id": f"{self.prefix}test", "enable.partition.eof": True, "fetch.wait.max.ms": 20}
        consumer = Consumer(
            self.client | config | {"enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
        )
        try:
            name, records, deadline_s = self.prefix + topic, [], time.monotonic() + 120
            unread = set(consumer.list_topics(name, 30).topics[name].partitions)
            consumer.assign([TopicPartition(name, number, OFFSET_BEGINNING) for number in unread])
            while unread:
                assert time.monotonic() < deadline_s, f"Cannot read {name} to its end"
                for record in consumer.consume(10_000, 0.02):
                    unread.discard(record.partition()) if record.error() else records.append(record)
            return records
        finally:
            consumer.close()

    def scores(self):
        return [json.loads(record.value()) for record in self.records("scores")]
