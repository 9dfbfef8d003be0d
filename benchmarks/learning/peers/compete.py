"""The peers, in their own environment: `compete.py STREAM.npz PEER OPTIONS_JSON SCORES.npy`.

A peer is trained on `kept` rows, each standing for `weight` payments, and scores the `graded` range.
"""

import json
import sys

import numpy as np
from scipy.sparse import csr_array

HOUR_MS, DAY_MS = 3_600_000, 86_400_000


def boosted(s, every_days, wait_days, window_days, leaves, basic=False):
    """LightGBM, fitted afresh so often. Silence waits; a report does not."""
    import lightgbm

    times_ms, kept, (first, end) = s["time_ms"], s["kept"], s["graded"]
    features = np.where(s["codes"], s["codes"], np.float32("nan"))[:, s["basic"] | (not basic)]
    options = {"objective": "binary", "num_leaves": leaves, "learning_rate": 0.05, "lambda_l2": 10}
    options |= {"feature_fraction": 0.6, "min_data_in_leaf": 10, "num_threads": 1, "verbose": -1}
    starts = times_ms.searchsorted(np.arange(times_ms[first], times_ms[end - 1], every_days * DAY_MS))
    for start, stop in zip(starts, [*starts[1:], end], strict=True):
        ages_days, labelled = (times_ms[start] - times_ms[kept]) / DAY_MS, s["label_ms"] < times_ms[start]
        known = (labelled | (ages_days > wait_days)) & (ages_days < window_days)
        data = lightgbm.Dataset(
            features[kept[known]], (labelled & s["fraud"])[known], weight=s["weight"][known]
        )
        if start < stop:
            yield from lightgbm.train(options, data, 200).predict(features[start:stop])


def online(s, wait_days, learn, predict):
    """Each hour, learn the payments that have reached the wait, and each later report as a new example."""
    inputs = csr_array((s["values"], s["indices"], s["starts"]))
    times_ms, kept, (first, end) = s["time_ms"], s["kept"], s["graded"]
    due_ms = times_ms[kept] + wait_days * DAY_MS
    prompt = s["fraud"] & (s["label_ms"] <= due_ms)
    late = s["fraud"] & ~prompt
    at_ms = np.append(due_ms, s["label_ms"][late])
    rows, fraud = np.append(kept, kept[late]), np.append(prompt, late[late])
    weight = np.append(s["weight"], s["weight"][late])

    def row(i):
        part = slice(*inputs.indptr[i : i + 2])
        return dict(zip(inputs.indices[part].tolist(), inputs.data[part].tolist(), strict=True))

    lessons = at_ms.argsort(kind="stable")[::-1].tolist()
    for i in range(first, end):
        while lessons and at_ms[lessons[-1]] < times_ms[i] // HOUR_MS * HOUR_MS:
            k = lessons.pop()
            learn(row(rows[k]), bool(fraud[k]), float(weight[k]))
        yield predict(row(i))


def river(s, wait_days, rate):
    from river import linear_model, optim

    model = linear_model.LogisticRegression(optim.AdaGrad(rate), intercept_lr=0, intercept_init=-5)
    return online(s, wait_days, model.learn_one, lambda x: model.predict_proba_one(x)[True])


def vowpal(s, wait_days, rate):
    from vowpalwabbit import Workspace

    model = Workspace(f"--loss_function logistic --learning_rate {rate} --quiet")

    def text(x):
        return " ".join([f"{index}:{value:.4f}" for index, value in x.items()])

    def learn(x, fraud, weight):
        model.learn(f"{1 if fraud else -1} {weight} | {text(x)}")

    return online(s, wait_days, learn, lambda x: model.predict(f"| {text(x)}"))


if __name__ == "__main__":
    stream, peer, options, output = sys.argv[1:]
    scores = globals()[peer](dict(np.load(stream)), **json.loads(options))
    np.save(output, np.fromiter(scores, float))
