"""The Prometheus metrics: their names, their meaning, and where each value comes from."""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.messages.summary import Summary
from priorflow.pipeline.monitoring.watchlist import Concern, Watched, concern, distance

PREFIX = "priorflow_"


def model_age(report: StreamReport) -> float | None:
    """Seconds of event time, so that a replay of old data does not look stale."""
    if report.trained_at is None or report.time is None:
        return None
    return max(report.time - report.trained_at, 0.0)


def _shares(field: str) -> Callable[[Summary], dict[str, float]]:
    return lambda summary: {name: getattr(share, field) for name, share in summary.shares.items()}


# By the part of a Watched that they are read from. A reader is a function, or the path of an attribute.
type _Readers = dict[str, dict[str, tuple[str | Callable[[Any], Any], str]]]

_BY_CLASS: _Readers = {
    "report": {
        "prior": ("prior", "Share of the class among the last few hundred events."),
        "prior_low": ("low", "Lower end of that share's 90% interval."),
        "prior_high": ("high", "Upper end of that share's 90% interval."),
        "training_prior": ("training_prior", "Share of the class that the model was calibrated under."),
    },
    "report.summary": {
        "share": (_shares("estimate"), "True share of the class in the latest period."),
        "share_low": (_shares("low"), "Lower end of that share's 90% interval."),
        "share_high": (_shares("high"), "Upper end of that share's 90% interval."),
    },
    "labelled": {
        "precision": ("precision", "Precision of the class in the newest labelled period."),
        "recall": ("recall", "Recall of the class in the newest labelled period."),
    },
}
_BY_STREAM: _Readers = {
    "report": {
        "prior_distance": (distance, "Total variation distance between the mix now and in training."),
        "trust": ("trust", "How far the tracker relies on a change of priors to explain the stream, from 0 to 1."),
        "daily_f1": ("daily_f1", "F1 on the labels of the latest finished day, before learning from them."),
        "labels_today": ("labels_today", "Labelled examples in the stream's current UTC day."),
        "model_age_seconds": (model_age, "Event time since the daily model was trained."),
        "scores_changed": (
            lambda report: concern(report) == Concern.SCORES_CHANGED,
            "1 if the scores have changed, and only labels could tell whether quality has.",
        ),
    },
    "report.summary": {
        "period_start_seconds": ("start", "Event time at which the latest period began."),
        "accuracy": ("accuracy.estimate", "Accuracy of the predictions served in the latest period."),
        "accuracy_low": ("accuracy.low", "Lower end of the accuracy's 90% interval."),
        "accuracy_high": ("accuracy.high", "Upper end of the accuracy's 90% interval."),
        "unadjusted_accuracy": ("unadjusted_accuracy", "Accuracy of the classifier alone in the latest period."),
        "retrain": ("retrain", "1 if labels show that accuracy has fallen."),
    },
    "labelled": {
        "labelled_period_start_seconds": ("start", "Event time at which the newest labelled period began."),
        "gain": ("gain.estimate", "Accuracy gained by adjusting, in the newest labelled period."),
        "gain_low": ("gain.low", "Lower end of the gain's 90% interval."),
        "gain_high": ("gain.high", "Upper end of the gain's 90% interval."),
    },
    "saved": {
        "change_points_total": ("change_points", "Jumps detected in the prior."),
        "stream_events_total": ("events", "Events of the stream."),
        "changed_predictions_total": ("changed", "Predictions whose label the adjustment changed."),
        "scored_labels_total": ("labels", "Labels that predictions were checked against."),
        "trainings_total": ("trainings", "Daily models trained."),
    },
}


def family(name: str, meaning: str, *labels: str) -> CounterMetricFamily | GaugeMetricFamily:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return kind(PREFIX + name, meaning, labels=labels)


def single(name: str, meaning: str, value: float) -> Metric:
    metric = family(name, meaning)
    metric.add_metric([], value)
    return metric


def stream_metrics(streams: Sequence[Watched]) -> Iterator[Metric]:
    for name, meaning, values in _read(_BY_CLASS, streams):
        metric = family(name, meaning, "stream", "class")
        for stream, by_class in values.items():
            for class_name, value in by_class.items():
                if value is not None:
                    metric.add_metric([stream, class_name], value)
        yield metric
    for name, meaning, values in _read(_BY_STREAM, streams):
        metric = family(name, meaning, "stream")
        for stream, value in values.items():
            metric.add_metric([stream], value)
        yield metric


def _read(readers: _Readers, streams: Sequence[Watched]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield each metric's name, meaning and values by stream. What is not known has no series."""
    for part, metrics in readers.items():
        sources = list(filter(None, map(attrgetter(part), streams)))
        for name, (reader, meaning) in metrics.items():
            read = attrgetter(reader) if isinstance(reader, str) else reader
            yield name, meaning, {source.stream: value for source in sources if (value := read(source)) is not None}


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
