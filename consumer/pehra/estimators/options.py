"""The estimators' options, checked and turned into what the compiled code takes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from pehra.estimators.passes import Method
from pehra.model.errors import LearningError
from pehra.model.sgd import STEP_RULES, UpdateRule

_AUTOMATIC_RATES = {"constant": 0.01, "inverse_sqrt": 0.5, "adaptive": 0.2}
_BATCH_EPOCHS = 1000
_FEWEST_SGD_EPOCHS, _FEWEST_SGD_STEPS = 5, 50_000


@dataclass(kw_only=True, repr=False, eq=False)
class Options:
    learning_rate: float | None = None
    steps: str = "constant"
    half_life: float | None = None
    l1: float = 0.0
    l2: float = 0.0
    freeze: Sequence[int | str] = ()
    solver: str = "sgd"
    epochs: int | None = None
    warm_start: bool = False
    random_state: int | np.random.RandomState | None = 0

    def _check_options(self) -> None:
        for name, valid, wanted in (
            ("learning_rate", self.learning_rate is None or _positive(self.learning_rate), "above 0"),
            ("steps", self.steps in tuple(STEP_RULES), "'constant', 'inverse_sqrt' or 'adaptive'"),
            ("half_life", self.half_life is None or _positive(self.half_life), "a number of rows above 0"),
            ("l1", self.l1 == 0 or _positive(self.l1), "0 or more"),
            ("l2", self.l2 == 0 or _positive(self.l2), "0 or more"),
            ("freeze", np.iterable(self.freeze) and not isinstance(self.freeze, str), "a list"),
            ("solver", self.solver in ("sgd", "batch"), "'sgd' or 'batch'"),
            ("epochs", self.epochs is None or _positive(self.epochs, Integral), "a whole number above 0"),
        ):
            if not valid:
                raise LearningError(f"{name} must be {wanted}; got {getattr(self, name)!r}")

    def _method(self, loss: int, *, batch: bool = False) -> Method:
        rate = self.learning_rate or _AUTOMATIC_RATES[self.steps]
        automatic = self.learning_rate is None
        if automatic and batch and self.steps != "adaptive":
            rate = math.inf  # The mean gradient has no noise to damp, so only overshooting limits the rate.
        rule = UpdateRule(STEP_RULES[self.steps], float(rate), float(self.l1), float(self.l2))
        return Method(loss, rule, automatic)

    def _epochs(self, rows: int) -> int:
        enough_for_sgd = max(_FEWEST_SGD_EPOCHS, min(_FEWEST_SGD_STEPS // rows, _BATCH_EPOCHS))
        return int(self.epochs or (_BATCH_EPOCHS if self.solver == "batch" else enough_for_sgd))

    def _kept_each_row(self) -> float:
        return math.exp2(-1 / self.half_life) if self.half_life else 1.0

    def _frozen(self, width: int, names: Sequence[str]) -> list[int]:
        """Return the positions of the frozen weights. The intercept's is `width`."""
        positions: dict[int | str, int] = {"intercept": width}
        positions.update((name, i) for i, name in enumerate(names))
        frozen = []
        for key in self.freeze:
            if isinstance(key, int | np.integer) and not isinstance(key, bool) and -width <= key < width:
                frozen.append(int(key) % width)
            elif key in positions:
                frozen.append(positions[key])
            else:
                raise LearningError(
                    f"Cannot freeze {key!r}: give an index below {width}, or one of {list(positions)}"
                )
        return frozen


def _positive(value: object, kind: type = Real) -> bool:
    return isinstance(value, kind) and 0 < value < math.inf  # type: ignore[operator]
