"""A simulated run through the in-memory stages, with all that the monitor would have seen."""

import numpy as np

from pehra.messages.events import FRAUD, UNKNOWN
from pehra.messages.incoming import Parser
from pehra.monitor.sample import sample_type
from pehra.replay.pipeline import Pipeline
from pehra.units import HOUR_MS
from pehra_sim import Simulation, label_messages, payment_messages


def stream(scenario, settings, seed=0, step_ms=3 * HOUR_MS):
    """Yields each step's Scored blocks and Examples blocks."""
    simulation, pipeline, parser = Simulation(scenario, seed), Pipeline(settings), Parser(settings)
    for tick in simulation.ticks(step_ms):
        messages, scored = payment_messages(tick.payments), []
        if messages:
            _, scored = pipeline.score(parser.payments(messages, [0] * len(messages))[0])
        yield scored, pipeline.learn(parser.labels(label_messages(tick.labels))[0], simulation.now_ms)


def unsampled_rows(steps):
    """Every payment that has a verdict, with its latest one."""
    scored = [block for blocks, _ in steps for block in blocks]
    payments = np.concatenate([block.rows for block in scored])
    verdicts = {}
    for block in (block for _, blocks in steps for block in blocks):
        taught = block.rows[block.rows["updates_weights"]]
        verdicts.update(zip(taught["payment"]["id"][:, 0].tolist(), taught["now"].tolist(), strict=True))
    latest = np.array([verdicts.get(id_, UNKNOWN) for id_ in payments["id"][:, 0].tolist()])
    rows = np.zeros(len(payments), sample_type(len(scored[0].features)))
    rows["codes"], rows["fraud"] = np.concatenate([block.codes for block in scored]), latest == FRAUD
    for name in ("time_ms", "margin", "weight"):
        rows[name] = payments[name]
    return rows[latest != UNKNOWN]
