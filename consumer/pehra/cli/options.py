"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pehra.settings import Settings, load_settings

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
    from pehra.service.control import Control

    return Control(kafka_settings(config, bootstrap, prefix, shadow))
