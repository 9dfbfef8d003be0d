"""A deployment under simulated traffic, with faults to order and a view of its progress."""

import json
import os
import signal
import time
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
from confluent_kafka import KafkaException

from pehra.kafka.checkpoint import Checkpoint, checkpoint_key
from pehra.kafka.cluster import Cluster
from pehra.kafka.topics import USERS
from pehra.messages import wire
from pehra.messages.internal import Examples
from pehra.model.learner import LearnerState
from pehra.settings import Settings
from pehra.stages.fold import Stream
from pehra.stages.hops import READ_FROM, hops
from pehra.stages.train import TrainCheckpoint
from pehra.storage.join_state import JoinCheckpoint
from pehra.units import DAY_MS
from pehra_sim import Simulation, label_messages, load_scenario, payment_messages
from tests.support.deployment import Deployment
from tests.support.forked import Forked
from tests.support.wait import wait_until

SETTLE_TIMEOUT_S = 240
_ROOT = Path(__file__).parents[2]
_WINDOW = "1000d"
_SETTINGS = {
    "kafka__session_timeout": "3s",
    # No label may be held or dropped for its own reasons, however far a fault lets the traffic run on.
    "labels__window": _WINDOW,
    "labels__hold": "900d",
    "labels__guard": False,
}
AGGREGATES = [
    {"name": "payers_1h", "by": "payee", "op": "distinct", "of": "payer", "window": "1h"},
    {"name": "taken_7d", "by": "payee", "op": "sum", "of": "amount", "window": "7d"},
    {"name": "to_people_1d", "by": "payer", "op": "count", "window": "1d", "where": "kind = 'p2p'"},
    {"name": "device_max_2d", "by": "device", "op": "max", "of": "amount", "window": "2d"},
]


