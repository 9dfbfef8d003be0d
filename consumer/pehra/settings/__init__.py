"""Every setting, validated once at start. Options beat the environment, which beats the TOML file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self
from zoneinfo import ZoneInfo

from pydantic import SecretStr, ValidationError
from pydantic_settings import BaseSettings, InitSettingsSource, SettingsConfigDict, SettingsError
from pydantic_settings import EnvSettingsSource as Environment

from pehra.errors import PehraError
from pehra.settings.aggregates import Aggregates
from pehra.settings.api import Api
from pehra.settings.decisions import BlockingSettings, Decisions
from pehra.settings.environment import refuse_misspelt
from pehra.settings.input import Input, Signals
from pehra.settings.kafka import Kafka, TopicNames
from pehra.settings.labels import LabelSettings
from pehra.settings.learning import LearningSettings
from pehra.settings.metrics import Metrics
from pehra.settings.rules import RuleList
from pehra.settings.schema_registry import SchemaRegistry
from pehra.settings.section import setting
from pehra.settings.toml_file import read_toml

_MOST_MIB = 16


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        frozen=True, extra="forbid", validate_default=True, env_prefix="PEHRA_", env_nested_delimiter="__"
    )

    timezone: ZoneInfo = setting(
        "Asia/Kolkata", "The zone of payers' habits, and of days and hours in reports."
    )
    secret: SecretStr | None = setting(
        None,
        "Keys the hashes of addresses and devices. By default a key is generated.",
        min_length=1,
    )
    secret_file: Path | None = setting(None, "A file that holds `secret`, such as a mounted one.")
    state_dir: Path = setting(".pehra", "Holds each process's identity and the disk cache.")
    kafka: Kafka = Kafka()
    topics: TopicNames = TopicNames()
    schema_registry: SchemaRegistry = SchemaRegistry()
    input: Input = Input()
    signals: Signals = Signals()
    aggregates: Aggregates = setting(
        (), "Your own windowed counts and sums. See [Aggregates](aggregates.md)."
    )
    labels: LabelSettings = LabelSettings()
    learning: LearningSettings = LearningSettings()
    decisions: Decisions = Decisions()
    blocking: BlockingSettings = BlockingSettings()
    rules: RuleList = setting((), "Conditions with actions. See [Rules](rules.md).")
    api: Api = Api()
    metrics: Metrics = Metrics()

    def with_input(self, **changes: object) -> Self:
        """A copy in which these settings of [input] are changed."""
        return self.model_copy(update={"input": self.input.model_copy(update=changes)})

    @classmethod
    def settings_customise_sources(cls, settings_cls: type[BaseSettings], *_: Any, **sources: Any) -> Any:
        """`Settings(...)` holds just what it is given. Only `load_settings` reads the environment."""
        given: InitSettingsSource = sources["init_settings"]
        return (given,)


def load_settings(file: Path | None = None, options: Mapping[str, Any] | None = None) -> Settings:
    """Merge the file, the environment and command-line options, whose `None` means "not given"."""
    refuse_misspelt(os.environ, Settings)
    try:
        written = read_toml(file, _MOST_MIB) if file else {}
    except (OSError, ValueError) as error:
        raise PehraError(f"Cannot read the settings file {file}: {error}") from None
    try:
        settings = Settings(**_merged(_merged(written, Environment(Settings)()), options or {}))
    except SettingsError as error:
        raise PehraError(
            f"Wrong setting in the environment: {error}. Name a section's setting as in "
            'PEHRA_BLOCKING__ENABLED, and write a list as ["a","b"].'
        ) from None
    except ValidationError as error:
        raise PehraError("Wrong setting: " + "; ".join(map(_complaint, error.errors()))) from None
    if settings.secret_file and settings.secret:
        raise PehraError("Wrong setting: give secret or secret_file, not both.")
    if settings.secret_file:
        return settings.model_copy(update={"secret": read_secret(settings.secret_file)})
    return settings


def read_secret(file: Path) -> SecretStr:
    """Without the line break that ends most files, so that it equals the same text in PEHRA_SECRET."""
    try:
        text = file.read_text(encoding="utf-8-sig").rstrip("\n")
    except (OSError, UnicodeDecodeError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise PehraError(f"Cannot read the secret in {file}: {why}.") from None
    if not text.strip():
        raise PehraError(f"Cannot read the secret in {file}: it is empty.")
    return SecretStr(text)


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in over.items():
        if isinstance(value, Mapping):
            if isinstance(below := merged.get(name, {}), Mapping):
                merged[name] = _merged(below, value)
        elif value is not None:
            merged[name] = value
    return merged


def _complaint(error: Mapping[str, Any]) -> str:
    name = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        return f"{name} is not a setting; docs/settings.md lists them"
    if error["type"] == "zoneinfo_str":
        return f"{name} must be the name of a zone, such as Asia/Kolkata or UTC"
    return f"{name}: {error['msg'].removeprefix('Value error, ').replace('valid tuple', 'list in [ ]')}"
