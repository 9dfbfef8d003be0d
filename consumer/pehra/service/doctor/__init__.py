"""Checks of a cluster and its input, before or beside a deployment. None of them writes anything."""

from collections.abc import Iterator

from confluent_kafka import KafkaException

from pehra.errors import PehraError
from pehra.kafka.cluster import Cluster
from pehra.service.doctor import setup, traffic
from pehra.service.doctor.finding import Finding

_CHECKS = {
    "version": setup.version,
    "rights": setup.rights,
    "topics": setup.topics,
    "replication": setup.replication,
    "settings": setup.settings,
    "clock": traffic.clock,
    "input": traffic.sample,
}


def examine(cluster: Cluster) -> Iterator[tuple[str, Finding]]:
    """Each check's findings. A check that raises counts as failed, and the others still run."""
    cluster.check_client_settings()
    cluster.existing_topics()  # This raises if no broker answers, which spares every check its timeout.
    for name, check in _CHECKS.items():
        try:
            yield from ((name, finding) for finding in check(cluster))
        except PehraError as error:
            yield name, Finding("fail", str(error))
        except KafkaException as failure:
            yield name, Finding("fail", f"Kafka failed: {failure.args[0].str()}. Check the brokers.")
