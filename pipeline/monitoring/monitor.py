"""What a worker tells about itself. The worker's loop writes here, and the HTTP threads read."""

import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.registry import Collector

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.messages.refusals import REASONS
from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.messages.summary import Summary
from priorflow.pipeline.monitoring.metrics import BulkHistogram, family, single, stream_metrics
from priorflow.pipeline.monitoring.stream_views import StreamViews
from priorflow.pipeline.monitoring.watchlist import MAX_SERIES, Concern, Watched, Watchlist

STUCK_AFTER_SECONDS = 60


class Status(NamedTuple):
    ready: bool
    silence: float | None  # seconds since the last beat, which needs an answer from Kafka; None before the first
    events: int
    lag: int
    dead_letters: int
    streams: int
    watched: list[Watched]


class Monitor(Collector):
    """The lock is held only to update or to copy, never while a response is built."""

    def __init__(
        self,
        registry: CollectorRegistry | None = None,
        max_series: int = MAX_SERIES,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._lock = threading.Lock()
        self._clock = clock
        self._last_beat = clock()
        self._ready = self._has_beaten = False
        self.views = StreamViews()
        self._streams = Watchlist(max_series, clock)
        self._events = self._examples = 0
        self._lags: dict[int, int] = {}
        self._dead_letters = dict.fromkeys(REASONS, 0)  # from zero, or rate() would miss the first of each
        self._latency = BulkHistogram(
            "latency_seconds",
            "Time from a record's timestamp to the delivery of its prediction.",
            (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300),
        )
        self._training = BulkHistogram(
            "training_duration_seconds", "Time taken to train a daily model.", (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
        )
        self.registry = CollectorRegistry() if registry is None else registry
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def observe(self, partition: int, reports: Sequence[StreamReport]) -> None:
        with self._lock:
            self._streams.observe(partition, reports)
        self.views.outdate(report.stream for report in reports)

    def revise(self, summaries: Sequence[Summary]) -> None:
        with self._lock:
            self._streams.revise(summaries)

    def mark_saved(self) -> None:
        """All that has been reported is in a checkpoint."""
        with self._lock:
            self._streams.mark_saved()

    def keep_only(self, partitions: Collection[int]) -> None:
        with self._lock:
            self._streams.keep_only(partitions)
            self._lags = {}

    def processed(self, predictions: int, examples: int, latencies: Floats) -> None:
        with self._lock:
            self._events += predictions
            self._examples += examples
            self._latency.observe(latencies)

    def dead_letter(self, reason: str, count: int = 1) -> None:
        with self._lock:
            self._dead_letters[reason] = self._dead_letters.get(reason, 0) + count

    def trained(self, seconds: float) -> None:
        with self._lock:
            self._training.observe(np.array([seconds]))

    def set_lag(self, lags: Mapping[int, int]) -> None:
        with self._lock:
            self._lags = dict(lags)

    def set_ready(self, ready: bool) -> None:
        self._ready = ready

    def beat(self) -> None:
        self._last_beat, self._has_beaten = self._clock(), True

    @property
    def healthy(self) -> bool:
        return self._clock() - self._last_beat < STUCK_AFTER_SECONDS

    @property
    def ready(self) -> bool:
        return self._ready and self.healthy

    def status(self) -> Status:
        with self._lock:
            silence = self._clock() - self._last_beat if self._has_beaten else None
            lag, dead_letters = sum(self._lags.values()), sum(self._dead_letters.values())
            return Status(
                self.ready, silence, self._events, lag, dead_letters, len(self._streams), self._streams.watched()
            )

    def concerns(self) -> dict[str, Concern]:
        """Of every stream, watched or not."""
        with self._lock:
            return self._streams.concerns()

    def collect(self) -> Iterator[Metric]:
        status = self.status()
        lag = family("lag_messages", "Messages waiting in the input topic.", "partition")
        dead_letters = family("dead_letters_total", "Messages that could not be used.", "reason")
        with self._lock:
            for partition, waiting in self._lags.items():
                lag.add_metric([str(partition)], waiting)
            for reason, count in self._dead_letters.items():
                dead_letters.add_metric([reason], count)
            histograms = self._latency.metric(), self._training.metric()
        yield from (lag, dead_letters, *histograms)
        yield single("ready", "1 once the worker has recovered its state, unless it is stuck.", status.ready)
        yield single("events_total", "Events that this worker has answered.", status.events)
        yield single("examples_total", "Labelled examples that this worker has taken in.", self._examples)
        yield single("streams", "Streams on this worker.", status.streams)
        yield single("hidden_streams", "Streams left out by the cap on series.", status.streams - len(status.watched))
        yield from stream_metrics(status.watched)
