"""When a label, or the lack of one, counts."""

from typing import Self

from pydantic import model_validator

from pehra.settings.section import Duration, Section, Share, setting


class LabelSettings(Section):
    wait_ms: Duration = setting(
        "1d", "The age at which a payment with no report counts as good.", alias="wait"
    )
    window_ms: Duration = setting("45d", "How long a payment can still be labelled.", alias="window")
    hold_ms: Duration = setting("3d", "How long a label waits for its payment.", alias="hold")
    sample: Share = setting(0.05, "The share of good payments learnt from, plus ten times their score.")
    sources: tuple[str, ...] = setting(
        ("chargeback",), "Sources of labels, the most trusted first. Any other source ranks below these.",
        max_length=32,
    )  # fmt: skip
    guard: bool = setting(True, "Hold labels back while their feed looks broken.")

    @model_validator(mode="after")
    def _wait_fits_window(self) -> Self:
        if self.wait_ms >= self.window_ms:
            raise ValueError("wait must be shorter than window")
        return self
