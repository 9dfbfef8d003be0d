"""The cluster, and the names of your topics."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, SecretStr, field_validator

from pehra.settings.section import Duration, Section, TopicName, setting, spelt

_Prefix = Annotated[
    str, spelt(r"[A-Za-z0-9._-]{0,40}", "up to 40 letters, digits, dots, hyphens or underscores")
]
_ShadowName = Annotated[str, spelt(r"[A-Za-z0-9_-]{1,40}", "1 to 40 letters, digits, hyphens or underscores")]


class Kafka(Section):
    bootstrap: str = setting("localhost:9092", "Brokers, as host:port, separated by commas.", min_length=1)
    prefix: _Prefix = setting("", "Put before every topic, group and transactional id.")
    shadow: _ShadowName | None = setting(None, "What `--shadow` sets: the name of a shadow deployment.")
    partitions: int = setting(
        4, "Partitions of Pehra's own topics: the most scorers that share work. `pehra resize` changes it.",
        ge=1, le=256,
    )  # fmt: skip
    session_timeout_ms: Duration = setting(
        "10s", "How long a silent process keeps its partitions.", alias="session_timeout"
    )
    msk_iam_region: str | None = setting(
        None, "Sign in to Amazon MSK in this region, with the process's AWS credentials.", min_length=1
    )
    client: dict[str, Annotated[SecretStr, BeforeValidator(str)]] = setting(
        {}, "librdkafka settings, such as security.protocol. An underscore stands for a dot."
    )

    def own(self, start: str = "pehra") -> str:
        """How the names of this deployment's own topics and groups begin."""
        return f"{self.prefix}{start}.shadow.{self.shadow}" if self.shadow else self.prefix + start

    @field_validator("client", mode="before")
    @classmethod
    def _dotted(cls, given: Any) -> Any:
        """TOML reads an unquoted `sasl.username` as a table that holds `username`."""
        return dict(_flat(given)) if isinstance(given, Mapping) else given


def _flat(table: Mapping[str, Any], start: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        yield from _flat(value, f"{start}{name}.") if isinstance(value, Mapping) else [(start + name, value)]


class TopicNames(Section):
    transactions: TopicName = setting("transactions", "Payments to score.")
    labels: TopicName = setting("labels", "Fraud reports and other labels.")
    scores: TopicName = setting("scores", "One score for each payment, keyed by its id.")
    dead_letters: TopicName = setting("pehra.dead-letters", "Messages that could not be used.")
