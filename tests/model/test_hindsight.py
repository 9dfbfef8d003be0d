import tracemalloc

import numpy as np
import pytest
from pytest import approx
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from pehra.errors import PehraError
from pehra.model.hindsight import best_fixed


def binned(rows, features=10, bins=12):
    """Rare positives, and one-hot bins of nearly equal features: badly conditioned, like the basis."""
    random = np.random.default_rng(0)
    hidden = random.standard_normal(rows)
    noisy = hidden[:, None] + 0.3 * random.standard_normal((rows, features))
    columns = np.digitize(noisy, np.linspace(-3, 3, bins - 1)) + bins * np.arange(features)
    parts = np.ones(columns.size, np.float32), columns.ravel(), np.arange(rows + 1) * features
    return sparse.csr_array(parts), random.random(rows) < expit(2 * hidden - 6)


class Blocks:
    """Builds its blocks anew for each pass, and counts the passes."""

    def __init__(self, x, rows):
        self.x, self.rows, self.passes = x, rows, 0

    def __iter__(self):
        self.passes += 1
        return (self.x[i : i + self.rows] for i in range(0, self.x.shape[0], self.rows))


@pytest.mark.parametrize("penalty", [0.01, 1.0, 30.0])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csr_matrix, sparse.csr_array.toarray])
def test_agrees_with_scikit_learn(form, penalty):
    x, y = binned(4000)
    weight = np.random.default_rng(1).choice([0, 1, 20], len(y))
    peer = LogisticRegression(C=1 / penalty, fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    peer.fit(x.astype(float), y, weight)
    w, loss = best_fixed(form(x), y, weight, penalty)
    assert w == approx(peer.coef_[0], abs=0.02)
    assert loss == approx(log_loss(y, peer.predict_proba(x), sample_weight=weight, normalize=False), rel=1e-4)


def test_agrees_with_scikit_learn_in_few_passes_when_the_hessian_is_sampled():
    x, y = binned(150_000)
    peer = LogisticRegression(fit_intercept=False, solver="newton-cholesky", tol=1e-12).fit(
        x.astype(float), y
    )
    blocks = Blocks(x, 40_000)
    w, loss = best_fixed(blocks, y)
    assert loss == approx(log_loss(y, peer.predict_proba(x), normalize=False), rel=1e-5)
    assert blocks.passes <= 25
    again = Blocks(x, 40_000)
    best_fixed(again, y, start=w)
    assert again.passes <= 3


def test_columns_need_no_common_scale():
    random = np.random.default_rng(0)
    x = random.normal(1, 1, (2000, 4))
    y = random.random(2000) < expit(x @ [1, -1, 1, -1])
    scaled = best_fixed(x * [1e6, 1, 1e-2, 1e3], y, penalty=1e-9)
    assert scaled[1] == approx(best_fixed(x, y, penalty=1e-9)[1], rel=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_matrix_is_not_copied(form):
    def peak_bytes(rows):
        x, y = form(np.ones((rows, 50), np.float32)), np.arange(rows) % 2
        tracemalloc.start()
        best_fixed(x, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    best_fixed(form(np.ones((2, 50), np.float32)), [0, 1])  # Compiling takes memory too.
    one_copy_of_the_extra_rows = 100_000 * 50 * 4
    assert peak_bytes(150_000) - peak_bytes(50_000) < one_copy_of_the_extra_rows / 2


@pytest.mark.parametrize("start", [-1000.0, 1000.0])
def test_a_start_far_from_the_answer_still_reaches_it(start):
    x, y = binned(1000)
    assert best_fixed(x, y, start=np.full(x.shape[1], start))[1] == approx(best_fixed(x, y)[1], rel=1e-3)


def test_no_rows_cost_nothing_and_one_class_has_finite_weights():
    w, loss = best_fixed(sparse.csr_array((0, 3)), [])
    assert (w.tolist(), loss) == ([0, 0, 0], 0)
    (w,), _ = best_fixed(np.ones((100, 1)), np.zeros(100))
    assert 100 * expit(w) == approx(-w, rel=1e-3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x": np.array([[1.0], [np.nan]])}, "NaN"),
        ({"x": np.ones((3, 1))}, "2 rows"),
        ({"x": iter([np.ones((2, 1))])}, "every pass"),
        ({"y": [-1, 1]}, "label"),
        ({"weight": [1, -1]}, "weight"),
        ({"start": [0, 0]}, "columns"),
        ({"penalty": 0}, "penalty"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, cause):
    with pytest.raises(PehraError, match=cause):
        best_fixed(**{"x": np.ones((2, 1)), "y": [0, 1]} | change)
