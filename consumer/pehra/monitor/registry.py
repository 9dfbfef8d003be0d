"""One process's values of the metrics that the catalogue declares."""

from collections.abc import Iterator, Sequence, Set

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, disable_created_metrics
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from pehra.compiled import Array
from pehra.monitor.catalogue import (
    COUNTERS,
    HISTOGRAMS,
    LABEL_VALUES,
    PARTITION_GAUGES,
    PROCESS_GAUGES,
    TRAINER_GAUGES,
)


class BulkHistogram(Collector):
    """Observes a whole array at once. prometheus_client's histogram costs a microsecond for each value."""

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


class MetricRegistry:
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
        """Keep only these series of a counter, so that a rule that was deleted leaves none behind."""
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
