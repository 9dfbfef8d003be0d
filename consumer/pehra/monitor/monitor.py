"""Turns what the stages did into metrics and log lines. Work is counted only once it is committed."""

import logging
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pehra.decisions.rule_grades import RuleGrades
from pehra.kafka.topics import plan
from pehra.messages.events import FRAUD
from pehra.messages.internal import Examples, Scored
from pehra.messages.outgoing import Scores
from pehra.model.basis import Basis
from pehra.model.grades import Grades
from pehra.monitor.catalogue import TRAINER_GAUGES
from pehra.monitor.quality import figures, rule_figures
from pehra.monitor.registry import MetricRegistry
from pehra.monitor.regret import CPU_SHARE, LiveRegret
from pehra.monitor.shift import FeatureShift
from pehra.settings import Settings
from pehra.stages.fold import Outcome
from pehra.stages.serving_state import ServingState

_REPEAT_AFTER_S = 10.0
_EDITED = ("lists", "rules")
"""Each edit of these files gets its answer in the log, however soon it follows another."""
_ALARMS = {
    "reports_stopped": "Fraud reports have stopped. Silence is not counted as good until they return.",
    "suspect_labels": "The label feed looks broken, so its labels are held. See `pehra labels --help`.",
    "learning_paused": "Learning is paused. `pehra model resume` starts it again.",
}

Beat = tuple[float, bool]
"""When a service last finished a turn, and whether it was ready then."""

log = logging.getLogger(__name__)


