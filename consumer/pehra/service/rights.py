"""The least ACLs with which every Pehra command works on topics that exist."""

from collections import defaultdict
from typing import NamedTuple

from pehra.kafka.cluster import Cluster
from pehra.kafka.topics import INPUTS, role
from pehra.stages.fold import Stream

_SERVICES = ("score", "learn")


class Grant(NamedTuple):
    resource: str
    names: list[str]
    operations: tuple[str, ...]
    """Read and Write each imply Describe."""
    pattern: str = "literal"


def grants(cluster: Cluster) -> list[Grant]:
    """The generated key gets a grant of its own, so that nobody copies it along with the data's."""
    topics = defaultdict(list)
    for stream, topic in cluster.topics.items():
        checked = ("DescribeConfigs",) if topic.needs else ()
        writes = () if cluster.settings.kafka.shadow and role(stream) in INPUTS else ("Write",)
        topics[("Read", *writes, *checked), stream == Stream.SECRET].append(topic.name)
    groups = [cluster.group(service) for service in _SERVICES]
    return [
        *(Grant("topic", names, operations) for (operations, _), names in topics.items()),
        Grant("group", groups, ("Read",)),
        Grant("transactional-id", [f"{group}." for group in groups], ("Write",), "prefixed"),
    ]
