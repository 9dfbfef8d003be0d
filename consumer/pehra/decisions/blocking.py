"""The limits on blocking: a cap on its rate, and a few payments let through so that learning stays honest."""

from msgspec import Struct

from pehra.settings.decisions import Blocking
from pehra.units import DAY_MS

_BURST_PAYMENTS = 10_000
"""Unused blocks are saved up over this many payments, or over a day's if that is more."""


class Allowance(Struct):
    """What one partition may still block and let through."""

    blocks: float = 0.0
    day: int = 0
    explored_paise: int = 0

    def earn(self, payments: int, day_payments: float, rules: Blocking) -> None:
        """Blocks are earned before they are spent, so their share of all payments never passes the cap."""
        most = max(rules.max_share * max(day_payments, _BURST_PAYMENTS), 1)
        self.blocks = min(self.blocks + rules.max_share * payments, most)

    def explore(self, amount_paise: int, local_clock_ms: int, cap_paise: float) -> bool:
        if local_clock_ms // DAY_MS != self.day:
            self.day, self.explored_paise = local_clock_ms // DAY_MS, 0
        allowed = cap_paise > 0 and self.explored_paise + amount_paise <= cap_paise
        self.explored_paise += amount_paise * allowed
        return allowed
