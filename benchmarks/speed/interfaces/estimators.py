"""How much faster `partial_fit` is than scikit-learn's SGD, on blocks of 32 features.

Both libraries take plain constant steps through the same rows in order, and must end with the same weights.
They take turns, and the best of several rounds counts.
"""

import time

import numpy as np
from sklearn.linear_model import SGDClassifier, SGDRegressor

from pehra import OnlineLinearRegression, OnlineLogisticRegression

FEATURES, RATE, ROUNDS = 32, 0.001, 9
BLOCK_ROWS = (1, 100, 1000, 10_000, 100_000)
PLAIN_SGD = {"penalty": None, "learning_rate": "constant", "shuffle": False}


def seconds_to_learn(model, blocks):
    start = time.perf_counter()
    for x, y in blocks:
        model.partial_fit(x, y)
    return time.perf_counter() - start


def runs():
    random = np.random.default_rng(0)
    x = random.standard_normal((max(BLOCK_ROWS), FEATURES))
    target = x @ random.standard_normal(FEATURES) / 4 + random.standard_normal(len(x))
    labels = (target > 0).astype(int)
    for rows in BLOCK_ROWS:
        peer = SGDClassifier(loss="log_loss", eta0=RATE, **PLAIN_SGD)
        yield compare(peer, OnlineLogisticRegression(learning_rate=RATE), x, labels, rows, classes=[0, 1])
        peer = SGDRegressor(eta0=2 * RATE, **PLAIN_SGD)  # Its loss is half the squared error.
        yield compare(peer, OnlineLinearRegression(learning_rate=RATE), x, target, rows)


def compare(peer, model, x, y, rows, **first_call):
    blocks = [(x[i : i + rows], y[i : i + rows]) for i in range(0, min(len(y), 100 * rows), rows)]
    for each in (peer, model):
        each.partial_fit(*blocks[0], **first_call)
    rounds = [[seconds_to_learn(each, blocks) for each in (peer, model)] for _ in range(ROUNDS)]
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-12)
    theirs_s, ours_s = np.min(rounds, axis=0)
    run = {"interface": f"`{type(model).__name__}.partial_fit`", "size": rows, "unit": "rows"}
    return run | {"wall_s": ours_s / len(blocks), "speed_up": theirs_s / ours_s}
