"""A stream's recent reports, thinned so that their memory is bounded."""

import math
from array import array
from typing import NamedTuple

from pipeline.engine.report import StreamReport

MAX_POINTS = 400
MAX_SPAN_SECONDS = 86_400


class Point(NamedTuple):
    wall_time: float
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
    shares: "array[float]"  # by class: the priors, then the interval's lower ends, then its upper ends


class History:
    """Keeps every report at first, then ever fewer, until it spans a day. The last point is always the latest."""

    __slots__ = ("_spacing", "points", "report")

    def __init__(self, report: StreamReport) -> None:
        self.report = report
        self.points: list[Point] = []
        self._spacing = 0.0

    def add(self, report: StreamReport, wall_time: float) -> None:
        self.report, points = report, self.points
        classes = tuple(report.prior)
        if points and points[-1].classes == classes:
            classes = points[-1].classes  # shared, not copied
        interval = [*report.low.values(), *report.high.values()] or [math.nan] * (2 * len(classes))
        point = Point(
            wall_time,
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
        if len(points) > 1 and points[-1].wall_time - points[-2].wall_time < self._spacing:
            points[-1] = point
            return
        if len(points) == MAX_POINTS:
            if wall_time - points[0].wall_time > MAX_SPAN_SECONDS:
                del points[0]
            else:
                del points[1::2]
                self._spacing = max(2 * self._spacing, 2.0)
        points.append(point)
