"""Keeps made-up payments out of topics that may be production's, even while those are empty."""

from contextlib import closing

from pehra.errors import PehraError
from pehra.kafka import provision
from pehra.kafka.clients import REQUEST_TIMEOUT_S, client_config
from pehra.kafka.cluster import Cluster
from pehra.kafka.topics import Topic
from pehra.stages.fold import Stream
from pehra_sim.kafka.topics import offset_ranges, open_reader, time_reached_ms

_TIMESTAMP_TYPE = "message.timestamp.type"
"""Pehra sets this on the input topics that it creates, so Kafka's default shows that somebody else did."""


def refuse_unless_trial(cluster: Cluster) -> None:
    existing, config = cluster.existing_topics(), client_config(cluster.settings)
    inputs = [cluster.topics[stream] for stream in (Stream.TRANSACTIONS, Stream.LABELS)]
    present = [topic for topic in inputs if topic.name in existing]
    simulated_before = any(time_reached_ms(config, topic.name) for topic in present)
    prefix = cluster.settings.kafka.prefix
    if simulated_before or prefix.startswith("sim") or (prefix and not present):
        return
    if sign := _sign_of_production(cluster, present):
        raise PehraError(
            f"The topic {inputs[0].name} may be production's: {sign}. Made-up payments must never train a "
            "real model. Use topics of their own, with --prefix sim., or give `pehra simulate` --trial."
        )


def _sign_of_production(cluster: Cluster, empty: list[Topic]) -> str | None:
    config = client_config(cluster.settings)
    if len(cluster.admin.list_topics(timeout=REQUEST_TIMEOUT_S).brokers) > 1:
        return "the cluster has several brokers"
    if config.get("security.protocol", "plaintext").lower() != "plaintext":
        return "the cluster is secured"
    for topic, actual in provision.settings_of(cluster.admin, empty):
        if actual.get(_TIMESTAMP_TYPE) != topic.config[_TIMESTAMP_TYPE]:
            return f"Pehra did not create {topic.name}"
        with closing(open_reader(config, topic.name)) as reader:
            if any(offsets.stop for offsets in offset_ranges(reader, topic.name).values()):
                return f"{topic.name} has held traffic"
    return None
