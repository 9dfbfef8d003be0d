"""Scales turn a feature's value into a 16-bit code. The model sees only codes, so none is too large."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pehra.compiled import Array, inlined, kernel

MISSING, LOWEST, HIGHEST = 0, 1, 65535
LINEAR, LOG, ANY_SIZE, CATEGORY = range(4)


class Scale(NamedTuple):
    """Values outside `low` to `high` count as the nearer end."""

    shape: int
    low: float
    high: float

    def value_at(self, place: float) -> float:
        """The value that lies at `place`, from 0 to 1, along the scale."""
        if self.shape == ANY_SIZE:
            size = log(self.low, self.high).value_at(abs(2 * place - 1))
            return math.copysign(size, place - 0.5) if place != 0.5 else 0.0
        if self.shape == LOG:
            return float(self.low * (self.high / self.low) ** place)
        return self.low + place * (self.high - self.low)

    def decode(self, code: int) -> float:
        """The code's value to at most four digits, and as round as it allows, so that 9 is not 8.999."""
        if self.shape == CATEGORY:
            return code
        least, value, most = (
            self.value_at((code + by - LOWEST) / (HIGHEST - LOWEST)) for by in (-0.5, 0, 0.5)
        )
        rounded = (0.0, *(float(f"{value:.{digits}g}") for digits in range(1, 5)))
        return next((each for each in rounded if least <= each <= most), rounded[-1])


def linear(low: float, high: float) -> Scale:
    return Scale(LINEAR, low, high)


def log(low: float, high: float) -> Scale:
    return Scale(LOG, low, high)


def any_size() -> Scale:
    """Logarithmic on both sides of zero, for numbers of which nothing is known."""
    return Scale(ANY_SIZE, 2.0**-20, 2.0**44)


def category() -> Scale:
    """Whole numbers that are names. 0 is missing."""
    return Scale(CATEGORY, 0, HIGHEST)


class Encoder:
    """Codes the values of several features, each on its own scale.

    >>> encoder = Encoder([linear(0, 10), log(1, 100), category()])
    >>> encoder.encode(np.array([[5, 1e6, 3], [-1, np.nan, 0]])).tolist()
    [[32768, 65535, 3], [1, 0, 0]]
    """

    def __init__(self, scales: Sequence[Scale]) -> None:
        shapes, lows, highs = np.array(scales, float).T
        spans = [math.log(s.high / s.low) if s.shape in (LOG, ANY_SIZE) else s.high - s.low for s in scales]
        self._columns = shapes.copy(), lows.copy(), highs.copy(), np.array(spans, float)

    def encode(self, values: Array) -> Array:
        """Values and codes both have a row for each payment, and a column for each scale."""
        codes = np.empty(values.shape, np.uint16)
        _encode(*self._columns, values, codes)
        return codes


@kernel
def _encode(shapes: Array, lows: Array, highs: Array, spans: Array, values: Array, codes: Array) -> None:
    """The inner loop only chooses between numbers and calls nothing, so that it can be vectorised."""
    for i in range(len(values)):
        for f in range(len(shapes)):
            shape, low, value = shapes[f], lows[f], values[i, f]
            size = min(max(abs(value) if shape == ANY_SIZE else value, low), highs[f])
            place = (size - low if shape == LINEAR else _ln(size / low)) / spans[f]
            place = 0.5 + math.copysign(place, value) / 2 if shape == ANY_SIZE else place
            number = LOWEST + np.floor(place * (HIGHEST - LOWEST) + 0.5)
            name = value - HIGHEST * np.floor((value - 1) / HIGHEST) if value else MISSING
            codes[i, f] = np.int32(MISSING if math.isnan(value) else name if shape == CATEGORY else number)


@inlined
def _ln(x: float) -> float:
    """The natural logarithm, to 12 places, of a number from 1 up. `math.log` would keep a loop scalar.

    With x = m * 2**e and m near 1, ln x = e ln 2 + 2 atanh(s), where s = (m - 1) / (m + 1).
    """
    exponent = (np.float64(x * math.sqrt(2)).view(np.int64) >> 52) - 1023
    m = np.int64(np.float64(x).view(np.int64) - (exponent << 52)).view(np.float64)
    s = (m - 1) / (m + 1)
    z = s * s
    atanh = s * (1 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * (1 / 11 + z * (1 / 13)))))))
    return float(np.int32(exponent) * math.log(2) + 2 * atanh)
