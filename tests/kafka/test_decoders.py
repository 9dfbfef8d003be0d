"""Whatever bytes lie in a topic, a decoder returns a message or raises FormatError."""

from contextlib import suppress
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pehra.errors import FormatError
from pehra.features.report_history import REPUTATION
from pehra.messages import wire
from pehra.messages.events import Labels
from pehra.model.versions import Part
from pehra.service.decoding import model_updates
from pehra.stages.commands import Inbox
from pehra.stages.serving_state import ServingState
from tests.support.formats import BASIS, SAMPLES, TRAIN

MODEL = SAMPLES["model"][1]

WORDS = st.sampled_from(["<f8", "<u8", "O", "V0", "U9999999999", "(", "f8,", "(2,3", ""])
VALUES = st.recursive(
    st.none() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.binary(max_size=16) | st.text() | WORDS,
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=2) | WORDS, inner, max_size=2)
    ),
    max_leaves=8,
)


def mutations(data):
    """Mostly near the start, where the structure is."""
    places = st.integers(0, min(len(data), 600) - 1) | st.integers(0, len(data) - 1)
    splices = st.tuples(places, st.integers(0, 8), st.binary(max_size=8))
    return splices.map(lambda splice: data[: splice[0]] + splice[2] + data[splice[0] + splice[1] :])


def record(key, value):
    return SimpleNamespace(key=lambda: key, value=lambda: value)


@pytest.mark.parametrize("name", SAMPLES)
@given(data=st.data())
def test_arbitrary_and_damaged_bytes_are_read_or_refused(name, data):
    expected, sample = SAMPLES[name]
    wire.decode(sample, expected)
    packed = VALUES.map(lambda value: sample[:1] + msgspec.msgpack.encode(value))
    with suppress(FormatError):
        wire.decode(data.draw(mutations(sample) | st.binary() | packed), expected)
    for version in (b"\0", b"\x7f"):
        with pytest.raises(FormatError):
            wire.decode(version + sample[1:], expected)


@settings(max_examples=400)
@example(description="01f8,i", shape=[-1], data=b"")
@given(description=VALUES, shape=VALUES | st.just([-1]), data=st.binary(max_size=16))
def test_an_array_of_any_description_is_read_or_refused(description, shape, data):
    array = [msgspec.msgpack.encode(description), shape, data]
    with suppress(FormatError):
        labels = wire.decode(b"\1" + msgspec.msgpack.encode({"type": "labels", "rows": array}), Labels)
        assert not labels.rows.dtype.hasobject


ROWS = st.binary(min_size=REPUTATION.itemsize, max_size=REPUTATION.itemsize).map(b"\1".__add__)
KEYS = st.sampled_from([None, b"model", b"blocking"]) | st.binary().map(b"reputation/".__add__)


@settings(max_examples=200)
@given(st.lists(st.builds(record, KEYS, st.none() | st.binary() | ROWS | mutations(MODEL)), max_size=5))
def test_no_record_in_the_model_topic_gives_a_scorer_a_weight_that_is_not_finite(records):
    served = ServingState(BASIS)
    for update in model_updates(records):
        if not isinstance(update, FormatError):
            served.update(update)
    weights = served.committee.weights
    assert weights.shape == (3, BASIS.size) and np.isfinite(weights).all()
    assert np.isfinite(served.reputation.rows()["frauds"]).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_model_with_a_weight_that_is_not_finite_is_refused(bad):
    model = TRAIN.learner.model(1, 0)
    model.weights[1, 3] = bad
    [refusal] = model_updates([record(b"model", wire.encode(model))])
    assert isinstance(refusal, FormatError)


@given(st.lists(st.builds(Part, st.just("x"), st.integers(-2, 3), st.integers(-1, 3), st.binary())))
def test_stray_parts_of_a_snapshot_make_no_command(parts):
    inbox = Inbox()
    for offset, part in enumerate(parts):
        with suppress(FormatError):
            inbox.receive(offset, part)
    assert inbox.since(0) == []
