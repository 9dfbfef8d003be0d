"""The aggregates over sliding windows that you declare."""

import zlib
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from pehra.settings.operations import OPERATIONS, Operation
from pehra.settings.section import Duration, Section, check_names, setting, spelt
from pehra.units import DAY_MS

MAX_AGGREGATES = 32
MAX_WINDOW_DAYS = 366

_Name = Annotated[
    str,
    spelt(r"[a-z][a-z0-9_]{0,63}", "up to 64 lower-case letters, digits or underscores, with a letter first"),
]


class Aggregate(Section):
    name: _Name = setting(..., "What rules call it.")
    by: Literal["payer", "payee", "device"] = setting(..., "Whose payments it covers.")
    op: str = setting(..., f"What it computes: {', '.join(OPERATIONS)}.")
    of: str | None = setting(None, "The field or signal that it reads, if `op` takes one.")
    window_ms: Duration = setting(..., "How far back it looks.", alias="window")
    where: str | None = setting(None, "A SQL condition on the payment's own fields and signals.")

    @property
    def operation(self) -> Operation:
        return OPERATIONS[self.op]

    @property
    def table(self) -> str:
        """The name of its state. It changes with the declaration, as old state would give wrong answers."""
        declared = (self.by, self.op, self.of, self.window_ms, self.where)
        return f"{self.name}.{zlib.crc32(repr(declared).encode()):08x}"

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.op not in OPERATIONS:
            raise ValueError(f"{self.name} has op = {self.op!r}, which is not one of {', '.join(OPERATIONS)}")
        if self.operation.of == "nothing" and self.of is not None:
            raise ValueError(f"{self.name} counts payments, so it takes no `of`; did you mean distinct?")
        if self.operation.of == "amount" and self.of != "amount":
            raise ValueError(f'{self.name} needs of = "amount", the only field that has a {self.op}')
        if self.operation.of == "any field" and self.of is None:
            raise ValueError(f'{self.name} needs `of` to name the field that it reads, such as of = "payer"')
        if self.window_ms > MAX_WINDOW_DAYS * DAY_MS:
            raise ValueError(f"{self.name} has a window of over {MAX_WINDOW_DAYS} days")
        return self


def _few_and_distinct(aggregates: tuple[Aggregate, ...]) -> tuple[Aggregate, ...]:
    check_names([aggregate.name for aggregate in aggregates], "aggregates", MAX_AGGREGATES)
    return aggregates


Aggregates = Annotated[tuple[Aggregate, ...], AfterValidator(_few_and_distinct)]
