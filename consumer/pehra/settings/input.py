"""How your messages and files are laid out."""

from typing import Literal, Self

from pydantic import (
    model_validator,
)

from pehra.settings.section import Section, setting

MAX_SIGNALS = 32


class Input(Section):
    columns: dict[str, str] = setting({}, "Your column or dotted JSON path for each field of a payment.")
    label_columns: dict[str, str] = setting({}, "The same for labels.")
    amount_unit: Literal["rupees", "paise"] = setting("rupees", "The unit of amounts.")
    time_format: str | None = setting(
        None, "A strftime pattern, epoch_s, epoch_ms, or a counter's unit such as step:1h. Default: ISO 8601."
    )


class Signals(Section):
    numeric: tuple[str, ...] = setting((), "Your own numeric fields to learn from, at any scale.")
    categorical: tuple[str, ...] = setting((), "Your own categorical fields to learn from.")

    @model_validator(mode="after")
    def _few_and_distinct(self) -> Self:
        names = self.numeric + self.categorical
        if len(set(names)) < len(names) or len(names) > MAX_SIGNALS:
            raise ValueError(f"name at most {MAX_SIGNALS} signals, each once")
        return self
