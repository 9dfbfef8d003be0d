"""JOIN passes each payment on in order: once it is labelled, or old enough for its silence to count.

Silence counts after `labels.wait`. If reports are slower than that, the patient member gets a second turn,
when most of them would have come. Otherwise one example serves all the members.
"""

from collections.abc import Iterator

from pehra.compiled import Array
from pehra.labels import examples
from pehra.settings.labels import Labels
from pehra.storage.cache import Cache
from pehra.storage.join_state import JoinCheckpoint
from pehra.storage.pages import PAGE_ROWS, Cached

_TURNS_A_MARK = 50_000
"""Bounds the output of one transaction while learning catches up."""


def take_turns(
    cache: Cache, state: JoinCheckpoint, rules: Labels, heard_ms: int
) -> Iterator[tuple[Array, Array]]:
    """Examples with their payments' codes, given that every report until `heard_ms` has been read."""
    now_ms, first_turn = state.time.now_ms, cache.stop - state.waiting
    patient_ms = heard_ms - min(max(state.delays.most_within_ms, rules.wait_ms), rules.window_ms)
    for page in _due(cache, first_turn - state.between_turns, first_turn, patient_ms, now_ms):
        state.between_turns -= len(page.payments)
        yield examples.of_second_turns(page.payments, page.known, rules.sample), page.codes
    for page in _due(cache, first_turn, cache.stop, heard_ms - rules.wait_ms, now_ms):
        both = 0 if state.between_turns else examples.count_due(page.payments, page.known, patient_ms, now_ms)
        state.waiting -= len(page.payments)
        state.between_turns += len(page.payments) - both
        yield examples.of_turns(page.payments, page.known, both, rules.sample), page.codes


def _due(cache: Cache, start: int, stop: int, silent_before_ms: int, now_ms: int) -> Iterator[Cached]:
    """The payments from `start` up to the first that must still wait, a page at a time."""
    stop = min(stop, start + _TURNS_A_MARK)
    while start < stop:
        page = cache.read(start, min(start - start % PAGE_ROWS + PAGE_ROWS, stop))
        count = examples.count_due(page.payments, page.known, silent_before_ms, now_ms)
        if count:
            yield page.part(0, count)
        start = start + count if count == len(page.payments) else stop
