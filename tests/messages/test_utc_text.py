import numpy as np

from pehra.messages.times import END_MS
from pehra.messages.utc_text import utc_texts
from pehra.units import DAY_MS


def test_every_day_that_a_payment_can_have_is_written_as_numpy_writes_it():
    midnights_ms = np.arange(0, END_MS, DAY_MS)
    times_ms = midnights_ms + np.random.default_rng(0).integers(0, DAY_MS, len(midnights_ms))
    times_ms[::100] = midnights_ms[::100] + DAY_MS - 1
    expected = np.datetime_as_string(times_ms.astype("datetime64[ms]"), timezone="UTC")
    assert utc_texts(times_ms) == expected.tolist()
