"""How the weights move."""

from typing import Literal

from pehra.settings.section import Duration, Section, setting


class LearningSettings(Section):
    steps: Literal["adaptive", "constant", "inverse_sqrt"] = setting("adaptive", "The step rule.")
    rate: float = setting(0.12, "The learning rate.", gt=0, le=10)
    step_half_life_ms: Duration = setting(
        "14d", "How fast the adaptive rule forgets old gradients.", alias="step_half_life"
    )
    half_life_ms: Duration | None = setting(
        None, "How fast weights fade towards zero. Default: never.", alias="half_life"
    )
    l2: float = setting(0.0, "The L2 penalty on the weights that an example touches.", ge=0, le=1)
    freeze: tuple[str, ...] = setting((), "Features whose weights stay as they are.")
    on_drift: Literal["nothing", "raise_rate", "partial_reset", "full_reset"] = setting(
        "partial_reset", "The response when missed fraud rises."
    )
