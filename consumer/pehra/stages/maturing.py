"""A payment *matures* when JOIN passes it on to the weights: once it is labelled, or its silence counts.

Payments mature in the order of the cache, and silence counts after `labels.wait`. If reports are slower than
that, a payment is only *half mature* then, and gives the patient member a second example when most reports
would have come. Otherwise one example serves all the members.
"""

from collections.abc import Iterator

from pehra.labels import examples
from pehra.labels.examples import Changes
from pehra.settings.labels import LabelSettings
from pehra.storage.cache import Cache
from pehra.storage.join_state import JoinCheckpoint
from pehra.storage.pages import Cached

_MOST_AT_A_MARK = 50_000
"""Bounds the output of one transaction while learning catches up."""


def mature(cache: Cache, state: JoinCheckpoint, settings: LabelSettings, until_ms: int) -> Iterator[Changes]:
    """The examples that are due, given that every report until `until_ms` has been read."""
    now_ms, first_immature = state.time.now_ms, cache.stop - state.immature
    patient_ms = until_ms - min(max(state.delays.most_within_ms, settings.wait_ms), settings.window_ms)
    for due in _due(cache, first_immature - state.half_mature, first_immature, patient_ms, now_ms):
        state.half_mature -= len(due.payments)
        yield examples.of_matured(*due, settings.sample, first=False, patient=len(due.payments))
    for due in _due(cache, first_immature, cache.stop, until_ms - settings.wait_ms, now_ms):
        fully = 0 if state.half_mature else examples.count_due(due.payments, due.known, patient_ms, now_ms)
        state.immature -= len(due.payments)
        state.half_mature += len(due.payments) - fully
        yield examples.of_matured(*due, settings.sample, first=True, patient=fully)


def _due(cache: Cache, start: int, stop: int, silent_before_ms: int, now_ms: int) -> Iterator[Cached]:
    """The payments from `start` up to the first that must still wait."""
    for part in cache.scan(start, min(stop, start + _MOST_AT_A_MARK)):
        if count := examples.count_due(part.payments, part.known, silent_before_ms, now_ms):
            yield part.part(0, count)
        if count < len(part.payments):
            return
