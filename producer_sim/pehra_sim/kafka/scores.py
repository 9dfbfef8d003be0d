"""Scores from Kafka, as the payments app and so the gangs would see them."""

from collections.abc import Callable
from typing import Any

import orjson
from confluent_kafka import KafkaException, Message, TopicPartition

from pehra_sim.kafka.topics import ClientConfig, explained, offset_ranges, open_reader
from pehra_sim.simulation import Simulation

_BATCH = 10_000

Score = dict[str, Any]


class ScoreReader:
    """Reads the committed scores that are written from now on, and tells the simulation of each block."""

    def __init__(
        self, config: ClientConfig, topic: str, simulation: Simulation, as_json: Callable[[bytes], bytes]
    ) -> None:
        """`as_json` converts a score from the format in which the deployment writes it."""
        self._topic, self._as_json = topic, as_json
        self._simulation = simulation
        self._consumer = open_reader(config, topic, **{"isolation.level": "read_committed"})
        with explained(f"read {topic}"):
            ranges = offset_ranges(self._consumer, topic)
        self._consumer.assign([TopicPartition(topic, number, held.stop) for number, held in ranges.items()])

    def read(self, wait_s: float = 0.01) -> list[Score]:
        """The scores of this run's payments that arrive within the wait."""
        with explained(f"read {self._topic}"):
            parsed = [_parse(record, self._as_json) for record in self._consumer.consume(_BATCH, wait_s)]
        scores = [score for score in parsed if str(score.get("id")).startswith(self._simulation.id_prefix)]
        self._simulation.stopped(s["id"] for s in scores if s.get("action") == "block" and not s.get("late"))
        return scores

    def close(self) -> None:
        self._consumer.close()


def _parse(record: Message, as_json: Callable[[bytes], bytes]) -> Score:
    """A record that is not a JSON object cannot be a score, and is ignored."""
    if error := record.error():
        raise KafkaException(error)
    try:
        score = orjson.loads(as_json(record.value() or b""))
    except orjson.JSONDecodeError:
        return {}
    return score if isinstance(score, dict) else {}
