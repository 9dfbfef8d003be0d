"""What a replay knows besides its model, and how that is dealt out to a new deployment's partitions."""

from collections.abc import Iterator, Sequence

import zstandard
from msgspec import structs

from pehra.decisions.outlook import part_of
from pehra.features.tracker import Page
from pehra.messages import wire
from pehra.messages.internal import CarriedOver, LearnerProgress
from pehra.model.file import WarmStartState
from pehra.settings import Settings
from pehra.stages.dealing import deal_scored
from pehra.stages.fold import Send, Stream
from pehra.stages.hops import SAVED_IN, hops
from pehra.stages.join import Join
from pehra.stages.memory import Memory, Replayed, dealt_pages
from pehra.stages.score import Score, Thresholds


def capture(memories: Sequence[Memory], scorer: Score, until_ms: int) -> WarmStartState:
    """All but the cached payments, which `cached_blocks` gives."""
    pages = [send.message for send in dealt_pages(memories, 1) if isinstance(send.message, Page)]
    profiles = [page.rows for page in pages if page.table == "payer"]
    others = [page for page in pages if page.table != "payer"]
    return WarmStartState(profiles, scorer.policy.budget.history, [], until_ms, others, crowd=scorer.crowd)


def cached_blocks(joiner: Join) -> Iterator[bytes]:
    return (zstandard.compress(wire.encode(_unversioned(block)), 1) for block in joiner.carried_over())


def deal(state: WarmStartState, settings: Settings, now_ms: int) -> Iterator[Send]:
    """The messages that each partition's stages would have left, had they seen this history."""
    partitions = settings.kafka.partitions
    replayed = Replayed(state.digest, state.until_ms, now_ms)
    thresholds = Thresholds(part_of(state.budget, partitions), state.crowd.part(partitions))
    for partition in range(partitions):
        yield from (Send(SAVED_IN[by], replayed, partition, "replayed") for by in hops(settings))
        yield Send(Stream.PROFILES, thresholds, partition, "thresholds")
    yield from dealt_pages((_memory(state, settings, by) for by in hops(settings)), partitions)
    yield from deal_scored(state.carried_over(), partitions)
    # Replayed payments never reach the learner, so a backlog of them must not wait for it.
    yield Send(Stream.MODEL, LearnerProgress(state.until_ms), key="progress")


def _memory(state: WarmStartState, settings: Settings, by: str) -> Memory:
    memory = Memory(settings, by)
    for page in (*(Page(number, rows) for number, rows in enumerate(state.profiles)), *state.pages):
        memory.load(page)
    return memory


def _unversioned(block: CarriedOver) -> CarriedOver:
    """A replay's version numbers mean nothing to the deployment, whose own all come later."""
    rows = block.rows.copy()
    rows["model"] = 0
    return structs.replace(block, rows=rows)
