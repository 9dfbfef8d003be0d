"""The closed loop on Kafka: payments go out, scores come back, and the ring reacts to each block."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from socket import socket
from threading import Event
from typing import Any

import numpy as np

from pehra.api.server import serve
from pehra.cli.demo.story import Story
from pehra.cli.trial_topics import refuse_unless_trial
from pehra.compiled import Array
from pehra.errors import PehraError
from pehra.kafka.clients import client_config
from pehra.kafka.cluster import Cluster
from pehra.kafka.contract import Pace
from pehra.kafka.runner import Runner
from pehra.messages.avro_scores import as_json
from pehra.messages.hashing import hash_ids
from pehra.messages.internal import Examples, Scored
from pehra.monitor.http import serving
from pehra.monitor.monitor import Monitor
from pehra.replay.precompile import precompile
from pehra.service.learning import Learning
from pehra.service.scoring import Scoring
from pehra.settings import Settings
from pehra.stages.fold import Outcome, Stream
from pehra.units import HOUR_MS
from pehra_sim import Simulation, SimulatorError, load_scenario
from pehra_sim.kafka.scores import ScoreReader
from pehra_sim.kafka.sender import Sender
from pehra_sim.kafka.topics import Topics

_DAYS, _PAYERS, _STAYS_DAYS = 21, 5000, 7
_TICK_MS, _LONGEST_TICK_MS = 3 * HOUR_MS, 12 * HOUR_MS
_PATIENCE_S = 60.0
_METRICS_PORT = 9466


class _DemoMonitor(Monitor):
    """Also keeps the features as scored, and knows whether the learner has caught up."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, regret_cpu_share=0.2)
        self.scored: list[Scored] = []
        self._payments = self._untrained = 0

    def committed(self, stage: str, messages: Sequence[Any], outcome: Outcome, now_ms: int) -> None:
        super().committed(stage, messages, outcome, now_ms)
        if blocks := [send.message for send in outcome.sends if isinstance(send.message, Scored)]:
            self._payments += sum(len(block.rows) for block in blocks)
            self.scored += blocks
        if stage in ("join", "train"):
            sent = sum(send.stream == Stream.EXAMPLES for send in outcome.sends)
            trained = sum(isinstance(message, Examples) for message in messages)
            self._untrained = max(self._untrained + sent - trained, 0)

    def has_scored(self, ids: Array) -> bool:
        """Compares ids and not counts, because payments also come through the API."""
        return sum(np.isin(block.rows["id"][:, 0], ids).sum() for block in self.scored) == len(ids)

    def has_learnt(self) -> bool:
        return (self.metrics.value("joined_payments_total") or 0) >= self._payments and not self._untrained


@dataclass
class Loop:
    story: Story
    metrics_url: str
    _monitor: _DemoMonitor
    _scoring: Scoring
    _sender: Sender
    _reader: ScoreReader
    _runners: list[Future[None]]

    def play(self, seconds: float) -> Iterator[None]:
        """Yields after each tick. A machine that falls behind takes longer ticks, and stops on time."""
        simulation, began_s = self.story.simulation, time.monotonic()
        while not simulation.done and (spent := (time.monotonic() - began_s) / seconds) < 1:
            behind_ms = int(simulation.start_ms + spent * (simulation.end_ms - simulation.start_ms))
            behind_ms -= simulation.now_ms
            if behind_ms < -_LONGEST_TICK_MS:
                time.sleep(0.02)
                continue
            self._tick(min(max(behind_ms + _LONGEST_TICK_MS, _TICK_MS), _LONGEST_TICK_MS))
            yield

    def _tick(self, step_ms: int) -> None:
        """Waits for every stage, because the embedded cluster drops all but its last few megabytes."""
        simulation, monitor = self.story.simulation, self._monitor
        tick = simulation.advance(min(step_ms, simulation.end_ms - simulation.now_ms))
        self._sender.send(tick)
        unread, ids = len(tick.payments), hash_ids(tick.payments["id"].to_list())[:, 0]

        def done() -> bool:
            nonlocal unread
            unread -= len(self._reader.read())
            return unread <= 0 and monitor.has_scored(ids) and monitor.has_learnt()

        _await(done, self._runners)
        scored, monitor.scored = monitor.scored, []
        regret = monitor.metrics.value("regret", span="total")
        self.story.add(tick, scored, self._scoring.serving_state.committee, regret)


@contextmanager
def closed_loop(settings: Settings, seed: int, listener: socket, embedded: bool) -> Iterator[Loop]:
    ring = load_scenario("ring")
    patient = ring.attacks[0].model_copy(update={"stays_days": _STAYS_DAYS})
    scenario = ring.changed(days=_DAYS, payers=_PAYERS, attacks=[patient], move_days=())
    cluster, monitor, stop = Cluster(settings, embedded), _DemoMonitor(settings), Event()
    topics = Topics(*(cluster.name(Stream(role)) for role in Topics._fields))
    try:
        if not embedded:
            refuse_unless_trial(cluster)
        cluster.prepare()
        with ExitStack() as stack:
            sender = Sender(client_config(settings), topics)
            simulation = Simulation(sender.resumed(scenario), seed)
            reader = stack.enter_context(
                closing(ScoreReader(client_config(settings), topics.scores, simulation, as_json))
            )
            url = stack.enter_context(serving(monitor, settings.metrics, _METRICS_PORT))
            precompile(settings, learning=True)
            scoring, learning = Scoring(cluster, monitor), Learning(cluster, monitor)
            learning.usual_pace = Pace(turn_ms=10, marks_ms=50, chores_ms=200)
            threads = stack.enter_context(ThreadPoolExecutor())
            stack.callback(stop.set)
            runners = [threads.submit(Runner(service, stop).run) for service in (scoring, learning)]
            runners.append(threads.submit(serve, cluster, monitor, listener, stop))
            _await(lambda: sum(ready for _, ready in list(monitor.beats.values())) == len(runners), runners)
            yield Loop(Story(simulation, settings), url, monitor, scoring, sender, reader, runners)
    except SimulatorError as error:
        raise PehraError(str(error)) from None


def _await(done: Callable[[], bool], runners: list[Future[None]]) -> None:
    deadline_s = time.monotonic() + _PATIENCE_S
    while not done():
        for runner in filter(Future.done, runners):
            runner.result()
        if time.monotonic() > deadline_s:
            raise PehraError(
                f"The demo made no progress in {_PATIENCE_S:g} s. Check the brokers, if you gave any."
            )
        time.sleep(0.002)
