"""Runs LightGBM, River and Vowpal Wabbit on Pehra's streams, with the same label delays.

Every peer gets the features that Pehra computed, and the linear ones get its basis too. Each tries several
settings and is credited with the best, judged on the graded payments themselves (of the first seed).
"""

import json
import subprocess
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.environments import python_of
from benchmarks.learning.streams import precision
from benchmarks.tables import note
from pehra.messages.events import FRAUD

_NEVER = 10_000
_OF_PAYEE_OR_CROWD = (
    *("payee_payments", "payee_newcomer", "payee_age", "payee_minutes", "payee_usual", "payee_follow_up"),
    *(
        "amount_over_payee",
        "amount_payee",
        "amount_oddness",
        "payer_age",
        "payer_fraud_rate",
        "payee_fraud_rate",
    ),
    *("rarity", "surge", "festivity"),
)
"""How the names begin of the features that a team with only payer profiles and reputations would lack."""


def _grid(**choices):
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def peers(every_days, waits, windows, quick):
    """A quick run has only the retrained trees, each with its first settings."""
    trees = {"wait_days": waits, "leaves": [7, 31]}
    retrained = {"every_days": [every_days], "window_days": windows, **trees}
    found = {
        "LightGBM, retrained": ("boosted", _grid(**retrained)),
        "LightGBM, retrained, basic features": ("boosted", _grid(**retrained, basic=[True])),
    }
    if quick:
        return {name: (peer, grid[:1]) for name, (peer, grid) in found.items()}
    return found | {
        "LightGBM, frozen": ("boosted", _grid(every_days=[_NEVER], window_days=[max(windows)], **trees)),
        "River": ("river", _grid(wait_days=[max(waits)], rate=[0.1, 0.2, 0.4])),
        "Vowpal Wabbit": ("vowpal", _grid(wait_days=[max(waits)], rate=[0.25, 0.5, 1])),
    }


def compete(run, graded, rivals):
    """Yields each peer's name and scores, and leaves it only its best settings."""
    command = [python_of("learning"), Path(__file__).with_name("peers") / "compete.py"]
    with tempfile.TemporaryDirectory(prefix="pehra-bench-") as folder:
        stream, output = Path(folder, "stream.npz"), Path(folder, "scores.npy")
        np.savez(stream, graded=[graded.start, graded.stop], **_stream(run))
        for name, (peer, grid) in rivals.items():
            tries = []
            for options in grid:
                subprocess.run([*command, stream, peer, json.dumps(options), output], check=True)
                scores = np.zeros(len(run.scores))
                scores[graded] = np.load(output)
                tries.append((precision(run.feed, scores, graded), options, scores))
                note(f"{name} {options}: {tries[-1][0]:.3f}")
            _, best, scores = max(tries, key=lambda one: one[0])
            grid[:] = [best]
            yield name, scores


def _stream(run):
    """Peers learn from every report and a weighted sample of the rest, twice the size of Pehra's."""
    feed, count = run.feed, len(run.scores)
    label_ms, fraud = np.full(count, np.inf), np.zeros(count, bool)
    label_ms[feed.positions], fraud[feed.positions] = feed.time_ms, feed.columns["verdict"] == FRAUD
    chance = np.where(fraud, 1, np.minimum(0.1 + 20 * run.scores, 1))
    kept = np.flatnonzero(np.random.default_rng(0).random(count) < chance)
    codes = run.codes[np.arange(count)]
    inputs = run.basis.matrix(codes)
    return {
        "time_ms": feed.payments.time_ms,
        "codes": codes,
        "basic": [not name.startswith(_OF_PAYEE_OR_CROWD) for name in run.basis.names],
        "kept": kept,
        "weight": 1 / chance[kept],
        "label_ms": label_ms[kept],
        "fraud": fraud[kept],
        "values": inputs.data,
        "indices": inputs.indices,
        "starts": inputs.indptr,
    }
