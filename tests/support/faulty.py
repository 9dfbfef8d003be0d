"""`python -m tests.support.faulty ...` is `pehra ...`, with faults that a test can order.

The file `order` in TEST_ORDERS holds a signal, a step and some process ids. The first of those
processes to have real work for that step takes the order, and sends itself the signal there.
A file `full` there fills the disk. A file `stall` keeps one process from polling until its group has
expelled it. A file `die` kills a resize as it begins to write the ledger's new payments.
TEST_TRANSACTIONS=off writes with no transactions.
"""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from confluent_kafka import Producer

from pehra.cli import main
from pehra.kafka import relay, transactions
from pehra.kafka.runner import Runner
from pehra.stages import resizing
from pehra.storage.state_dir import StateDir
from tests.support.wait import wait_until

STEPS = ("begun", "offsets_sent", "half_written", "all_written", "committed", "cached")
RELAY_STEPS = ("half_routed", "half_recalled")
"""A scorer has sent a batch on to some partitions of the next hop, and not to the others."""
WORK = ("scores", "examples")


class Order:
    folder = Path(os.environ.get("TEST_ORDERS", ""))
    taken = folder / f"taken-{os.getpid()}"
    name = step = None

    @classmethod
    def take(cls, steps):
        with suppress(FileNotFoundError):  # there is none, or another process was quicker
            name, step, *pids = (cls.folder / "order").read_text().split()
            if step in steps and str(os.getpid()) in pids:
                (cls.folder / "order").rename(cls.taken)
                cls.name, cls.step = name, step

    @classmethod
    def reach(cls, step, producer=None):
        if step == cls.step:
            if producer is not None:
                producer.flush(10)
            cls.step = None
            cls.taken.rename(cls.folder / f"obeyed-{os.getpid()}")
            signal.raise_signal(signal.Signals[cls.name])


class Untransactional(Producer):
    def __init__(self, config):
        super().__init__({name: value for name, value in config.items() if "transaction" not in name})

    def commit_transaction(self, timeout_s):
        self.flush()

    def init_transactions(self, *arguments):
        pass

    begin_transaction = send_offsets_to_transaction = abort_transaction = init_transactions


class Interrupted(Untransactional if os.environ.get("TEST_TRANSACTIONS") == "off" else Producer):
    def send_offsets_to_transaction(self, *arguments):
        Order.reach("begun")
        super().send_offsets_to_transaction(*arguments)
        Order.reach("offsets_sent")

    def commit_transaction(self, *arguments):
        Order.reach("all_written", self)
        super().commit_transaction(*arguments)
        Order.reach("committed")


def _plant_faults():
    commit, produce, turn, free_bytes = (
        transactions.Transactions.commit, transactions.produce, Runner._turn, StateDir.free_bytes
    )  # fmt: skip

    ledger = resizing.ledger

    def ordered_commit(self, outputs, *rest):
        if any(records.topic.endswith(WORK) for records in outputs):
            Order.take(STEPS)
        commit(self, outputs, *rest)

    def interrupted_produce(producer, records):
        produce(producer, records)
        if records.topic.endswith(WORK):
            Order.reach("half_written", producer)

    def interrupted_relay(producer, records):
        produce(producer, records)
        step = RELAY_STEPS[not records.topic.endswith("by-payee")]
        Order.take([step])
        Order.reach(step, producer)

    def ledger_then_death(*arguments):
        for send in ledger(*arguments):
            yield send
            with suppress(FileNotFoundError):
                (Order.folder / "die").unlink()
                time.sleep(0.3)  # longer than the producer lingers
                signal.raise_signal(signal.SIGKILL)

    def interrupted_turn(runner, *rest):
        turn(runner, *rest)
        Order.reach("cached")
        with suppress(FileNotFoundError):
            (Order.folder / "stall").unlink()
            wait_until(lambda: not runner._membership._consumer.memberid(), "expulsion", 240)

    transactions.Producer, transactions.produce = Interrupted, interrupted_produce
    transactions.Transactions.commit, Runner._turn = ordered_commit, interrupted_turn
    relay.produce = interrupted_relay
    resizing.ledger = ledger_then_death
    StateDir.free_bytes = lambda home: 0 if (Order.folder / "full").exists() else free_bytes(home)


if __name__ == "__main__":
    _plant_faults()
    main()
