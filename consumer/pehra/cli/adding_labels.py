"""The work of `pehra labels add`."""

import json
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pehra.errors import PehraError
from pehra.messages import values
from pehra.messages.incoming import Parser
from pehra.plurals import counted
from pehra.service import questions
from pehra.service.control import Control
from pehra.service.verdicts import send_labels
from pehra.settings import Settings


class Added(NamedTuple):
    labels: int
    unmatched: int | None
    """How many name no payment that the learners hold. None if no learner could be asked."""
    ambiguous: int = 0
    """How many name an id that several payments share."""
    rejected: int = 0

    @classmethod
    def of(cls, ids: list[str], kept: dict[str, bool] | None, rejected: int = 0) -> "Added":
        if kept is None:
            return cls(len(ids), None, 0, rejected)
        shared = [kept[id] for id in ids if id in kept]
        return cls(len(ids), len(ids) - len(shared), sum(shared), rejected)

    def in_words(self) -> str:
        said = f"Added {counted(self.labels, 'label')}."
        if self.unmatched is None:
            said += " No learner is ready, so the ids were not checked."
        elif self.unmatched:
            said += (
                f" For {self.unmatched:,}, no payment is kept with that id; a label waits labels.hold for it."
            )
        if self.ambiguous:
            said += f" For {self.ambiguous:,}, several payments have that id, so the label is not learnt."
        return said + f" Rows that could not be read: {self.rejected:,}." * bool(self.rejected)


def one(deployment: Control, id: str, fraud: bool, source: str) -> Added:
    labels, rejections = Parser(Settings()).labels(
        [json.dumps({"id": id, "fraud": fraud, "source": source}).encode()]
    )
    if rejections:
        raise PehraError(f"Cannot add the label: {rejections[0].reason}.")
    ids = [id.strip()]
    send_labels(deployment.cluster, ids, labels.rows)
    return Added.of(ids, _kept(deployment, ids))


def from_file(
    deployment: Control, path: Path, columns: dict[str, str], all_fraud: bool, source: str
) -> Added:
    import polars as pl

    from pehra.replay.files.labels import bare_ids, read_labels

    settings = deployment.cluster.settings
    file = read_labels(
        path, settings.with_input(label_columns=settings.input.label_columns | columns), all_fraud
    )
    if kept := _kept(deployment, {*file.ids, *bare_ids(file.ids)}):
        kept_ids = pl.Series(list(kept))
        file = file.matched_to([kept_ids], ~file.ids.is_in(kept_ids.implode()).to_numpy())
    file.rows["source"][file.rows["source"] == b""] = values.source(None, source)
    ids = file.ids.to_list()
    send_labels(deployment.cluster, ids, file.rows)
    for line in (*file.notes, *file.rejects.commonest()):
        print(line, file=sys.stderr)
    return Added.of(ids, kept, len(file.rejects))


def _kept(deployment: Control, ids: Collection[str]) -> dict[str, bool] | None:
    with suppress(questions.NoAnswer):
        return questions.kept(deployment.cluster, list(ids)) if deployment.running("learn") else None
    return None
