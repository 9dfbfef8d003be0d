"""A process's place in its consumer group, which shares out partitions and fences former owners."""

import logging
import secrets
import time
from collections.abc import Callable, Mapping
from threading import Event

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from xxhash import xxh32_hexdigest

from pehra.errors import PehraError
from pehra.kafka.clients import refuse_if_denied, waiting
from pehra.kafka.cluster import Cluster
from pehra.kafka.job import Key

_LEAVE_S = 3.0

log = logging.getLogger(__name__)


class Peers:
    """The group's other members, as their `group.instance.id` describes them.

    That id is made of digests: of the member's transactional id, which gives the members a lasting order,
    and of each setting that all must share. So it is always the living members that are compared.
    """

    def __init__(self, cluster: Cluster, service: str, writer: str, shared: Mapping[str, str]) -> None:
        self.writer = writer
        """This process's transactional id."""
        self._cluster, self._service = cluster, service
        self._shared = {name: _digest(f"{name}={value}") for name, value in shared.items()}
        # The random part makes a restart a new member. Kafka would hand it its old, perhaps stale, share.
        self.instance_id = ".".join([_digest(writer), secrets.token_hex(4), *self._shared.values()])

    def await_agreement(self, stop: Event) -> None:
        """Refuse to join members with other settings. Wait out a session, in case they are dead."""
        deadline_s = time.monotonic() + self._cluster.settings.kafka.session_timeout_ms / 1000 + 1
        while self._disagreement() and time.monotonic() < deadline_s:
            if stop.wait(0.2):
                return
        self.refuse_disagreement()

    def refuse_disagreement(self) -> None:
        if disagreement := self._disagreement():
            raise PehraError(disagreement)

    def _disagreement(self) -> str | None:
        command = f"`pehra {self._service}`"
        for instance_id in self._instance_ids():
            if not instance_id:
                return f"An older release of {command} is running here. Stop them all, then start this one."
            if differing := [name for name, digest in self._shared.items() if digest not in instance_id]:
                return (
                    f"The setting {differing[0]} differs from that of a {command} that is running here, and "
                    "the two would split the work. Put it back, or stop them all to change it. "
                    "For a second deployment, use another --prefix."
                )
        return None

    def _instance_ids(self) -> list[str]:
        return [member.group_instance_id or "" for member in self._cluster.members(self._service)]


class Membership:
    """This consumer fetches nothing, so a rebalance never happens in the middle of a batch."""

    def __init__(
        self, cluster: Cluster, service: str, peers: Peers, topics: list[str], hand_over: Callable[[], None]
    ) -> None:
        """`hand_over` is the last chance to commit before a rebalance."""
        self._hand_over = hand_over
        self.partitions: set[Key] | None = None
        """None while the group rebalances, or has lost sight of this process."""
        self.generation: object = None
        """The group's metadata at the assignment. After an expulsion it is blank, and would fence nothing."""
        self._config, self._topics = cluster.member_config(service, peers.instance_id), topics
        self._incremental, self._changed = cluster.embedded, False
        self._join()

    def poll(self) -> bool:
        """Whether the group has rebalanced, or begun to, since the last call."""
        if (event := self._consumer.poll(0)) is not None and (error := event.error()):
            refuse_if_denied(error, f"Read topic {event.topic() or ', '.join(self._topics)}")
            waiting(error)
            if error.fatal() or error.code() == KafkaError._FATAL:
                self._consumer.close()
                self.partitions, self._changed = None, True
                self._join()
        changed, self._changed = self._changed, False
        return changed

    def leave(self) -> None:
        """A static member that only closed would keep its partitions until its session timed out."""
        deadline_s = time.monotonic() + _LEAVE_S
        self._hand_over = lambda: None  # it may be leaving on an error, half way through a batch
        try:
            self._consumer.unsubscribe()
            while self._consumer.memberid() and time.monotonic() < deadline_s:
                self._consumer.poll(0.005)
        except KafkaException as failure:
            waiting(failure)
        self._consumer.close()

    def _join(self) -> None:
        self._consumer = Consumer(self._config)
        self._consumer.subscribe(self._topics, self._assigned, self._revoked, self._lost)

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.incremental_assign([]) if self._incremental else consumer.assign([])
        self.partitions = (self.partitions or set()) | {(p.topic, p.partition) for p in partitions}
        self.generation, self._changed = consumer.consumer_group_metadata(), True

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._hand_over()
        self._give_up(consumer)

    def _lost(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        log.warning("The group has not heard from this process in time. Joining it again")
        self._give_up(consumer)

    def _give_up(self, consumer: Consumer) -> None:
        consumer.incremental_unassign([]) if self._incremental else consumer.unassign()
        self.partitions, self._changed = None, True


def _digest(text: str) -> str:
    return xxh32_hexdigest(text.encode())
