"""The simulator and the in-memory stages, hour by hour, with blocks enforced."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from pehra.messages.incoming import Parser
from pehra.messages.internal import BLOCK, Model
from pehra.replay.pipeline import Pipeline
from pehra.stages.serving_state import ServingState
from pehra.units import DAY_MS, HOUR_MS
from pehra_sim import Simulation, label_messages, payment_messages


class Run(NamedTuple):
    payments: pl.DataFrame
    """day, fraud, amount_paise, score, action, warm and the payer's hash."""
    moves: list
    counts: Counter
    pipeline: Pipeline
    reasons: list
    """Those of each alert."""


def freeze(pipeline):
    """The scorer keeps the weights that it has. Reputations still follow the labels."""
    state = pipeline.serving_state
    state.update = lambda update: None if isinstance(update, Model) else ServingState.update(state, update)


def run(
    scenario,
    settings,
    seed=0,
    freeze_after_ms=None,
    labels_of=lambda tick, origin_ms: tick.labels,
    payments_of=lambda tick, origin_ms: tick.payments,
    step_ms=HOUR_MS,
):
    simulation, pipeline, parser = Simulation(scenario, seed), Pipeline(settings), Parser(settings)
    frames, reasons = [], []
    for tick in simulation.ticks(step_ms):
        paid = payments_of(tick, simulation.start_ms)
        if messages := payment_messages(paid):
            scores, _ = pipeline.score(parser.payments(messages, [0] * len(messages))[0])
            simulation.stopped(scores.ids[i] for i in np.flatnonzero(scores.rows["action"] == BLOCK))
            served = {
                "score": scores.scores,
                **{name: scores.rows[name] for name in ("action", "warm", "payer")},
            }
            frames.append(paid.select("time_ms", "fraud", "amount_paise").hstack(pl.DataFrame(served)))
            reasons += scores.reasons.values()
        labels, _ = parser.labels(label_messages(labels_of(tick, simulation.start_ms)))
        pipeline.learn(labels, simulation.now_ms)
        if simulation.now_ms - simulation.start_ms >= (freeze_after_ms or np.inf):
            freeze(pipeline)
    payments = pl.concat(frames).with_columns(day=(pl.col("time_ms") - simulation.start_ms) / DAY_MS)
    return Run(payments, simulation.moves, pipeline.counts, pipeline, reasons)
