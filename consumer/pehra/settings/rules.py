"""Rules as they are written, in the settings or in a file of their own."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    ModelWrapValidatorHandler,
    ValidationError,
    field_validator,
    model_validator,
)

from pehra.settings.section import Section, check_names, setting

MAX_RULES = 128
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class Rule(Section):
    name: str = Field(description="Shown in scores, metrics and reports.", min_length=1, max_length=64)
    when: str = Field(description="A SQL condition.")
    action: Literal["allow", "review", "block"] = Field(description="What to answer when it holds.")
    shadow: bool = setting(False, "Record its hits, but do not act on them.")
    reason: str = setting("", "What an analyst is told when it decides.", max_length=300)

    @field_validator("name", "reason")
    @classmethod
    def _one_line(cls, text: str) -> str:
        if _CONTROL.search(text):
            raise ValueError("must be one line, with no control character")
        return text

    @field_validator("name")
    @classmethod
    def _fits_in_a_list(cls, name: str) -> str:
        if ";" in name or name != name.strip():
            raise ValueError("cannot have a semicolon, or a space at either end")
        return name

    @model_validator(mode="wrap")
    @classmethod
    def _faults_name_the_rule(cls, written: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return validate(written)
        except ValidationError as error:
            if not isinstance(written, dict):
                raise ValueError("write each rule as a table that begins with [[rules]]") from None
            faults = (
                f"{fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}" for fault in error.errors()
            )
            raise ValueError(f"in rule {str(written.get('name', ''))[:64]!r}, {'; '.join(faults)}") from None


def few_and_distinct(rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
    check_names([rule.name for rule in rules], "rules", MAX_RULES)
    return rules


RuleList = Annotated[tuple[Rule, ...], AfterValidator(few_and_distinct)]
