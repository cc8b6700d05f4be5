"""The course of one stream during an evaluation, for the report's charts."""

from collections import Counter
from collections.abc import Iterable

from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.monitoring.charts import Truth, axis_of, prior_section, trust_chart
from priorflow.pipeline.monitoring.history import MAX_POINTS, History
from priorflow.pipeline.monitoring.page import Chart, Section

SHORTEST_STEP = 25
WINDOWS = 80  # the actual share is counted over about this fraction of the stream, since single steps are noisy


class Trace:
    def __init__(self) -> None:
        self._history: History | None = None
        self._rows = 0
        self._seen: Counter[str] = Counter()
        # By position: the true prior where it is known, and otherwise the classes counted so far.
        self._truth: dict[float, dict[str, float]] = {}
        self._known = False

    @property
    def step(self) -> int:
        """Messages until the next look is worth taking."""
        return max(SHORTEST_STEP, self._rows // MAX_POINTS)

    def add(
        self, rows: int, report: StreamReport, classes: Iterable[str | None], true_prior: dict[str, float] | None
    ) -> None:
        self._rows += rows
        self._seen.update(filter(None, classes))
        self._history = self._history or History(report)
        self._history.add(report, report.events)
        self._known = true_prior is not None
        self._truth[report.events] = true_prior or dict(self._seen)
        if len(self._truth) > 2 * MAX_POINTS:
            self._truth = {point.position: self._truth[point.position] for point in self._history.points}

    def draw(self, method: str) -> tuple[list[Section], list[Chart]]:
        """Return the section on priors and the chart of trust, unless the stream never had a model."""
        if self._history is None or not self._history.report.prior:
            return [], []
        report, points = self._history.report, self._history.points
        recorded = [self._truth[point.position] for point in points]
        if self._known:
            truth = Truth("true prior", recorded)
        else:
            earlier: list[dict[str, float]] = [{}] * (1 + len(recorded) // WINDOWS)
            truth = Truth("actual share", list(map(_shares, earlier + recorded, recorded)))
        axis = axis_of(points, "events", is_time=False)
        section = prior_section(report, points, axis, truth)
        section.note = f"Stream '{report.stream}', by '{method}'. {section.note}"
        return [section], [trust_chart(report, points, axis, "half")]


def _shares(before: dict[str, float], now: dict[str, float]) -> dict[str, float]:
    total = sum(now.values()) - sum(before.values())
    return {name: (count - before.get(name, 0)) / total for name, count in now.items()} if total else {}
