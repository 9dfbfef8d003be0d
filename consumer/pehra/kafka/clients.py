"""librdkafka settings common to every client, and the first contact with the cluster."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from pehra.errors import PehraError
from pehra.kafka import msk
from pehra.settings import Settings

REQUEST_TIMEOUT_S = 10.0
SPOILT = (KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED)
"""Records that failed their checksum or cannot be unpacked. Left alone, librdkafka steps over them."""

_FIRST_CONTACT_S = 4.0
_LOOK_UP_S = 0.25
_WARN_EVERY_S = 5.0
_SECRET_NAMES = re.compile(r"password|passphrase|secret|key.pem|config$")

_Result = TypeVar("_Result")

log = logging.getLogger(__name__)


def client_config(settings: Settings) -> dict[str, Any]:
    """How to reach and sign in to the cluster. It holds secrets: never print it."""
    users = {
        name.replace("_", "."): value.get_secret_value() for name, value in settings.kafka.client.items()
    }
    return {
        "bootstrap.servers": settings.kafka.bootstrap,
        "client.id": "pehra",
        "socket.nagle.disable": True,
        "reconnect.backoff.max.ms": 1000,
        "log_level": 2,  # every client would repeat each failed connection; `waiting` says it once
        "logger": logging.getLogger("librdkafka"),
        **(msk.iam_config(region) if (region := settings.kafka.msk_iam_region) else {}),
        **users,
    }


def connect(settings: Settings) -> AdminClient:
    """An admin client that has reached the cluster, or one line on why it could not."""
    errors: list[KafkaError] = []
    config: dict[str, Any] = client_config(settings) | {"error_cb": errors.append, "log_level": 0}
    given = config["bootstrap.servers"]
    # librdkafka tries one address at a time, and a broker that has frozen would use up the wait.
    for addresses in dict.fromkeys([given, *given.split(",")[:2]]):
        with checking(settings):
            admin = AdminClient(config | {"bootstrap.servers": addresses})
        with suppress(KafkaException):
            admin.list_topics(timeout=_FIRST_CONTACT_S)
            return admin
        admin.poll(0)
    causes = [_told(error, settings) for error in errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
    raise PehraError(
        f"Cannot reach Kafka at {settings.kafka.bootstrap} ({causes[-1] if causes else 'no answer'}). "
        "Check --bootstrap and kafka.client, or start a trial broker with `make broker`."
    )


@contextmanager
def checking(settings: Settings) -> Iterator[None]:
    """Around the making of a client, which is when librdkafka judges its settings."""
    try:
        yield
    except KafkaException as error:
        raise PehraError(f"Wrong setting in kafka.client: {_told(error.args[0], settings)}") from None


def _told(error: KafkaError, settings: Settings) -> str:
    """The error on one line. librdkafka quotes the part of a value that it cannot parse."""
    text = " ".join(error.str().split())
    for name, value in settings.kafka.client.items():
        for word in value.get_secret_value().split() if _SECRET_NAMES.search(name) else ():
            text = text.replace(word, "***")
    return text


class _Waiting:
    """Says why Kafka is holding things up, though not again within a few seconds."""

    _said_s = -_WARN_EVERY_S

    def __call__(self, why: KafkaError | Exception) -> None:
        if time.monotonic() - self._said_s >= _WARN_EVERY_S:
            self._said_s = time.monotonic()
            cause = why.args[0] if isinstance(why, KafkaException) else why
            log.warning("Waiting for Kafka: %s", cause.str() if isinstance(cause, KafkaError) else cause)


waiting = _Waiting()


def patiently(attempt: Callable[[], _Result], stop: Event) -> _Result | None:
    """Try until Kafka answers, as it does again once a failed broker's work has moved. None if stopped."""
    while not stop.is_set():
        try:
            return attempt()
        except KafkaException as failure:
            waiting(failure)
        stop.wait(_LOOK_UP_S)
    return None


def look_up(consumer: Consumer, topic: str) -> None:
    """Refresh its leaders. Left alone, librdkafka takes up to a second to find a topic that is new to it."""
    with suppress(KafkaException):
        consumer.list_topics(topic, _LOOK_UP_S)


def refuse_if_denied(error: KafkaError, right: str) -> None:
    """No retry cures a missing right, so name it and stop."""
    named = {
        KafkaError.TOPIC_AUTHORIZATION_FAILED: right,
        KafkaError.GROUP_AUTHORIZATION_FAILED: "Read its consumer group",
        KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "Write with its transactional id",
        KafkaError.CLUSTER_AUTHORIZATION_FAILED: "IdempotentWrite on the cluster",
    }
    if error.code() in named:
        raise lacking(f"{named[error.code()]} ({error.str()})")


def lacking(right: str) -> PehraError:
    return PehraError(f"Pehra lacks the right to {right}. `pehra topics` lists all that it needs.")
