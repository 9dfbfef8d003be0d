"""How your messages and files are laid out."""

from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, PositiveFloat, StringConstraints, model_validator

from pehra.settings.section import Section, TopicName, check_names, setting, spelt
from pehra.units import DEFAULT_CURRENCY

MAX_SIGNALS = 64

Currency = Annotated[
    str, StringConstraints(to_upper=True), spelt("[A-Z]{3}", "a code of three letters, such as INR")
]
Words = dict[str, dict[str, Annotated[str, BeforeValidator(str)]]]


class LabelTopic(Section):
    """A further topic of labels. Its words and times are read as under [input], unless it says otherwise."""

    topic: TopicName
    source: str | None = None
    all_fraud: bool = False
    columns: dict[str, str] = {}  # noqa: RUF012
    where: str | None = None
    values: Words = {}  # noqa: RUF012
    time_format: str | None = None
    timezone: ZoneInfo | None = None


class Input(Section):
    columns: dict[str, str] = setting({}, "Your column or dotted JSON path for each field of a payment.")
    label_columns: dict[str, str] = setting({}, "The same for labels.")
    where: str | None = setting(None, "A SQL condition that an event must meet to be a payment.")
    label_where: str | None = setting(None, "The same for labels.")
    values: Words = setting({}, 'For each field, your words and what they mean to Pehra, or "skip".')
    label_topics: tuple[LabelTopic, ...] = setting((), "Further topics of labels, each with its own layout.")
    amount_unit: Literal["rupees", "paise"] = setting(
        "rupees", "The unit of amounts. In another currency, paise means its smallest unit."
    )
    sign: Literal["positive", "negative"] | None = setting(
        None, "Which amounts are payments, where signs tell debits from credits. The others are skipped."
    )
    decimal_scale: int | None = setting(
        None, "The decimal places of amounts that Debezium sends as base64.", ge=0, le=38
    )
    currency: Currency | None = setting(
        None, "The currency of all figures. Default: INR, or the only one in a file."
    )
    rates: dict[Currency, PositiveFloat] = setting({}, "What one unit of each other currency is worth in it.")
    time_format: str | None = setting(
        None,
        "A strftime pattern, an epoch unit such as epoch_ms, or a counter's unit such as step:1h. "
        "Default: ISO 8601.",
    )
    timezone: ZoneInfo | None = setting(None, "The zone of times that name none. Default: `timezone`.")

    @property
    def reporting_currency(self) -> str:
        return self.currency or DEFAULT_CURRENCY

    def for_labels_of(self, topic: LabelTopic) -> Self:
        own = {
            "label_columns": topic.columns,
            "label_where": topic.where,
            "values": self.values | topic.values,
            "time_format": topic.time_format or self.time_format,
            "timezone": topic.timezone or self.timezone,
        }
        return self.model_copy(update=own)


class Signals(Section):
    numeric: tuple[str, ...] = setting((), "Your own numeric fields to learn from, at any scale.")
    categorical: tuple[str, ...] = setting((), "Your own categorical fields to learn from.")

    @model_validator(mode="after")
    def _few_and_distinct(self) -> Self:
        check_names(self.numeric + self.categorical, "signals", MAX_SIGNALS)
        return self
