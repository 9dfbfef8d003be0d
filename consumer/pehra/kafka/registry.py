"""The schema registry. Requests run in a thread, so a registry that hangs holds up only what needs it."""

import logging
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from http import HTTPStatus
from importlib import import_module
from typing import Any

from confluent_kafka import schema_registry as confluent

from pehra.errors import PehraError
from pehra.messages.formats.schema import RegistryDown, Schema
from pehra.settings.schema_registry import SchemaRegistry

_PATIENCE_S = 2.0
_TIMEOUT_S = 10
_WARN_EVERY_S = 10.0
_UNKNOWN_ID = 40403

log = logging.getLogger(__name__)
logging.getLogger("httpx2").setLevel(logging.WARNING)  # it logs each url, which may hold a password


class Registry:
    def __init__(self, settings: SchemaRegistry) -> None:
        try:
            self._client: Any = confluent.SchemaRegistryClient(_config(settings))
        except (ValueError, TypeError, OSError) as error:
            cause = "check the url" if "url" in str(error) else error  # a url may hold a password
            raise PehraError(f"Wrong setting under [schema_registry]: {cause}") from None
        self._thread = ThreadPoolExecutor(1, "registry")
        self._asked: dict[Hashable, Future[Any]] = {}
        self._warned_s = -_WARN_EVERY_S

    def find(self, schema_id: int) -> Schema | None:
        """None if the registry says that it has no such schema. Raises `RegistryDown`."""
        found: Schema | None = self._ask(schema_id, partial(self._fetch, schema_id))
        return found

    def register(self, topic: str, avro: str) -> int:
        """The id of the schema of a topic's values. Raises `RegistryDown`."""
        return int(
            self._ask(topic, partial(self._register, f"{topic}-value", confluent.Schema(avro, "AVRO")))
        )

    def _ask(self, about: Hashable, request: Callable[[], Any]) -> Any:
        if about not in self._asked:
            self._asked[about] = self._thread.submit(request)
            wait([self._asked[about]], _PATIENCE_S)
        if not self._asked[about].done():
            raise self._down("it has not answered")
        try:
            return self._asked.pop(about).result()
        except PehraError:
            raise
        except confluent.SchemaRegistryError as error:
            raise self._down(f"it answered with status {error.http_status_code}") from None
        except Exception as error:  # the client lets through those of HTTP, TLS and OAuth libraries
            raise self._down(f"{type(error).__name__}: {error}") from None

    def _down(self, cause: str) -> RegistryDown:
        error = RegistryDown(f"Cannot use the schema registry ({cause}). Check it, and [schema_registry].")
        if time.monotonic() - self._warned_s >= _WARN_EVERY_S:
            self._warned_s = time.monotonic()
            log.warning("%s Messages that need it are waiting.", error)
        return error

    def _fetch(self, schema_id: int) -> Schema | None:
        try:
            found, form = self._client.get_schema(schema_id), None
        except confluent.SchemaRegistryError as error:
            if error.error_code == _UNKNOWN_ID:  # any other 404 comes of a wrong url, or of a proxy
                return None
            raise
        if found.schema_type == "PROTOBUF":
            # Importing this registers the well-known types, which a schema may use without a reference.
            import_module("confluent_kafka.schema_registry.protobuf")
            # The client has cached the schema as text, and would give that in place of its descriptors.
            self._client.clear_caches()
            found, form = self._client.get_schema(schema_id, fmt="serialized"), "serialized"
        return Schema(found.schema_type or "AVRO", found.schema_str or "", self._referenced(found, form))

    def _referenced(self, schema: Any, form: str | None) -> dict[str, str]:
        texts: dict[str, str] = {}
        for reference in schema.references or () if schema.schema_type != "JSON" else ():
            inner = self._client.get_version(reference.subject, reference.version, True, form).schema
            texts |= self._referenced(inner, form) | {reference.name: inner.schema_str or ""}
        return texts

    def _register(self, subject: str, schema: Any) -> int:
        """It is looked up first, because many registries let only a release process add a schema."""
        try:
            return int(self._client.lookup_schema(subject, schema).schema_id or 0)
        except confluent.SchemaRegistryError as error:
            if error.http_status_code != HTTPStatus.NOT_FOUND:
                raise
        try:
            return int(self._client.register_schema(subject, schema))
        except confluent.SchemaRegistryError as error:
            if error.http_status_code in (HTTPStatus.CONFLICT, HTTPStatus.FORBIDDEN):
                raise PehraError(
                    f"The registry refuses a schema for {subject}: {error.error_message}"
                ) from None
            raise


def _config(settings: SchemaRegistry) -> dict[str, Any]:
    password = settings.password.get_secret_value() if settings.password else ""
    given = {
        "url": settings.url and settings.url.get_secret_value(),
        "basic.auth.user.info": settings.username and f"{settings.username}:{password}",
        "ssl.ca.location": settings.ca_file,
        "ssl.certificate.location": settings.certificate_file,
        "ssl.key.location": settings.key_file,
        **{name.replace("_", "."): value.get_secret_value() for name, value in settings.client.items()},
    }
    return {name: str(value) for name, value in given.items() if value} | {
        "timeout": _TIMEOUT_S,
        "max.retries": 0,
    }
