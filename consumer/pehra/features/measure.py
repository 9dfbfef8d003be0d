"""Works out every feature of a batch. All the built-in formulas are compiled into one kernel."""

from collections.abc import Sequence
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numba import types
from numba.extending import intrinsic

from pehra.compiled import Array, kernel
from pehra.features.catalogue import BUILT_IN
from pehra.features.crowd import Crowd
from pehra.features.feature import Feature, Seen
from pehra.features.local_time import hour_of_day, local_ms
from pehra.features.payee import PAYEE_VIEW
from pehra.features.payer import minutes_known
from pehra.features.reputation import Reputation
from pehra.messages.events import Payments


def measure(
    features: Sequence[Feature], payments: Payments, crowd: Crowd, reputation: Reputation, zone: ZoneInfo
) -> Array:
    """The values, with a row for each payment. It also adds the payments to the crowd.

    `features` is BUILT_IN followed by the declared ones, and the payments carry their payers' profiles.
    """
    rows, payers, payees = payments.rows, payments.recalled["payer"], payments.recall("payee", PAYEE_VIEW)
    known, times_ms = minutes_known(payers, rows), local_ms(rows["time_ms"], zone)
    values = np.empty((len(rows), len(features)))
    crowds, standings = crowd.observe(rows, known), reputation.standings(rows)
    _measure(rows, times_ms, payers, known, payees, crowds, standings, values)
    for place, feature in enumerate(features[len(BUILT_IN) :], len(BUILT_IN)):
        assert feature.column
        values[:, place] = feature.column(payments)
    return values


@kernel
def _measure(
    payments: Array,
    local_times_ms: Array,
    payers: Array,
    known: Array,
    payees: Array,
    crowds: Array,
    standings: Array,
    values: Array,
) -> None:
    for i in range(len(payments)):
        rupees, hour = payments[i].amount_paise / 100, hour_of_day(local_times_ms[i])
        reports = standings[0, i], standings[1, i], standings[2, i]
        seen = Seen(payments[i], rupees, hour, payers[i], known[i], payees[i], crowds[i], reports)
        row = _every_formula(seen)
        for place in range(len(row)):
            values[i, place] = row[place]


@intrinsic  # type: ignore[untyped-decorator]
def _every_formula(typing: Any, seen: Any) -> Any:
    """`tuple(float(f.formula(seen)) for f in BUILT_IN)`. numba has no loop over functions."""
    formulas = [typing.resolve_value_type(feature.formula) for feature in BUILT_IN]
    calls = [(formula, typing.resolve_function_type(formula, (seen,), {})) for formula in formulas]

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row = []
        for formula, call in calls:
            value = context.get_function(formula, call)(builder, arguments)
            row.append(context.cast(builder, value, call.return_type, types.float64))
        return context.make_tuple(builder, signature.return_type, row)

    return types.UniTuple(types.float64, len(calls))(seen), build
