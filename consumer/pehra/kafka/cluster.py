"""One deployment's place on a Kafka cluster: its names, and clients tuned for it."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from threading import Event
from typing import TYPE_CHECKING, Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient, MemberDescription

from pehra.errors import PehraError
from pehra.kafka import provision, topics
from pehra.kafka.clients import REQUEST_TIMEOUT_S, checking, client_config, connect, refuse_if_denied, waiting
from pehra.kafka.reader import Reader
from pehra.messages.formats.schema import FindSchema
from pehra.messages.outgoing import ScoreMessage, encode_json
from pehra.settings import Settings
from pehra.stages.fold import Stream

if TYPE_CHECKING:
    from pehra.kafka.registry import Registry

_TRANSACTION_TIMEOUT_MS = 10_000
"""A dead process's open transaction holds up readers for this long, if no successor ends it."""

_HEARTBEAT_MS = 100
"""A member hears of a rebalance at its next heartbeat, and all the others wait for it."""

_LONGEST_TURN_MS = 60_000
_NEW_TOPIC_S = 20.0
_QUICK_FAILOVER = {"retry.backoff.max.ms": 200, "topic.metadata.refresh.fast.interval.ms": 50}

log = logging.getLogger(__name__)


class Cluster:
    def __init__(self, settings: Settings, embedded: bool = False) -> None:
        self.settings, self.embedded = settings, embedded
        self.topics = topics.plan(settings)
        self.encode_score: Callable[[ScoreMessage], bytes] = encode_json
        self.has_api = False
        """Whether `pehra serve` has ever run here, and so scores need their `pehra.parties` header."""

    def name(self, stream: str) -> str:
        return self.topics[stream].name

    def group(self, service: str) -> str:
        """Also the start of the service's transactional ids."""
        return f"{self.settings.kafka.own()}.{service}"

    @cached_property
    def live(self) -> "Cluster":
        """The deployment that this one shadows."""
        kafka = self.settings.kafka.model_copy(update={"shadow": None})
        return Cluster(self.settings.model_copy(update={"kafka": kafka}), self.embedded)

    @cached_property
    def admin(self) -> AdminClient:
        return connect(self.settings)

    @cached_property
    def registry(self) -> "Registry":
        from pehra.kafka.registry import Registry  # its client is slow to import, and many have no registry

        return Registry(self.settings.schema_registry)

    @property
    def find_schema(self) -> FindSchema | None:
        return self.registry.find if self.settings.schema_registry.url else None

    def agree_score_schema(self) -> None:
        """Call before any score is written. Raises `RegistryDown`."""
        if self.settings.schema_registry.scores == "avro":
            from pehra.messages.avro_scores import SCHEMA, encode_avro

            self.encode_score = partial(encode_avro, self.registry.register(self.name(Stream.SCORES), SCHEMA))

    def existing_topics(self) -> set[str]:
        return set(self.admin.list_topics(timeout=REQUEST_TIMEOUT_S).topics)

    def require(self, topic: str) -> None:
        """A read from a missing topic would only time out, and a write might make the broker create it."""
        if topic not in self.existing_topics():
            raise PehraError(f"There is no topic {topic}. Give --config with the deployment's settings.")

    def members(self, service: str) -> list[MemberDescription]:
        if self.embedded:  # it cannot describe a group, and only the demo's own threads can reach it
            return []
        self._group_admin.poll(0)  # its errors queue up until then
        # If this request timed out inside librdkafka, it would corrupt the heap (issue 4605). So it is given
        # longer than any connection attempt, and the waiting is cut short here instead.
        asked = self._group_admin.describe_consumer_groups([self.group(service)], request_timeout=600)
        try:
            return list(asked[self.group(service)].result(REQUEST_TIMEOUT_S).members)
        except TimeoutError:
            error = KafkaError(KafkaError._TIMED_OUT, "the group's coordinator does not answer")
        except KafkaException as failure:
            error = failure.args[0]
        refuse_if_denied(error, "Describe its consumer groups")
        del self._group_admin  # it would go on asking a broker that is no longer the coordinator
        raise KafkaException(error)

    @cached_property
    def _group_admin(self) -> AdminClient:
        return AdminClient(client_config(self.settings))

    @property
    def how_to_start_afresh(self) -> str:
        own = f"{self.settings.kafka.own()}.*"
        return f"To start afresh and lose all that was learnt, stop Pehra and delete the topics {own}"

    def prepare(self) -> None:
        """Create the topics that are missing, and refuse those that are unsafe."""
        self.check_client_settings()
        admin, planned = self.admin, list(self.topics.values())
        if self.embedded:  # it has no admin requests, and makes a topic when a producer asks about it
            producer = Producer(client_config(self.settings))
            for topic in planned:
                producer.list_topics(topic.name, REQUEST_TIMEOUT_S)
            return
        deadline_s = time.monotonic() + _NEW_TOPIC_S
        while True:
            try:
                provision.create_missing(admin, planned)
                self._check_topics(planned)
                return
            except KafkaException as failure:  # brokers take a moment to learn of a new topic
                if time.monotonic() > deadline_s:
                    raise PehraError(f"Cannot check Pehra's topics: {failure.args[0].str()}") from None
                time.sleep(0.1)

    def _check_topics(self, planned: list[topics.Topic]) -> None:
        for topic, actual in provision.settings_of(self.admin, [topic for topic in planned if topic.needs]):
            if fault := provision.unsafe(topic, actual):
                raise PehraError(fault)
        metadata = self.admin.list_topics(timeout=REQUEST_TIMEOUT_S)
        self.check_partitions(metadata.topics)
        if weakness := provision.weak_replication(metadata, planned):
            log.warning("%s", weakness)

    def check_client_settings(self) -> None:
        """Some are wrong only for a producer or a group member. With no brokers, these two reach nothing."""
        alone = {"bootstrap.servers": "", "log_level": 0}
        with checking(self.settings):
            Producer(self.producer_config("check") | alone)
            Consumer(self.member_config("check", "check") | alone).close()

    def check_partitions(self, existing: dict[str, Any]) -> None:
        """More partitions than planned do no harm: Pehra keeps to the first ones."""
        for stream in (key for key in self.topics if topics.role(key) not in topics.USERS):
            name, wanted = self.name(stream), self.topics[stream].partitions
            if name in existing and 0 < (found := len(existing[name].partitions)) < wanted:
                raise PehraError(
                    f"Topic {name} has {found} partitions, but kafka.partitions is {wanted}. "
                    f"Set it to the topic's number, or run `pehra resize {wanted}`."
                )

    def other_partitions(self, actual: int) -> PehraError:
        wanted = self.settings.kafka.partitions
        return PehraError(
            f"The setting kafka.partitions is {wanted}, but this deployment has {actual}. "
            f"Set it to that, or stop Pehra and run `pehra resize {wanted}`."
        )

    def reader(self, service: str, cancel: Event | None = None, hurried: bool = False) -> Reader:
        """A fetch that waits for records delays the next one, so a hurried reader hardly waits."""
        wait_ms = 2 if hurried else 10 if self.embedded else 50
        return Reader(self.consumer_config(service) | {"fetch.wait.max.ms": wait_ms}, cancel)

    def consumer_config(self, service: str) -> dict[str, Any]:
        tuned = {
            "fetch.wait.max.ms": 10 if self.embedded else 100,
            "fetch.queue.backoff.ms": 10,  # the default stalls a fast consumer for a second
            "fetch.error.backoff.ms": 100,
            "retry.backoff.ms": 10,
            "socket.timeout.ms": 10_000,  # the default waits a minute for a broker that has frozen
            "queued.max.messages.kbytes": 16_384,
            "topic.metadata.refresh.interval.ms": 30_000,
            **_QUICK_FAILOVER,
        }
        required = {
            "group.id": self.group(service),
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "check.crcs": not self.embedded,  # its transaction markers have no checksum
        }
        return tuned | client_config(self.settings) | required

    def fetcher_config(self, service: str) -> dict[str, Any]:
        return self.consumer_config(service) | {"auto.offset.reset": "error", "error_cb": waiting}

    def member_config(self, service: str, instance_id: str) -> dict[str, Any]:
        if self.embedded:  # the classic protocol works on every broker, but takes seconds to join here
            return self.fetcher_config(service) | {"group.protocol": "consumer"}
        return self.fetcher_config(service) | {
            "group.protocol": "classic",
            # The only assignor that spreads each topic evenly. A sticky one evens out just the total.
            "partition.assignment.strategy": "roundrobin",
            # After a broker's failure, a static member need not wait for its own old session to time out.
            "group.instance.id": instance_id,
            "session.timeout.ms": self.settings.kafka.session_timeout_ms,
            "heartbeat.interval.ms": _HEARTBEAT_MS,
            # A rebalance waits this long for a member that hangs, and all the others wait with it.
            "max.poll.interval.ms": max(_LONGEST_TURN_MS, self.settings.kafka.session_timeout_ms),
        }

    def producer_config(self, transactional_id: str | None = None) -> dict[str, Any]:
        tuned = {
            "linger.ms": 100,  # a commit flushes, so this only fills batches
            "retry.backoff.ms": 2,  # the next transaction often meets the last one still writing its markers
            "compression.type": "lz4",
            "partitioner": "murmur2_random",  # as in Java, so that users can join scores to their own topics
            "message.max.bytes": topics.DEAD_LETTER_BYTES,
            "batch.size": 900_000,
            "queue.buffering.max.messages": 1_000_000,
            **_QUICK_FAILOVER,
        }
        required: dict[str, Any] = {"enable.idempotence": True}
        if transactional_id:
            tuned["transaction.timeout.ms"] = _TRANSACTION_TIMEOUT_MS
            required["transactional.id"] = transactional_id
        return tuned | client_config(self.settings) | required

    def relay_config(self) -> dict[str, Any]:
        """The next hop drops duplicates itself, so this producer needs no id from the cluster."""
        return self.producer_config() | {"enable.idempotence": False, "acks": "all"}


@contextmanager
def embedded_cluster() -> Iterator[str]:
    """librdkafka's own broker, on loopback inside this process. Yields its address. It guarantees nothing."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = host.list_topics(timeout=REQUEST_TIMEOUT_S).brokers.values()
    yield f"{broker.host}:{broker.port}"
