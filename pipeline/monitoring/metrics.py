"""The Prometheus metrics: their names, their meaning, and where each value comes from."""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

import numpy as np
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.monitoring.watchlist import distance

PREFIX = "priorflow_"


def model_age(report: StreamReport) -> float | None:
    """Seconds of event time, so that a replay of old data does not look stale."""
    if report.trained_at is None or report.time is None:
        return None
    return max(report.time - report.trained_at, 0.0)


_BY_CLASS = {
    "prior": ("prior", "Estimated share of the class in the stream."),
    "prior_low": ("low", "Lower end of the prior's 90% credible interval."),
    "prior_high": ("high", "Upper end of the prior's 90% credible interval."),
    "training_prior": ("training_prior", "Share of the class that the model was calibrated under."),
}
_BY_STREAM: dict[str, tuple[Callable[[StreamReport], float | None], str]] = {
    "prior_distance": (distance, "Total variation distance between the estimated and the training prior."),
    "trust": (attrgetter("trust"), "How well a change of priors explains the stream, from 0 to 1."),
    "daily_f1": (attrgetter("daily_f1"), "F1 on the labels of the latest finished day, before learning from them."),
    "labels_today": (attrgetter("labels_today"), "Labelled examples in the stream's current UTC day."),
    "model_age_seconds": (model_age, "Event time since the daily model was trained."),
    "change_points_total": (attrgetter("change_points"), "Jumps detected in the prior."),
    "stream_events_total": (attrgetter("events"), "Events of the stream."),
    "changed_predictions_total": (attrgetter("changed"), "Predictions whose label the adjustment changed."),
    "scored_labels_total": (attrgetter("labels"), "Labels that predictions were checked against."),
    "adjusted_correct_total": (attrgetter("adjusted_correct"), "Labels that the adjusted prediction matched."),
    "unadjusted_correct_total": (attrgetter("unadjusted_correct"), "Labels that the unadjusted prediction matched."),
    "trainings_total": (attrgetter("trainings"), "Daily models trained."),
}


def family(name: str, meaning: str, *labels: str) -> CounterMetricFamily | GaugeMetricFamily:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return kind(PREFIX + name, meaning, labels=labels)


def single(name: str, meaning: str, value: float) -> Metric:
    metric = family(name, meaning)
    metric.add_metric([], value)
    return metric


def stream_metrics(reports: Sequence[StreamReport]) -> Iterator[Metric]:
    for name, (field, meaning) in _BY_CLASS.items():
        metric = family(name, meaning, "stream", "class")
        for report in reports:
            for class_name, share in getattr(report, field).items():
                metric.add_metric([report.stream, class_name], share)
        yield metric
    for name, (read, meaning) in _BY_STREAM.items():
        metric = family(name, meaning, "stream")
        for report in reports:
            if (value := read(report)) is not None:
                metric.add_metric([report.stream], value)
        yield metric


class BulkHistogram:
    """A histogram that takes a whole batch at once, where prometheus_client's costs a call per value."""

    def __init__(self, name: str, meaning: str, bounds: Sequence[float]) -> None:
        self._name, self._meaning = PREFIX + name, meaning
        self._bounds = np.array([*bounds, np.inf])
        self._counts = np.zeros(len(self._bounds), np.int64)
        self._sum = 0.0

    def observe(self, values: Floats) -> None:
        values = np.maximum(values[np.isfinite(values)], 0.0)  # a producer's clock may be ahead of ours
        self._counts += np.bincount(self._bounds.searchsorted(values), minlength=len(self._bounds))
        self._sum += float(values.sum())

    def metric(self) -> Metric:
        buckets = list(zip(map(floatToGoString, self._bounds), self._counts.cumsum().tolist(), strict=True))
        return HistogramMetricFamily(self._name, self._meaning, buckets=buckets, sum_value=self._sum)
