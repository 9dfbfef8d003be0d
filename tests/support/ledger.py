"""One JOIN partition, written to as the scorer and the label router would."""

from collections import Counter

import numpy as np

from pehra.messages.hashing import hash_ids
from pehra.messages.internal import LabelProgress
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings
from pehra.stages.fold import Turn
from pehra.stages.join import Join
from pehra.storage.folder import CacheFolder
from tests.support.events import at_ms, label, labels, payment, payments


class Ledger:
    """Keeps what goes in and what comes out. Thirty payments an hour pass as time goes by."""

    def __init__(self, **label_settings):
        self.settings = Settings(labels={"sample": 1, **label_settings})
        self._scoring, self.folder = Pipeline(self.settings), CacheFolder.temporary()
        self.basis = self._scoring.basis
        self.join = Join(self.settings, self.basis, self.folder)
        self.entries, self.examples, self.counts = [], [], Counter()
        self.hours = self.fillers = 0

    def write(self, entry):
        self.entries.append(entry)
        outcome = self.join.step([entry], Turn(0, len(self.entries)))
        self.examples += [send.message for send in outcome.sends if len(send.message.rows)]
        self.counts += outcome.counts

    def pay(self, *messages, **as_scored):
        for scored in self._scoring.score(payments(messages, self.settings))[1]:
            for name, value in as_scored.items():
                scored.rows[name] = value
            self.write(scored)

    def tell(self, *messages, source=""):
        block = labels(messages)
        block.rows["source"] = source
        self.write(block)

    def mark(self, caught_up=True, reached_hours=0, source=0, sources=1, **more):
        self.write(LabelProgress(source, sources, at_ms(reached_hours), caught_up, at_ms(self.hours), **more))

    def pass_time(self, until_hours, reports=lambda hour: True, marks=True, **as_scored):
        """One payment of each hour is reported."""
        while self.hours < until_hours:
            others = [payment(f"other{self.fillers + i}", self.hours + (i + 1) / 31) for i in range(30)]
            self.pay(*others, **as_scored)
            self.hours, self.fillers = self.hours + 1, self.fillers + 30
            if reports(self.hours):
                self.tell(label(others[0]["id"], hours=self.hours))
            if marks:
                self.mark()

    def rows(self):
        return np.concatenate([block.rows for block in self.examples])

    def changes(self, id, kind):
        """The verdicts before and after, for each example of this payment that has the flag `kind`."""
        rows = self.rows() if self.examples else []
        key = hash_ids([id])[0, 0]
        return [(r["was"], r["now"]) for r in rows if r["payment"]["id"][0] == key and r[kind]]
