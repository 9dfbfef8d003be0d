"""A scenario played to Kafka in step with the scorer, so that gangs can react to each block."""

import time
from collections.abc import Iterator

from pehra_sim.kafka.scores import ScoreReader
from pehra_sim.kafka.sender import Sender
from pehra_sim.simulation import Simulation, Tick

_PAYMENTS_PER_TICK = 2000
_PATIENCE_S = 2.0


def play(simulation: Simulation, sender: Sender, reader: ScoreReader) -> Iterator[Tick]:
    """Yield each tick once it is sent and scored. While no scores come, it does not wait for them."""
    heard_s = time.monotonic()
    for tick in simulation.ticks_of(_PAYMENTS_PER_TICK):
        sender.send(tick)
        unscored = set(tick.payments["id"])
        while unscored:
            if scores := reader.read():
                heard_s = time.monotonic()
                unscored.difference_update(score["id"] for score in scores)
            elif time.monotonic() - heard_s > _PATIENCE_S:
                break
        yield tick
