"""The features that a deployment declares in its settings: signals and aggregates."""

import math
from collections.abc import Callable, Sequence

from pehra.features.feature import Feature
from pehra.features.scales import Scale, any_size, category, log
from pehra.settings.aggregates import Aggregate
from pehra.settings.input import Signals


def declared_features(signals: Signals, aggregates: Sequence[Aggregate]) -> list[Feature]:
    return [
        *map(_number, signals.numeric),
        *map(_category, signals.categorical),
        *map(_aggregate, aggregates),
    ]


def _number(name: str) -> Feature:
    return _signal(name, any_size(), lambda value: f"{name} is {value:.6g}", (129, 1025, 4097))


def _category(name: str) -> Feature:
    signal = _signal(name, category(), lambda _: f"the value of {name}", (1021,))
    return signal._replace(show=lambda _: "(hashed)")


def _signal(name: str, scale: Scale, say: Callable[[float], str], knots: tuple[int, ...]) -> Feature:
    return Feature(
        f"signal.{name}",
        scale,
        say,
        None,
        knots,
        column=lambda payments: payments.signals.get(name, math.nan),
    )


def _aggregate(aggregate: Aggregate) -> Feature:
    name, table, in_rupees = aggregate.name, aggregate.table, aggregate.operation.of == "amount"
    return Feature(
        name,
        log(1, 1e8) if in_rupees else log(0.5, 1e5),
        lambda value: f"{name} is {'₹' * in_rupees}{value:,.0f}",
        formula=None,
        knots=(12, 48),
        column=lambda payments: payments.recalled.get(table, math.nan),
        show=float if in_rupees else lambda count: round(count, 0),  # a count of 0 is coded as 0.5
    )
