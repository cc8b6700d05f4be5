"""A stream's summaries as the live page's charts, and as its table of days."""

import math
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from priorflow.pipeline.learning.clock import day_of
from priorflow.pipeline.messages.summary import Interval, Summary
from priorflow.pipeline.monitoring import wording
from priorflow.pipeline.monitoring.charts import (
    GREY,
    MAX_CLASSES_TOGETHER,
    SHARES_NOTE,
    Axis,
    mix_chart,
    share_charts,
)
from priorflow.pipeline.monitoring.page import Chart, Line, Section, Table
from priorflow.pipeline.monitoring.stream_views import StreamView

FEWEST_FOR_A_COURSE = 3  # periods
MAX_DAYS = 31
ALIKE_PERIODS = 4  # labelled periods in a row whose errors are taken to be the same, as they share a forecast
_ABSENT = Interval(0.0, 0.0, 0.0)


def pooled(weighted: Sequence[tuple[int, Interval]]) -> Interval:
    """The mean over events. Periods' errors may all lean one way, so the interval is not narrowed."""
    rows = [(figure.estimate, figure.low, figure.high) for _, figure in weighted]
    return Interval(*np.average(rows, axis=0, weights=[events for events, _ in weighted]).tolist())


def pooled_gain(periods: Sequence[Summary]) -> Interval | None:
    known = [(period.events, period.gain) for period in periods if period.gain]
    if not known:
        return None
    mean, narrowing = pooled(known), math.sqrt(max(len(known) / ALIKE_PERIODS, 1))
    low, high = (mean.estimate + (end - mean.estimate) / narrowing for end in (mean.low, mean.high))
    return Interval(mean.estimate, low, high)


def labels_of(view: StreamView, periods: Sequence[Summary]) -> int:
    """With the examples of those days that only taught."""
    days = {day_of(period.start) for period in periods}
    return max(sum(period.labels for period in periods), sum(view.labels_by_day.get(day, 0) for day in days))


def sections(view: StreamView, classes: Sequence[str], drawn: Sequence[str]) -> list[Section]:
    report, periods = view.report, [period for period in view.periods if period.start is not None]
    wants_bars = len(classes) > MAX_CLASSES_TOGETHER or len(periods) < FEWEST_FOR_A_COURSE
    now = Section(charts=[mix_chart(report)] if wants_bars else [])
    if not periods:
        return [now]
    axis = Axis([period.start or 0.0 for period in periods], "start of the period, in event time (UTC)", True)
    series = dict.fromkeys(classes, np.empty(0))
    series |= {name: np.array(_columns([period.shares.get(name, _ABSENT) for period in periods])) for name in drawn}
    note = f"One point for each --summary-period. {SHARES_NOTE}"
    if len(drawn) < len(classes):
        note = f"{len(drawn)} of {len(classes):,} classes are drawn. {note}"
    shares = Section("Class shares", note, charts=share_charts(series, report.training_prior, axis, drawn))
    quality = Section("Quality", charts=[_accuracy_chart(periods, axis), _gain_chart(periods, axis)])
    return [now, shares, quality, Section(tables=[_days(view, periods)])]


def _columns(figures: Sequence[Interval]) -> tuple[list[float], list[float], list[float]]:
    return [one.estimate for one in figures], [one.low for one in figures], [one.high for one in figures]


def _accuracy_chart(periods: Sequence[Summary], axis: Axis) -> Chart:
    lines = [
        Line("classifier alone", axis.values, [period.unadjusted_accuracy for period in periods], colour=GREY),
        Line("served", axis.values, *_columns([period.accuracy for period in periods]), colour=0),
    ]
    if any(period.retrain for period in periods):
        marks = [period.accuracy.estimate if period.retrain else None for period in periods]
        lines.append(Line("retrain", axis.values, marks, style="diamonds", colour=1))
    return axis.chart("Accuracy", lines, "half", percent=True)


def _gain_chart(periods: Sequence[Summary], axis: Axis) -> Chart:
    known = [(period.start, period.gain) for period in periods if period.gain]
    starts, gains = [start for start, _ in known], [gain for _, gain in known]
    lines = [
        Line("gain", starts, *_columns(gains)),
        Line("no gain", axis.values, [0.0] * len(periods), style="dashed", colour=GREY, legend=False),
    ]
    chart = axis.chart("Accuracy gained by adjusting", lines if known else [], "half", percent=True)
    chart.empty = "Needs labels for events that were served."
    return chart


def _days(view: StreamView, periods: Sequence[Summary]) -> Table:
    rows = []
    for day, group in groupby(periods, lambda period: day_of(period.start)):
        own = list(group)
        events, gain, f1 = sum(period.events for period in own), pooled_gain(own), view.f1_by_day.get(day)
        accuracy = pooled([(period.events, period.accuracy) for period in own])
        rows.append(
            [
                wording.date(own[0].start or 0.0),
                f"{events:,}",
                f"{labels_of(view, own):,}",
                _largest_class(own),
                f"{wording.percent(accuracy.estimate)} ({wording.percent_range(accuracy)})",
                f"{wording.points(gain.estimate)} ({wording.points_range(gain)})" if gain else "unknown",
                "" if f1 is None else f"{f1:.2f}",
                own[-1].model,
            ]
        )
    columns = ["day (UTC)", "events", "labels", "largest class", "accuracy", "gain, in points", "F1", "last model"]
    note = "In brackets: the 90% interval. F1 is on the day's labels. The first and last days may be incomplete."
    return Table("By day", columns, rows[::-1][:MAX_DAYS], note)


def _largest_class(periods: Sequence[Summary]) -> str:
    events: dict[str, float] = {}
    for period in periods:
        for name, share in period.shares.items():
            events[name] = events.get(name, 0.0) + share.estimate * period.events
    name = max(events, key=events.__getitem__)
    return f"{name} {wording.percent(events[name] / sum(period.events for period in periods))}"
