"""How a score becomes an action."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from pehra.settings.section import Duration, Section, Share, setting


class Decisions(Section):
    budget: Share = setting(0.005, "The share of a usual day's payments that the team can review.")
    alerts_per_day: int | None = setting(None, "The budget as a count. Replaces budget.", gt=0)
    threshold: Share | None = setting(None, "A fixed score above which to review. Replaces the budget.")
    late_after_ms: Duration = setting(
        "5s", "A score made this long after its payment reached Kafka is late.", alias="late_after"
    )
    lists: Path | None = setting(None, "A TOML file of allowed and denied payers and payees.")
    rules: Path | None = setting(None, "A TOML file of rules, read again whenever it changes.")

    @model_validator(mode="after")
    def _one_way_to_review(self) -> Self:
        if self.threshold and self.alerts_per_day:
            raise ValueError(
                "threshold and alerts_per_day contradict each other. Keep threshold to review every score "
                "above it, or alerts_per_day to review that many"
            )
        return self


class BlockingSettings(Section):
    enabled: bool = setting(False, "Answer block. This declares that you enforce blocks.")
    threshold: Share = setting(0.5, "The score above which to block.")
    max_share: Share = setting(0.005, "The most that scores ever block, as a share of payments.")
    explore_share: Share = setting(0.1, "The chance that a would-be block is let through, to learn from.")
    explore_rupees_per_day: float = setting(0, "The most that is let through in a day.", ge=0)
