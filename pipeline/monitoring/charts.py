"""The charts of a stream's history, which the live page and the reports share."""

import operator
from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

import numpy as np

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.engine.streams.stream import RETRAIN_BELOW_TRUST
from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.monitoring.history import Point
from priorflow.pipeline.monitoring.page import Chart, Line, Section, Size

GREY, INK = -1, -2
UNIT_RANGE = (-0.02, 1.02)
MAX_BARS = 40
TOLERATED_DISORDER = 0.05  # of the time shown: late events pass, and a stray date does not
MAX_CLASSES_TOGETHER = 3
MAX_SMALL_CHARTS = 8
NO_TRUST = "Only the adaptive tracker tests whether a change of mix explains the stream."


class Axis(NamedTuple):
    values: list[float]
    title: str
    is_time: bool

    def chart(self, title: str, lines: list[Line], size: Size, percent: bool = False, unit: bool = False) -> Chart:
        return Chart(
            title,
            lines,
            x_title="" if size == "small" else self.title,
            x_kind="time" if self.is_time else "linear",
            percent=percent,
            y_range=UNIT_RANGE if unit else None,
            size=size,
        )


class Truth(NamedTuple):
    name: str
    shares: Sequence[Mapping[str, float]]  # at each point; empty where unknown


def axis_of(points: Sequence[Point], title: str, is_time: bool) -> Axis:
    """Event time where it runs forwards. Otherwise the points' own positions, which `title` and `is_time` describe."""
    times = [point.time for point in points if point.time is not None]
    if len(times) == len(points) > 1:
        latest = list(accumulate(times, max))
        if max(map(operator.sub, latest, times)) < TOLERATED_DISORDER * (times[-1] - times[0]):
            return Axis(latest, "event time (UTC)", True)
    return Axis([point.position for point in points], title, is_time)


def mix_chart(report: StreamReport) -> Chart:
    def importance(name: str) -> float:
        return max(report.prior[name], report.training_prior[name])

    names = sorted(report.prior, key=importance, reverse=True)[:MAX_BARS]
    names.sort(key=lambda name: -report.prior[name])

    def values(shares: Mapping[str, float]) -> list[float] | None:
        return [shares[name] for name in names] if shares else None

    lines = [
        Line("now", names, values(report.prior) or [], values(report.low), values(report.high), "bars"),
        Line("in training", names, values(report.training_prior) or [], style="diamonds", colour=1),
    ]
    title = "Class mix now" + (
        f": the {MAX_BARS} largest of {len(report.prior)}" if len(report.prior) > MAX_BARS else ""
    )
    return Chart(title, lines, x_kind="category", percent=True, size="full")


def prior_section(report: StreamReport, points: Sequence[Point], axis: Axis, truth: Truth | None = None) -> Section:
    """A few classes share a chart. Of many, those that moved most get a small chart each."""
    series = _series(report, points)

    def lines(name: str, colour: int) -> list[Line]:
        prior, low, high = series[name].tolist()
        level = [report.training_prior[name]] * len(points)
        drawn = [
            Line(name, axis.values, prior, low if report.low else None, high, colour=colour),
            Line(f"{name}: in training", axis.values, level, style="dashed", colour=colour, legend=False),
        ]
        if truth:
            shares = [known.get(name, 0.0) if known else None for known in truth.shares]
            drawn.append(Line(f"{name}: {truth.name}", axis.values, shares, style="dotted", colour=INK, legend=False))
        return drawn

    def movement(name: str) -> float:
        return float(np.nansum((series[name][0] - report.training_prior[name]) ** 2))

    note = "Line: the estimate. " + "Band: its 90% interval. " * bool(report.low) + "Dashed: the share in training."
    note += f" Dotted: the {truth.name}." if truth else ""
    if truth and len(series) <= MAX_CLASSES_TOGETHER:  # one a chart, or the dotted lines could not be told apart
        names = list(series) if len(series) != 2 else [min(series, key=report.training_prior.__getitem__)]
        charts = [axis.chart(f"Share of {name}", lines(name, 0), "full", percent=True) for name in names]
    elif len(series) <= MAX_CLASSES_TOGETHER:
        together = [line for colour, name in enumerate(series) for line in lines(name, colour)]
        charts = [axis.chart("Share of each class", together, "full", percent=True, unit=True)]
    else:
        moved = set(sorted(series, key=movement, reverse=True)[:MAX_SMALL_CHARTS])
        size: Size = "half" if len(series) == 4 else "small"
        charts = [axis.chart(name, lines(name, 0), size, percent=True) for name in series if name in moved]
        for chart in charts:
            chart.from_zero = True
        if len(moved) < len(series):
            note = f"The {len(moved)} of {len(series)} classes that moved most. {note}"
    return Section("Priors over time", note, charts=charts)


def trust_chart(report: StreamReport, points: Sequence[Point], axis: Axis, size: Size) -> Chart:
    if not report.low:
        return Chart("Trust", [], size=size, empty=NO_TRUST)
    lines = [
        Line("trust", axis.values, [point.trust for point in points]),
        Line("retrain below", axis.values, [RETRAIN_BELOW_TRUST] * len(points), style="dashed", colour=GREY),
    ]
    jumps = [
        x for x, (a, b) in zip(axis.values[1:], pairwise(points), strict=True) if b.change_points > a.change_points
    ]
    if jumps:
        lines.append(Line("change point", jumps, [0.04] * len(jumps), style="diamonds", colour=1))
    return axis.chart("Trust", lines, size, unit=True)


def _series(report: StreamReport, points: Sequence[Point]) -> dict[str, Floats]:
    """For each present class: its prior, lower end and upper end at each point, or NaN before it existed."""
    series = {name: np.full((3, len(points)), np.nan) for name in report.prior}
    start = 0
    for classes, run in groupby(points, lambda point: point.classes):
        shares = np.array([point.shares for point in run])
        for column, name in enumerate(classes):
            if name in series:
                series[name][:, start : start + len(shares)] = shares[:, column :: len(classes)].T
        start += len(shares)
    return series
