"""Drift is a rise in the share of reported fraud that the model missed.

Errors on good payments are not watched, because they swing with the time of day.
"""

import numpy as np

from pehra.compiled import Array, kernel
from pehra.messages.events import FRAUD
from pehra.messages.internal import ALLOW
from pehra.model.adwin import ADWIN
from pehra.model.committee import BLIND, FAST, PATIENT


def find_drifts(detector: ADWIN, examples: Array) -> list[int]:
    """Show the detector the reports among these examples. Returns the places at which it raises an alarm."""
    reports, missed = (column.tolist() for column in _misses(examples))
    return [place for place, miss in zip(reports, missed, strict=True) if detector.update(miss)]


@kernel
def _misses(examples: Array) -> tuple[Array, Array]:
    """The places of the reports on payments scored after the warm-up, and whether each fraud was missed.

    One that the blind member scored highest counts as missed, since the other members have yet to learn it.
    """
    reports, missed, count = np.empty(len(examples), np.int64), np.empty(len(examples), np.bool_), 0
    for i, example in enumerate(examples):
        payment = example.payment
        if example.updates_reputation and example.now == FRAUD and payment.warm:
            blind_led = payment.opinions[BLIND] > max(payment.opinions[FAST], payment.opinions[PATIENT])
            reports[count], missed[count], count = i, payment.action == ALLOW or blind_led, count + 1
    return reports[:count], missed[:count]