class Monitor:
    def __init__(self, settings: Settings, regret_cpu_share: float = CPU_SHARE) -> None:
        self.metrics = MetricRegistry()
        self.beats: dict[str, Beat] = {}
        self._settings = settings
        self._warned_s: dict[str, float] = {}
        self._raised: set[tuple[str, int]] = set()
        self._dead_letters = 0
        self._graded_rules: tuple[str, ...] = ()
        self._basis, self._regret_cpu_share = Basis(settings.signals, settings.aggregates), regret_cpu_share
        self._regret: LiveRegret | None = None
        self._shift = FeatureShift(self._basis)
        self.metrics.set("build_info", 1, version("pehra"))
        for topic in plan(settings).values():
            self.metrics.add("lost_input", topic.name, 0)

    def committed(self, stage: str, messages: Sequence[Any], outcome: Outcome, now_ms: int) -> None:
        for (name, label), count in outcome.counts.items():
            self.metrics.add(name, label, count)
        for rejection in outcome.rejections:
            self._dead_letters += 1
            self.metrics.add("dead_letters", rejection.cause)
        if outcome.rejections:
            reason = outcome.rejections[-1].reason
            self._warn("dead_letters", f"Dead letters so far: {self._dead_letters:,}. The latest: {reason}")
        for send in outcome.sends:
            if isinstance(send.message, Scores):
                self._scored(send.message, now_ms)
            elif isinstance(send.message, Scored):
                self._shift.add(send.message)
        for message in messages:
            if isinstance(message, Scored):
                self.metrics.add("joined_payments", count=len(message.rows))
            elif isinstance(message, Examples):
                self._trained(message)

    def _scored(self, scores: Scores, now_ms: int) -> None:
        self.metrics.histograms["latency_seconds"].observe((now_ms - scores.arrived_ms).clip(0) / 1000)
        self.metrics.add("late_scores", count=int(scores.rows["late"].sum()))

    def _trained(self, examples: Examples) -> None:
        rows = examples.rows
        reports = rows.compress(rows["updates_reputation"] & (rows["now"] == FRAUD))
        delays_s = (reports["label_ms"] - reports["payment"]["time_ms"]).clip(0) / 1000
        self.metrics.histograms["report_delay_seconds"].observe(delays_s)
        self._regret = self._regret or LiveRegret(self._basis, self._regret_cpu_share)
        self._regret.add(examples)

    def graded(self, grades: Grades, rule_grades: RuleGrades) -> None:
        if self._graded_rules != rule_grades.names:
            self._graded_rules = rule_grades.names
            for name in ("rule_graded", "rule_precision"):
                self.metrics.clear(name)
        self.metrics.set("label_wait_seconds", self._settings.labels.wait_ms / 1000)
        for name, label, value in (*figures(grades), *rule_figures(rule_grades)):
            self.metrics.set(name, value, label)
        for span, losses in self._regret.latest.items() if self._regret else ():
            self.metrics.set("regret", losses.regret, span)

    def serving(self, serving_state: ServingState, blocking_enabled: bool) -> None:
        self.metrics.set("model_version", serving_state.version)
        self.metrics.set("model_warm", serving_state.warm)
        self.metrics.set("blocking_on", blocking_enabled and serving_state.blocking)
        self.metrics.keep("rule_hits", frozenset(serving_state.rules.set.names))
        if serving_state.version:
            self.metrics.set("model_age_seconds", time.time() - serving_state.published_ms / 1000)
        if not (shifts := self._shift.figures()):
            self.metrics.clear("feature_shift")
        for feature, shift in shifts.items():
            self.metrics.set("feature_shift", shift, feature)

    def status(self, stage: str, partition: int, status: Mapping[str, float]) -> None:
        for name, value in status.items():
            self.metrics.partition_gauges[name].labels(stage, partition).set(value)
            if name in _ALARMS and value and (name, partition) not in self._raised:
                self._warn(name, _ALARMS[name])
            (self._raised.add if value else self._raised.discard)((name, partition))

    def released(self, stage: str, partition: int) -> None:
        """Drop a partition's figures. Its new owner shows them now, and a sum over both would be double."""
        for gauge in self.metrics.partition_gauges.values():
            with suppress(KeyError):
                gauge.remove(stage, partition)
        if stage == "train":
            for name in TRAINER_GAUGES:
                self.metrics.clear(name)
            if self._regret:
                self._regret.stop()
            self._regret = None

    def beat(self, service: str, ready: bool) -> None:
        # The gauge comes first: once there is a beat the HTTP thread sets it too, and only one may create it.
        self.metrics.set("ready", ready, service)
        self.beats[service] = time.monotonic(), ready

    def disk(self, folder: Path, free_bytes: int) -> None:
        self.metrics.set("disk_free_bytes", free_bytes)
        with suppress(FileNotFoundError):  # a segment may expire during the count
            caches = [entry.path for entry in os.scandir(folder) if entry.is_dir()]
            sizes = (file.stat().st_size for cache in caches for file in os.scandir(cache))
            self.metrics.set("disk_cache_bytes", sum(sizes))

    def transaction(self, outcome: str) -> None:
        self.metrics.add("transactions", outcome)

    def lost(self, topic: str, partition: int, wanted: int, first: int) -> None:
        self.metrics.add("lost_input", topic)
        log.error(
            "Records are lost: %s partition %d no longer has offset %d. Going on from %d. "
            "Raise the topic's retention above the longest time that Pehra may be down.",
            *(topic, partition, wanted, first),
        )

    def replaced(self, topic: str, partition: int) -> None:
        self.metrics.add("lost_input", topic)
        log.error(
            "%s partition %d was made anew or cut short, so Pehra reads it from its start. "
            "Any records that it held unread are lost.",
            *(topic, partition),
        )

    def refused(self, what: str, why: str) -> None:
        self.metrics.add("refused", what)
        if what in _EDITED:
            log.warning("%s", why)
        else:
            self._warn(what, why)

    def _warn(self, about: str, text: str) -> None:
        """Log it, unless a warning about the same thing has just been logged."""
        if time.monotonic() - self._warned_s.get(about, -_REPEAT_AFTER_S) >= _REPEAT_AFTER_S:
            self._warned_s[about] = time.monotonic()
            log.warning("%s", text)
