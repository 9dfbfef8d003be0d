"""How the scores that were served fared, once their payments' verdicts came."""

import numpy as np
from msgspec import Struct, field

from pehra.compiled import Array, kernel
from pehra.features.local_time import local_hours
from pehra.messages.internal import ALLOW
from pehra.messages.stream_time import StreamTime
from pehra.model.losses import summed_log_loss
from pehra.model.sgd import sigmoid
from pehra.model.update import payments_and_frauds
from pehra.settings import Settings
from pehra.units import HOUR_MS

HALF_LIFE_HOURS = 24
SCORE_BANDS = (0.001, 0.01, 0.1, 0.5, 0.9, 1.0)
"""The upper end of each band of scores."""

SUMS = np.dtype(
    [
        (name, "<f8")
        for name in (
            "payments",
            "frauds",
            "scores",
            "log_loss",
            "errors",  # of calling a payment fraud when its score is above a half
            "alerts",
            "caught",
            "rupees_caught",
            "rupees_missed",
        )
    ]
)


class Grades(Struct, tag="grades"):
    rolling: Array = field(default_factory=lambda: np.zeros((24, len(SCORE_BANDS)), SUMS))
    """Decayed sums, by the payment's hour of day and its band of score."""
    total: Array = field(default_factory=lambda: np.zeros(1, SUMS))
    time: StreamTime = field(default_factory=StreamTime)

    def add(self, examples: Array, settings: Settings) -> None:
        hours = local_hours(examples["payment"]["time_ms"], settings.timezone)
        before_ms, clocks_ms = self.time.now_ms, self.time.follow_examples(examples)
        _add(self.rolling, self.total, examples, hours, clocks_ms, before_ms // HOUR_MS)


@kernel
def _add(
    rolling: Array, total: Array, examples: Array, hours: Array, clocks_ms: Array, clock_hour: int
) -> None:
    numbers = rolling.view(np.float64)
    for i, example in enumerate(examples):
        payment = example.payment
        before, clock_hour = clock_hour, clocks_ms[i] // HOUR_MS
        if 0 < before < clock_hour:
            numbers *= 0.5 ** (min(clock_hour - before, 24) / HALF_LIFE_HOURS)
        if not example.updates_weights:
            continue
        payments, frauds = payments_and_frauds(example)
        score, flagged, band = sigmoid(float(payment.margin)), payment.action != ALLOW, 0
        while score > SCORE_BANDS[band]:
            band += 1
        log_loss = summed_log_loss(float(payment.margin), payments, frauds)
        for sums in (rolling[int(hours[i]), band], total[0]):
            sums.payments += payments
            sums.frauds += frauds
            sums.scores += payments * score
            sums.log_loss += log_loss
            sums.errors += payments - frauds if score > 0.5 else frauds
            sums.alerts += payments * flagged
            sums.caught += frauds * flagged
            sums.rupees_caught += frauds * flagged * payment.amount_paise / 100
            sums.rupees_missed += frauds * (not flagged) * payment.amount_paise / 100
