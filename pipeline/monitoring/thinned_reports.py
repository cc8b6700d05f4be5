"""A stream's reports over an evaluation, thinned so that their memory is bounded."""

import math
from array import array
from typing import NamedTuple

from priorflow.pipeline.messages.stream_report import StreamReport

MAX_POINTS = 400


class Point(NamedTuple):
    position: float  # events so far
    time: float | None
    trust: float
    change_points: int
    classes: tuple[str, ...]
    shares: array[float]  # by class: the priors, then the interval's lower ends, then its upper ends


class History:
    """Keeps every report at first, then ever fewer. The last point is always the latest."""

    def __init__(self, report: StreamReport) -> None:
        self.report = report
        self.points: list[Point] = []
        self.spacing = 0.0

    def add(self, report: StreamReport, position: float) -> None:
        self.report, points = report, self.points
        classes = tuple(report.prior)
        if points and points[-1].classes == classes:
            classes = points[-1].classes  # shared, not copied
        interval = [*report.low.values(), *report.high.values()] or [math.nan] * (2 * len(classes))
        shares = array("f", [*report.prior.values(), *interval])
        point = Point(position, report.time, report.trust, report.change_points, classes, shares)
        if len(points) > 1 and points[-1].position - points[-2].position < self.spacing:
            points[-1] = point
            return
        if len(points) >= MAX_POINTS:
            del points[1::2]
            self.spacing = (position - points[0].position) / len(points)
        points.append(point)
