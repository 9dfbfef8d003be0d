import math

import msgspec
import numpy as np
import pytest

from pehra import ADWIN
from pehra.errors import PehraError

RUN = 600


def bernoulli(*chances, seed=0):
    return np.random.default_rng(seed).random(RUN * len(chances)) < np.repeat(chances, RUN)


def runs_with_an_alarm(detector, stream):
    return [t // RUN for t, value in enumerate(stream) if detector.update(value)]


@pytest.mark.parametrize("seed", range(5))
def test_each_change_raises_one_alarm(seed):
    assert runs_with_an_alarm(ADWIN(), bernoulli(0.1, 0.1, 0.4, 0.4, 0.9, 0.3, seed=seed)) == [2, 4, 5]


def test_a_fall_can_pass_in_silence_and_becomes_the_level_from_which_a_rise_counts():
    assert runs_with_an_alarm(ADWIN(rises_only=True), bernoulli(0.7, 0.1, 0.4)) == [2]


def test_the_window_holds_what_followed_the_change():
    detector = ADWIN()
    assert (detector.width, detector.mean) == (0, 0)
    runs_with_an_alarm(detector, bernoulli(0.1, 0.8))
    assert detector.width == pytest.approx(RUN, abs=10)
    assert detector.mean == pytest.approx(0.8, abs=0.04)


def test_a_steady_stream_is_quiet_and_its_memory_is_bounded():
    detector = ADWIN(max_width=1000)
    assert runs_with_an_alarm(detector, bernoulli(*[0.3] * 10)) == []
    assert 800 < detector.width <= 1000
    assert len(detector.buckets) <= 5 * math.log2(1000)


@pytest.mark.parametrize("codec", [msgspec.msgpack, msgspec.json])
def test_a_restored_detector_goes_on_as_if_it_never_stopped(codec):
    original = ADWIN(delta=0.01, rises_only=True)
    runs_with_an_alarm(original, bernoulli(0.2))
    restored = codec.decode(codec.encode(original), type=ADWIN)
    assert [runs_with_an_alarm(each, bernoulli(0.6)) for each in (original, restored)] == [[0], [0]]
    assert restored == original


@pytest.mark.parametrize("value", [math.nan, math.inf, 1e300])
def test_a_value_that_would_spoil_the_window_is_refused(value):
    detector = ADWIN()
    with pytest.raises(PehraError, match="finite"):
        detector.update(value)
    assert detector == ADWIN()


@pytest.mark.parametrize("option", [{"delta": 0}, {"delta": 1}, {"max_width": 3}])
def test_a_senseless_option_is_refused_by_name(option):
    with pytest.raises(PehraError, match=next(iter(option))):
        ADWIN(**option)
