"""Options that several commands share."""

import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pehra.errors import PehraError
from pehra.settings import Settings, load_settings
from pehra.settings.section import parse_duration

if TYPE_CHECKING:
    from pehra.service.control import Control

QUEUED = "Queued, not done: no learner is running. The next one to start will obey."

Config = Annotated[Path | None, Option("--config", help="A TOML file of settings.", envvar="PEHRA_CONFIG")]
Bootstrap = Annotated[
    str | None,
    Option(help="Kafka brokers, as host:port.", show_default="localhost:9092", envvar="PEHRA_BOOTSTRAP"),
]
Prefix = Annotated[
    str | None, Option(help="Put before every topic, group and transactional id.", envvar="PEHRA_PREFIX")
]
Shadow = Annotated[
    str | None,
    Option(
        metavar="NAME", help="Act on a shadow, which reads the live input and writes only its own topics."
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
MetricsPort = Annotated[int | None, Option(help="The port for /metrics, /healthz and /readyz.")]
From = Annotated[
    str | None,
    Option(
        "--from", metavar="TIME", help="On a first start, skip what reached Kafka before this ISO 8601 time."
    ),
]


def kafka_settings(
    config: Path | None, bootstrap: str | None, prefix: str | None, shadow: str | None = None, /, **more: Any
) -> Settings:
    return load_settings(
        config, {"kafka": {"bootstrap": bootstrap, "prefix": prefix, "shadow": shadow}, **more}
    )


def control(
    config: Path | None, bootstrap: str | None, prefix: str | None, shadow: str | None = None
) -> "Control":
    from pehra.service import manifest
    from pehra.service.control import Control

    as_given = Control(kafka_settings(config, bootstrap, prefix, shadow))
    settings = manifest.completed(as_given.cluster)
    return as_given if settings == as_given.cluster.settings else Control(settings)


def column_mapping(option: str, pairs: list[str] | None) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for pair in pairs or ():
        name, _, header = (part.strip() for part in pair.partition("="))
        if not name or not header:
            raise PehraError(f"{option} takes FIELD=HEADER, as in id=TXN_ID, and not {pair!r}.")
        if mapping.setdefault(name, header) != header:
            raise PehraError(f"{option} maps {name!r} twice. Give it one header.")
    return mapping


def moment_ms(option: str, text: str, settings: Settings) -> int:
    """An ISO 8601 time, or a length of time before now."""
    with suppress(ValueError):
        return max(time.time_ns() // 1_000_000 - parse_duration(text), 0)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise PehraError(
            f"{option} {text!r} is not a time. Write it like 2026-10-20, 2026-10-20T09:00+05:30 or 24h."
        ) from None
    return max(int(moment.replace(tzinfo=moment.tzinfo or settings.timezone).timestamp() * 1000), 0)
