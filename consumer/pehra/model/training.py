"""Weights and reputations learn from the same examples, and are rolled back together."""

from typing import NamedTuple

import numpy as np

from pehra.arrays import joined
from pehra.compiled import Array
from pehra.features.reputation import MAX_ROWS, Reputation
from pehra.model.learner import Learner
from pehra.model.versions import Snapshot
from pehra.units import DAY_MS


class Learnt(NamedTuple):
    reputations: Array
    """The rows that changed."""
    outcomes: dict[str, int]
    """How many examples for the weights had each outcome, by its name in `pehra_examples_total`."""
    pruned_day: int


def learn(learner: Learner, reputation: Reputation, examples: Array, codes: Array, pruned_day: int) -> Learnt:
    """`codes` has a row for each example that was sampled. Stale reputations are dropped once a day."""
    offered = int(np.count_nonzero(examples["updates_weights"]))
    changed, report_was_skipped = reputation.learn(examples)
    if report_was_skipped.any():  # their reports came during a pause, or were rolled back
        codes = codes[~report_was_skipped[examples["sampled"] > 0]]
        examples = examples.compress(~report_was_skipped)
    learner.learn(examples, codes)
    settled_ms = learner.tally.time.settled_ms
    if settled_ms // DAY_MS != pruned_day or len(reputation) > MAX_ROWS:
        changed = joined([changed, reputation.prune(settled_ms)])
    sampled = examples["sampled"][examples["updates_weights"]]
    learnt, skipped = int(np.count_nonzero(sampled)), offered - len(sampled)
    outcomes = {"learnt": learnt, "unsampled": len(sampled) - learnt, "skipped": skipped}
    return Learnt(changed, outcomes, settled_ms // DAY_MS)


def adopt(learner: Learner, reputation: Reputation, snapshot: Snapshot, erased: Array) -> Array:
    """Go on from a snapshot, but for the `erased` addresses in it. Returns the reputations that changed."""
    drifts = learner.tally.drifts
    learner.adopt(snapshot.learner)
    learner.tally.drifts = drifts  # a metric counts them, and must not go back
    dropped = reputation.clear()
    reputation.update(snapshot.reputations)
    reputation.forget(erased)
    adopted = reputation.rows()
    return joined([dropped[~np.isin(dropped["key"], adopted["key"])], adopted])
