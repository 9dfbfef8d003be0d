"""How a score becomes an action."""

from pathlib import Path

from pehra.settings.section import Duration, Section, Share, setting


class Decisions(Section):
    budget: Share = setting(0.005, "The share of payments that the team can review.")
    alerts_per_day: int | None = setting(None, "The budget as a count. Replaces budget.", gt=0)
    threshold: Share | None = setting(None, "A fixed score above which to review. Replaces the budget.")
    late_after_ms: Duration = setting(
        "5s", "A score made this long after its payment reached Kafka is late.", alias="late_after"
    )
    lists: Path | None = setting(None, "A TOML file of allowed and denied payers and payees.")


class Blocking(Section):
    enabled: bool = setting(False, "Answer block. This declares that you enforce blocks.")
    threshold: Share = setting(0.5, "The score above which to block.")
    max_share: Share = setting(0.005, "The most that scores ever block, as a share of payments.")
    explore_share: Share = setting(0.1, "The chance that a would-be block is let through, to learn from.")
    explore_rupees_per_day: float = setting(0, "The most that is let through in a day.", ge=0)
