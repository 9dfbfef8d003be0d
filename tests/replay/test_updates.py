"""What a file says of a payment after its first row, and of its currency."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest

from pehra.errors import PehraError
from pehra.messages.events import FAILED, GOOD, UNKNOWN
from pehra.messages.hashing import hash_ids
from pehra.model.file import ModelFile
from pehra.replay.backtest import play
from pehra.replay.feed import choose_feed
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings
from tests.support.events import at_ms
from tests.support.files import read


def test_a_later_row_changes_the_outcome_that_is_learnt_and_graded_but_gets_no_score(tmp_path):
    outcomes = [
        ("A", "failed"),
        ("B", "failed"),
        ("C", "pending"),
        ("A", "captured"),
        ("B", "pending"),
        ("C", "failed"),
    ]
    rows = [{"id": id_, "outcome": outcome, "hour": 0} for id_, outcome in outcomes]
    rows += [{"id": f"later{n}", "hour": 1 + n / 50} for n in range(200)]
    for row in rows:
        row |= {"time": datetime.fromtimestamp(at_ms(row["hour"]) / 1000, UTC).isoformat()}
        row |= {"payer": "a@ok", "payee": "b@ybl", "amount": 5}
    feed = choose_feed(read(tmp_path, "\n".join(map(json.dumps, rows)), "p.jsonl"), None)
    ticks = list(play(Pipeline(Settings(labels={"wait": "1h"})), feed))

    assert ticks[0].scores.ids == ["A", "B", "C"]
    examples = np.concatenate([block.rows for tick in ticks for block in tick.examples])
    learnt = examples["payment"]["id"][examples["now"] == GOOD].tolist()
    assert [id_ in learnt for id_ in hash_ids("ABC").tolist()] == [True, False, False]
    assert feed.verdicts()[:3].tolist() == [UNKNOWN, FAILED, FAILED]


def test_a_model_does_not_fit_a_deployment_in_another_currency():
    dollars = Settings(input={"currency": "usd"})
    model = ModelFile.of(dollars, Pipeline(dollars).trainer.snapshot())
    model.check_fits(dollars)
    with pytest.raises(PehraError, match=r"in USD, and this deployment's are in INR"):
        model.check_fits(Settings())
