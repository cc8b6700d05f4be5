"""A stream's recent reports, thinned so that their memory is bounded."""

import math
from array import array
from typing import NamedTuple

from priorflow.pipeline.messages.stream_report import StreamReport

MAX_POINTS = 400


class Point(NamedTuple):
    position: float  # seconds on a worker's clock, or events of a file
    time: float | None
    trust: float
    daily_f1: float | None
    events: int
    changed: int
    labels: int
    adjusted_correct: int
    unadjusted_correct: int
    change_points: int
    classes: tuple[str, ...]
    shares: array[float]  # by class: the priors, then the interval's lower ends, then its upper ends


class History:
    """Keeps every report at first, then ever fewer, until it covers `span`. The last point is always the latest."""

    __slots__ = ("_span", "points", "report", "spacing")

    def __init__(self, report: StreamReport, span: float = math.inf) -> None:
        self.report = report
        self._span = span
        self.points: list[Point] = []
        self.spacing = 0.0

    def add(self, report: StreamReport, position: float, limit: int = MAX_POINTS) -> None:
        self.report, points = report, self.points
        classes = tuple(report.prior)
        if points and points[-1].classes == classes:
            classes = points[-1].classes  # shared, not copied
        interval = [*report.low.values(), *report.high.values()] or [math.nan] * (2 * len(classes))
        point = Point(
            position,
            report.time,
            report.trust,
            report.daily_f1,
            report.events,
            report.changed,
            report.labels,
            report.adjusted_correct,
            report.unadjusted_correct,
            report.change_points,
            classes,
            array("f", [*report.prior.values(), *interval]),
        )
        if len(points) > 1 and points[-1].position - points[-2].position < self.spacing:
            points[-1] = point
            return
        if len(points) >= limit:
            if position - points[0].position > self._span:
                del points[: len(points) - limit + 1]
            else:
                del points[1::2]
                self.spacing = (position - points[0].position) / len(points)
        points.append(point)
