"""Every metric, declared once. Their labels take few values, so the number of series is bounded."""

from collections.abc import Iterator, Sequence, Set

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, disable_created_metrics
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from pehra.compiled import Array
from pehra.labels import rule
from pehra.messages.decision import SPARED
from pehra.messages.internal import ACTIONS
from pehra.messages.vocabulary import Cause, Skip

COUNTERS = {
    # name: (label, help)
    "scores": ("action", "Payments scored."),
    "alerts": (
        "decider",
        "Reviews and blocks, by what decided them. Only those by score spend the alert budget.",
    ),
    "rule_hits": ("rule", "Payments that a rule matched, whether or not it decided, and in shadow too."),
    "late_scores": ("", "Scores made too long after their payment arrived to count as a block."),
    "blocks_spared": (
        "why",
        "Would-be blocks that became reviews: late, capped, explored, one_report or switched_off.",
    ),
    "repeats": ("stage", "Payments dropped because their id was seen before, or a warm start held them."),
    "joined_payments": ("", "Scored payments that the learner has cached."),
    "labels": ("outcome", "Labels, by what became of them."),
    "examples": (
        "outcome",
        "Verdicts that reached the trainer: learnt, unsampled, or skipped for a pause or rollback.",
    ),
    "skipped": ("why", "Sound messages that are no payment or label, such as those outside `input.where`."),
    "faulty_fields": ("field", "Optional fields and signals that could not be read, and count as missing."),
    "dead_letters": ("cause", "Messages that could not be used."),
    "transactions": ("outcome", "Kafka transactions: committed, aborted, or in doubt and so restarted."),
    "lost_input": ("topic", "Times that records left a topic before Pehra had read them."),
    "requests": ("outcome", "HTTP requests: scored, timed_out, labelled, explained, refused or unavailable."),
    "refused": (
        "what",
        "Models, commands, lists, rules and outlooks that could not be read and were not used.",
    ),
}

LABEL_VALUES: dict[str, Sequence[str]] = {
    "scores": ACTIONS,
    "blocks_spared": SPARED[1:],
    "alerts": ("score", "rule", "deny_list"),
    "repeats": ("warm_start", "score", "join"),
    "labels": (
        *rule.OUTCOMES,
        "early",
        "parked",
        "unmatched",
        "suspect",
        "released",
        "discarded",
        "overflowed",
    ),
    "skipped": tuple(Skip),
    "faulty_fields": ("device", "kind", "channel", "mcc", "outcome"),
    "examples": ("learnt", "unsampled", "skipped"),
    "dead_letters": tuple(Cause),
    "transactions": ("committed", "aborted", "restarted"),
    "requests": ("scored", "timed_out", "labelled", "explained", "refused", "unavailable"),
    "refused": ("model", "command", "lists", "rules", "outlook"),
}
"""These series start at zero, because Prometheus sees no increase in a series's first sample."""

PARTITION_GAUGES = {
    "lag_offsets": "Offsets between a stage and the end of its input.",
    "restore_offsets": "Offsets that a restore has still to go over.",
    "profiles": "Payers, payees or devices in memory.",
    "held_payments": "Payments that wait for an earlier one of the same payer or device.",
    "review_threshold": "The score above which a payment is reviewed.",
    "alert_budget": "The share of a usual day's payments that the threshold aims to flag.",
    "alerts_per_day": "The same as a count, for the whole deployment.",
    "cached_payments": "Payments whose features are kept for a label.",
    "waiting_payments": "Payments that have not had their turn to be learnt.",
    "suspect_labels": "Labels that the guard holds for the operator.",
    "reports_stopped": "1 while fraud reports have stopped, and silence is not counted as good.",
    "label_lag_seconds": "How far, in payment time, the reading of labels is behind the payments.",
    "payment_time_seconds": "The payments' own clock.",
    "reputations": "Payers, payees and devices with a fraud report.",
    "learning_paused": "1 while the operator has paused learning.",
    "drift_events": "Times that missed fraud was found to rise.",
}

TRAINER_GAUGES = {
    # name: (label, help). Only the process that trains has these.
    "rolling_error": (
        "model",
        "Share of recent payments misjudged at a score of 0.5: served, and never_flag.",
    ),
    "rolling_log_loss": ("", "Mean log loss of recent served scores."),
    "rolling_precision": ("", "Share of recent alerts that were fraud."),
    "rolling_recall": ("", "Share of recent fraud that was alerted."),
    "rolling_calibration": ("", "Mean recent score over the reported fraud rate."),
    "band_fraud_rate": ("band", "Recent fraud rate of payments whose score is up to this band."),
    "band_mean_score": ("band", "Their mean score."),
    "hour_fraud_share": ("hour", "The share of recent fraud that fell in this hour of the day."),
    "hour_score_share": ("hour", "The share that the scores predicted for it."),
    "graded": ("verdict", "Payments with a verdict so far: good or fraud."),
    "rule_graded": ("rule", "A rule's hits that have a verdict, with a half-life of a week."),
    "rule_precision": ("rule", "The share of those that were fraud."),
    "fraud_rupees": ("outcome", "Reported fraud so far: caught by an alert, or missed."),
    "regret": (
        "span",
        "Served log loss less that of the best fixed weights: recent, and total for this trainer.",
    ),
}

