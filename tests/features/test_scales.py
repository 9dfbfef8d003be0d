import numpy as np

from pehra.features.scales import HIGHEST, LOWEST, MISSING, Encoder, any_size, category, linear, log


def coded(scale, values):
    return Encoder([scale]).encode(np.array(values, float)[:, None])[:, 0].tolist()


def test_each_code_is_the_code_of_the_value_that_it_stands_for():
    codes = list(range(LOWEST, HIGHEST + 1))
    for scale in (linear(-6, 6), log(1e-5, 0.3), log(1, 1e8), any_size()):
        values = [scale.value_at((code - LOWEST) / (HIGHEST - LOWEST)) for code in codes]
        assert coded(scale, values) == codes


def test_a_round_value_is_decoded_as_itself_and_any_other_to_four_digits():
    values = [0, 0.1, -3, 8, 9, 400, 16_800_000]
    assert list(map(any_size().decode, coded(any_size(), values))) == values
    assert list(map(linear(0, 6).decode, coded(linear(0, 6), [2.28175, 0.12341]))) == [2.282, 0.1234]


def test_a_value_off_the_scale_counts_as_the_nearer_end():
    values = [-np.inf, -3, 0, 1e300, np.inf, np.nan]
    assert coded(log(1, 100), values) == [LOWEST] * 3 + [HIGHEST] * 2 + [MISSING]


def test_categories_wrap_around_without_becoming_missing():
    values = [0, np.nan, 1, HIGHEST, HIGHEST + 1, 2**32 - 1]
    assert coded(category(), values) == [MISSING, MISSING, 1, HIGHEST, 1, HIGHEST]
