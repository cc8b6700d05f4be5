"""The charts of a stream's history, which the live page and the reports share."""

import operator
from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

import numpy as np

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.monitoring.page import Chart, Line, Section, Size
from priorflow.pipeline.monitoring.thinned_reports import Point

GREY, INK = -1, -2
UNIT_RANGE = (-0.02, 1.02)
MAX_BARS = 40
TOLERATED_DISORDER = 0.05  # of the time shown: late events pass, and a stray date does not
MAX_CLASSES_TOGETHER = 3
SHARES_NOTE = "Line: the estimate. Band: its 90% interval. Dashed: the share in training."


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
        return max(report.prior[name], report.training_prior.get(name, 0.0))

    names = sorted(report.prior, key=importance, reverse=True)[:MAX_BARS]
    names.sort(key=lambda name: -report.prior[name])

    def values(shares: Mapping[str, float]) -> list[float] | None:
        return [shares.get(name, 0.0) for name in names] if shares else None

    lines = [
        Line("now", names, values(report.prior) or [], values(report.low), values(report.high), "bars"),
        Line("in training", names, values(report.training_prior) or [], style="diamonds", colour=1),
    ]
    title = "Class mix now" + (
        f": the {MAX_BARS} largest of {len(report.prior)}" if len(report.prior) > MAX_BARS else ""
    )
    return Chart(title, lines, x_kind="category", percent=True, size="full")


def share_charts(
    series: Mapping[str, Floats], training_prior: Mapping[str, float], axis: Axis, names: Sequence[str]
) -> list[Chart]:
    """Draw the named classes: on one chart if the stream has few, or else on a small chart each."""
    if len(series) > MAX_CLASSES_TOGETHER:
        size: Size = "half" if len(names) <= 4 else "small"
        return [
            _share_chart(name, _share_lines(name, series[name], training_prior, axis), axis, size) for name in names
        ]
    together = [
        line
        for colour, name in enumerate(series)
        if name in names
        for line in _share_lines(name, series[name], training_prior, axis, colour)
    ]
    return [axis.chart("Share of each class", together, "full", percent=True, unit=True)] if together else []


def prior_section(report: StreamReport, points: Sequence[Point], axis: Axis, truth: Truth) -> Section:
    """Draw each class of the report's `prior` beside the truth."""
    series, training_prior, names = _series(report, points), report.training_prior, list(report.prior)
    if len(names) == 2:  # one mirrors the other
        names = [min(names, key=lambda name: training_prior.get(name, 1.0))]
    size: Size = "full" if len(names) <= MAX_CLASSES_TOGETHER else "half" if len(names) == 4 else "small"
    charts = []
    for name in names:  # one a chart, or the dotted lines could not be told apart
        actual = [known.get(name, 0.0) if known else None for known in truth.shares]
        dotted = Line(f"{name}: {truth.name}", axis.values, actual, style="dotted", colour=INK, legend=False)
        lines = [*_share_lines(name, series[name], training_prior, axis), dotted]
        charts.append(_share_chart(f"Share of {name}" if size == "full" else name, lines, axis, size))
    return Section("Priors over time", f"{SHARES_NOTE} Dotted: the {truth.name}.", charts=charts)


def trust_chart(report: StreamReport, points: Sequence[Point], axis: Axis, size: Size) -> Chart:
    lines = [Line("trust", axis.values, [point.trust for point in points])]
    jumps = [
        x for x, (a, b) in zip(axis.values[1:], pairwise(points), strict=True) if b.change_points > a.change_points
    ]
    if jumps:
        lines.append(Line("change point", jumps, [0.04] * len(jumps), style="diamonds", colour=1))
    return axis.chart("Trust", lines, size, unit=True)


def _share_lines(
    name: str, course: Floats, training_prior: Mapping[str, float], axis: Axis, colour: int = 0
) -> list[Line]:
    share, low, high = course.tolist()
    level = [training_prior.get(name, 0.0)] * len(share)
    return [
        Line(name, axis.values, share, low, high, colour=colour),
        Line(f"{name}: in training", axis.values, level, style="dashed", colour=colour, legend=False),
    ]


def _share_chart(title: str, lines: list[Line], axis: Axis, size: Size) -> Chart:
    chart = axis.chart(title, lines, size, percent=True)
    chart.from_zero = True
    return chart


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
