"""JOIN as a live learner runs it: it also keeps a casebook, and answers the questions in its ledger."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from msgspec import Struct, structs

from pehra.compiled import Array
from pehra.features.feature import Feature
from pehra.features.scales import MISSING
from pehra.index import ABSENT
from pehra.labels import rule
from pehra.messages.decision import BY_SCORE, DECIDERS, SPARED
from pehra.messages.events import FRAUD, GOOD, UNKNOWN, Labels
from pehra.messages.hashing import hash_ids
from pehra.messages.internal import CarriedOver, Scored
from pehra.messages.outgoing import score_of
from pehra.messages.parties import party_tags
from pehra.messages.questions import Answer, Explain, Explanation, Find, ListAlerts, Question
from pehra.model.basis import Basis
from pehra.settings import Settings
from pehra.stages.fold import BLOCK_ROWS, Outcome, Send, Stream, Turn
from pehra.stages.join import Entry, Join
from pehra.storage.casebook import Casebook, checked
from pehra.storage.folder import CacheFolder


class LabelHistory(Struct, frozen=True, tag="label_history"):
    """LABEL rows that were applied before a resize. They only refill the casebook."""

    rows: Array


LedgerEntry = Entry | Question | LabelHistory

_ITEMS_AN_ANSWER = 100  # which keeps it under Kafka's limit of 1 MB


class AnsweringJoin(Join):
    def __init__(self, settings: Settings, basis: Basis, folder: CacheFolder, start: int = 0) -> None:
        super().__init__(settings, basis, folder, start)
        self._partitions = settings.kafka.partitions
        with self._guarded():
            self._casebook = Casebook(folder)

    def step(self, messages: Sequence[LedgerEntry], turn: Turn) -> Outcome:
        """Questions are answered last, from all that the batch has brought."""
        outcome = super().step([m for m in messages if isinstance(m, Entry)], turn)
        with self._guarded():
            for message in messages:
                if isinstance(message, Scored) and message.remarks:
                    self._casebook.add_payments(message.rows, message.remarks, self.cache.stop)
                elif isinstance(message, Labels | LabelHistory):
                    self._casebook.add_labels(message.rows, self.cache.stop)
            self._casebook.expire(self.cache.start)
            for question in (message for message in messages if isinstance(message, Question)):
                outcome.sends += [
                    Send(Stream.ANSWERS, a, key=question.token) for a in self._answers(question)
                ]
        return outcome

    def _answers(self, question: Question) -> list[Answer]:
        match question:
            case Find():
                return [self._found(self._serials(question.ids))]
            case Explain():
                parts = list(map(self._explained, _parts(list(self._serials(question.ids).items()))))
            case ListAlerts():
                alerts, matches = self._casebook.alerts(question)
                parts = [
                    Answer(self._partitions, alerts=part, matches=matches, last=False)
                    for part in _parts(alerts)
                ]
        return [*parts[:-1], structs.replace(parts[-1], last=True)]

    def _serials(self, ids: list[str]) -> dict[str, int]:
        serials = self.cache.find(hash_ids(ids)).tolist()
        return {id: serial for id, serial in zip(ids, serials, strict=True) if serial != ABSENT}

    def _found(self, serials: dict[str, int]) -> Answer:
        known = {id: self.cache.read(serial, serial + 1).known[0] for id, serial in serials.items()}
        shared = [id for id in known if known[id]["label"] == rule.SHARED_ID]
        return Answer(self._partitions, ids=list(serials), shared_ids=shared)

    def _explained(self, found: list[tuple[str, int]]) -> Answer:
        tags = [party_tags(self.cache.read(serial, serial + 1).payments)[0] for _, serial in found]
        explanations = [self._explain(id, serial) for id, serial in found]
        return Answer(self._partitions, explanations=explanations, tags=tags, last=False)

    def _explain(self, id: str, serial: int) -> Explanation:
        rows, [codes], [known] = self.cache.read(serial, serial + 1)
        row, matured = rows[0], serial < self.cache.stop - self.state.immature
        verdict = rule.verdict(row, known, matured)
        return Explanation(
            **structs.asdict(self._casebook.remark(rows).served(id, rows)),
            amount=int(row["amount_paise"]) / 100,
            decided_by=_decider(row),
            threshold=_threshold(rows),
            inputs=dict(
                zip(self._basis.names, map(_input, self._basis.features, codes.tolist()), strict=True)
            ),
            failed=bool(known["failed"]),
            let_through=bool(known["let_through"]),
            labels=self._casebook.labels(row["id"]),
            verdict={FRAUD: "fraud", GOOD: "good"}.get(verdict),
            learnt=matured and verdict != UNKNOWN,
            shared_id=bool(known["label"] == rule.SHARED_ID),
        )

    def carried_over(self) -> Iterator[CarriedOver]:
        for block in super().carried_over():
            with self._guarded():
                remarks = self._casebook.remarks(block.rows)
            yield structs.replace(block, remarks=remarks)

    def label_history(self) -> Iterator[Array]:
        with self._guarded():
            yield from self._casebook.all_labels(BLOCK_ROWS)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._folder.guarded(), checked(self._folder):
            yield

    # Recovery

    def redo(self, messages: Sequence[LedgerEntry], offsets: Sequence[int]) -> None:
        """Questions are left out, since their answers have been committed."""
        entries: list[Any] = [message for message in messages if not isinstance(message, Question)]
        super().redo(entries, offsets)

    def _snapshot(self) -> None:
        with self._guarded():
            self._casebook.commit()
        super()._snapshot()

    def close(self) -> None:
        super().close()
        self._casebook.close()


def _parts(items: list[Any]) -> list[list[Any]]:
    """There is always one part, since even a question that finds nothing needs an answer."""
    return [items[start : start + _ITEMS_AN_ANSWER] for start in range(0, len(items) or 1, _ITEMS_AN_ANSWER)]


def _input(feature: Feature, code: int) -> float | str | None:
    return None if code == MISSING else feature.show(feature.scale.decode(code))


def _decider(row: np.void) -> str:
    if row["spared"]:
        return SPARED[row["spared"]]
    return "threshold" if row["decided_by"] == BY_SCORE else str(DECIDERS[row["decided_by"]])


def _threshold(rows: Array) -> float | None:
    """None if format 1 stored the row, the model was warming up, or the day's alerts were spent."""
    recorded = rows["decided_by"][0] and rows["warm"][0] and rows["review_margin"][0] < math.inf
    return float(score_of(rows["review_margin"])[0]) if recorded else None