class Trial(Deployment):
    def __init__(
        self, bootstrap, prefix, folder, *, payers=400, hot_share=0, aggregates=(), seed=0, **settings
    ):
        super().__init__(bootstrap, prefix, folder, aggregates=json.dumps(aggregates), **_SETTINGS | settings)
        self.simulation = Simulation(load_scenario("ring").changed(payers=payers, fraud_rate=0.01), seed)
        self.hot_share = hot_share
        """The share of the traffic that goes to one payee."""
        self.payments, self.verdicts, self.switches = [], {}, {}
        self.cluster = Cluster(
            Settings(
                kafka={"bootstrap": bootstrap, "prefix": prefix},
                labels={"window": _WINDOW},
                aggregates=aggregates,
            )
        )

    def __exit__(self, *error):
        super().__exit__(*error)
        if "reader" in vars(self):
            self.reader.__exit__(*error)

    @cached_property
    def reader(self):
        return self.cluster.reader("audit")

    def environment(self, **settings):
        path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(_ROOT)]))
        return super().environment(**settings) | {
            "PYTHONPATH": path,
            "TEST_ORDERS": str(self.folder),
            **self.switches,
        }

    def start_faulty(self, service):
        return self.start(service, module="tests.support.faulty", popen=Forked)

    def strike(self, processes, signal_name, step, meanwhile):
        """Have one of these faulty processes signal itself inside a commit. Returns the one that did.

        `meanwhile` must send traffic, since only a commit that holds real work is struck.
        """
        draft = self.folder / "draft"
        draft.write_text(" ".join([signal_name, step, *(str(p.popen.pid) for p in processes)]))
        draft.rename(self.folder / "order")

        def struck():
            meanwhile()
            ended = [p.log() for p in processes if p.popen.poll() not in (None, -signal.SIGKILL, 0)]
            assert not ended, ended[0]
            return next((p for p in processes if (self.folder / f"obeyed-{p.popen.pid}").exists()), None)

        process = wait_until(struck, f"a commit to reach {step}", SETTLE_TIMEOUT_S)
        (self.folder / f"obeyed-{process.popen.pid}").unlink()
        return process

    def play(self, ms):
        """Send the next stretch of traffic. Payments are keyed by payer, which fixes each payer's order."""
        payments, labels = self.simulation.advance(ms)
        hot = pl.col("id").hash() % 100 < 100 * self.hot_share
        payments = payments.with_columns(payee=pl.when(hot).then(pl.lit("hot@bank")).otherwise("payee"))
        self.pay(payment_messages(payments), payments["payer"].to_list())
        self.send("labels", label_messages(labels))
        self.verdicts.update(labels.select("id", "fraud").iter_rows())

    def pay(self, messages, keys):
        for message, key in zip(messages, keys, strict=True):
            self.post("transactions", message, key=key)
        self.flush()
        self.payments += messages

    def close_books(self):
        """Labelled payments, days later, which make every earlier one mature."""
        self.settle(Stream.TRANSACTIONS, Stream.PAYMENTS)  # or they could pass for wrong dates
        ids = [f"closing-{len(self.payments)}-{number}" for number in range(400)]
        when = f"{np.datetime64(self.simulation.now_ms + 3 * DAY_MS, 'ms')}Z"
        fields = {"time": when, "payer": "closer@bank", "payee": "shop@bank", "amount": 10}
        self.pay([json.dumps({"id": id_, **fields}).encode() for id_ in ids], ["closer@bank"] * len(ids))
        self.settle(Stream.TRANSACTIONS, Stream.PAYMENTS)
        verdicts = {id_: number % 10 == 0 for number, id_ in enumerate(ids)}
        self.send("labels", [{"id": id_, "fraud": fraud} for id_, fraud in verdicts.items()])
        self.verdicts |= verdicts
        self.settle(Stream.LABELS, Stream.LEDGER)
        with suppress(TimeoutError):  # the audit says what is missing
            self._until(lambda: not self.waiting(), "every payment to mature", 60)
        self.settle(Stream.EXAMPLES)

    def settle(self, *sources):
        """Wait, for each of these in turn, until all that it holds now has been processed and committed.

        PAYMENTS stands for every hop on the way to it, too.
        """
        hopped = [READ_FROM[by] for by in hops(self.cluster.settings)]
        for source in chain.from_iterable(hopped if s == Stream.PAYMENTS else [s] for s in sources):
            name = self.cluster.name(source)
            used = (
                self.reader.partitions(name, 60)
                if source in USERS
                else self.cluster.topics[source].partitions
            )
            ends = [self.reader.bounds(name, p, 60)[1] for p in range(used)]

            def reached(source=source, ends=ends):
                places = self.checkpoints(source, len(ends))
                return all(place.offset >= end for place, end in zip(places, ends, strict=True))

            self._until(reached, f"{name} to be processed", SETTLE_TIMEOUT_S)

    def checkpoints(self, source, partitions=4):
        stored = self.reader.latest(self.cluster.name(Stream.CHECKPOINTS))
        values = [stored.get(checkpoint_key(self.cluster, source, p).encode()) for p in range(partitions)]
        return [wire.decode(value, Checkpoint) if value else Checkpoint(0) for value in values]

    def waiting(self):
        return sum(wire.decode(c.state, JoinCheckpoint).immature for c in self.checkpoints(Stream.LEDGER))

    def trained_version(self):
        return wire.decode(self.checkpoints(Stream.EXAMPLES, 1)[0].state, TrainCheckpoint).version

    def _until(self, condition, what, timeout_s):
        def met():
            with suppress(KafkaException):
                if condition():
                    return True
            return time.sleep(0.2)  # each look reads a topic

        try:
            wait_until(met, what, timeout_s)
        except TimeoutError as error:
            logs = "\n".join(process.log()[-1500:] for process in self.processes[-6:])
            raise TimeoutError(f"{error}\n{logs}") from None

    def committed(self, stream):
        """Each committed value, once the open transactions are decided."""
        name = self.cluster.name(stream)
        for partition in range(self.reader.partitions(name)):
            for records in self.reader.read(name, partition):
                yield from (record.value() for record in records)

    def examples(self):
        return [wire.decode(value, Examples) for value in self.committed(Stream.EXAMPLES)]

    def learner(self):
        return wire.decode(self.reader.latest(self.cluster.name(Stream.TRAINER))[b"learner"], LearnerState)
