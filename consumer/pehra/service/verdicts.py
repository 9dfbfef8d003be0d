"""Labels that an analyst adds. They go to a topic of labels like any other, in that topic's own layout."""

from collections.abc import Mapping, Sequence

import numpy as np
import orjson

from pehra.compiled import Array
from pehra.errors import PehraError
from pehra.kafka.cluster import Cluster
from pehra.kafka.publish import publish_records
from pehra.kafka.records import label_records
from pehra.messages.events import FAILED, FRAUD, GOOD, WENT_THROUGH
from pehra.messages.incoming import Parser
from pehra.messages.layout import laid_out
from pehra.stages.fold import Stream

_FIELDS_OF_VERDICT: dict[int, dict[str, object]] = {
    FRAUD: {"fraud": True},
    GOOD: {"fraud": False},
    FAILED: {"outcome": "failed"},
    WENT_THROUGH: {"outcome": "success"},
}


def send_labels(cluster: Cluster, ids: Sequence[str], rows: Array) -> None:
    """Returns once Kafka has these LABEL rows. They go to the first topic whose layout can hold them."""
    settings = cluster.settings
    for topic in (None, *settings.input.label_topics):
        messages = _messages(ids, rows, topic.columns if topic else settings.input.label_columns)
        if _reads_back(Parser(settings, topic=topic), messages, rows):
            name = settings.kafka.prefix + topic.topic if topic else cluster.name(Stream.LABELS)
            _refuse_unless_read(cluster, name)
            publish_records(cluster, [label_records(name, messages)])
            return
    raise PehraError(
        "The settings under [input] would skip or misread these labels. Give them a topic of their own: "
        'add [[input.label_topics]] with topic = "verdicts", and restart the learners.'
    )


def _refuse_unless_read(cluster: Cluster, topic: str) -> None:
    """Under other settings than the learners', labels would go to a topic that is not Pehra's."""
    cluster.require(topic)
    read = {part.topic for member in cluster.members("learn") for part in member.assignment.topic_partitions}
    if read and topic not in read:
        raise PehraError(
            f"The learners do not read the topic {topic}, so no label was added. "
            "Give --config with their settings, or restart them with these."
        )


def _messages(ids: Sequence[str], rows: Array, columns: Mapping[str, str]) -> list[bytes]:
    times = np.datetime_as_string(rows["time_ms"].astype("datetime64[ms]"), timezone="UTC").astype(object)
    times[rows["time_ms"] == 0] = None
    fields = zip(ids, rows["verdict"].tolist(), rows["source"].tolist(), times, strict=True)
    return [
        orjson.dumps(
            laid_out(
                {
                    "id": id,
                    **_FIELDS_OF_VERDICT[verdict],
                    "source": source.decode(errors="ignore"),
                    "time": time,
                },
                columns,
            )
        )
        for id, verdict, source, time in fields
    ]


def _reads_back(parser: Parser, messages: list[bytes], rows: Array) -> bool:
    read = parser.labels(messages)[0].rows
    return all(np.array_equal(read[name], rows[name]) for name in ("id", "verdict", "time_ms"))