PROCESS_GAUGES = {
    "ready": ("service", "1 while the service works and has restored its partitions, as /readyz says."),
    "build_info": ("version", "Always 1. Its label is the release that the process runs."),
    "model_version": ("", "The model being served."),
    "model_age_seconds": ("", "Time since that model was published."),
    "model_warm": ("", "1 once that model has learnt enough to flag."),
    "blocking_on": ("", "1 while the scorer may answer block."),
    "disk_free_bytes": ("", "Free space on the disk cache's volume."),
    "disk_cache_bytes": ("", "Size of the disk cache."),
    "label_wait_seconds": ("", "The setting labels.wait, to compare with the report delay."),
    "feature_shift": ("feature", "How far the last day's values lie from the last fortnight's (PSI)."),
}

HISTOGRAMS = {
    "latency_seconds": (
        "From a payment's arrival in Kafka to the commit of its score.",
        (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 5, 60),
    ),
    "request_seconds": (
        "From an HTTP request for a score to its answer.",
        (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 5),
    ),
    "report_delay_seconds": (
        "From a payment to its fraud report, in payment time.",
        tuple(3600 * hours for hours in (0.25, 1, 3, 6, 12, 18, 24, 48, 96, 168, 336, 720, 1080)),
    ),
}


class BulkHistogram(Collector):
    """Takes a whole batch at once. The client's own costs a microsecond for each value."""

    def __init__(self, name: str, about: str, bounds: Sequence[float]) -> None:
        self._name, self._about, self._bounds = name, about, np.array(bounds, float)
        self._counts, self._sum = np.zeros(len(bounds) + 1, np.int64), 0.0

    def observe(self, values: Array) -> None:
        self._counts += np.bincount(self._bounds.searchsorted(values), minlength=len(self._counts))
        self._sum += float(values.sum())

    def collect(self) -> Iterator[HistogramMetricFamily]:
        bounds = [*map(str, self._bounds.tolist()), "+Inf"]
        buckets = list(zip(bounds, self._counts.cumsum().tolist(), strict=True))
        yield HistogramMetricFamily(self._name, self._about, buckets, self._sum)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._counters = {
            name: Counter(f"pehra_{name}", about, [label] if label else [], registry=registry)
            for name, (label, about) in COUNTERS.items()
        }
        for name, values in LABEL_VALUES.items():
            for value in values:
                self.add(name, value, 0)
        self._kept: dict[str, Set[str]] = {}
        self._about = TRAINER_GAUGES | PROCESS_GAUGES
        self._gauges: dict[str, Gauge] = {}
        self.partition_gauges = {
            name: Gauge(f"pehra_{name}", about, ["stage", "partition"], registry=registry)
            for name, about in PARTITION_GAUGES.items()
        }
        self.histograms = {name: BulkHistogram(f"pehra_{name}", *rest) for name, rest in HISTOGRAMS.items()}
        for histogram in self.histograms.values():
            registry.register(histogram)

    def add(self, name: str, label: str = "", count: float = 1) -> None:
        counter = self._counters[name]
        (counter.labels(label) if label else counter).inc(count)

    def keep(self, name: str, labels: Set[str]) -> None:
        """Give a counter just these series, for labels that come and go with an edit."""
        counter = self._counters[name]
        for label in self._kept.get(name, frozenset()) - labels:
            counter.remove(label)
        for label in labels:
            counter.labels(label)
        self._kept[name] = labels

    def set(self, name: str, value: float, label: str = "") -> None:
        """A gauge appears when it is first set, so that a process which has no such figure shows none."""
        if name not in self._gauges:
            label_name, about = self._about[name]
            self._gauges[name] = Gauge(
                f"pehra_{name}", about, [label_name] if label_name else [], registry=self.registry
            )
        (self._gauges[name].labels(label) if label else self._gauges[name]).set(value)

    def clear(self, name: str) -> None:
        if gauge := self._gauges.pop(name, None):
            self.registry.unregister(gauge)

    def value(self, name: str, **labels: str) -> float | None:
        """One series, by its name after `pehra_`."""
        return self.registry.get_sample_value(f"pehra_{name}", labels)
