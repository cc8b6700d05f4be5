"""The course of the larger streams during an evaluation, for the report's charts."""

import math
from collections import Counter
from collections.abc import Sequence

import msgspec

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.evaluation.rows import Rows
from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.monitoring.charts import Truth, axis_of, prior_section, trust_chart
from priorflow.pipeline.monitoring.page import Chart, Section
from priorflow.pipeline.monitoring.thinned_reports import MAX_POINTS, History

SHORTEST_STEP = 25
WINDOWS = 80  # the actual share is counted over about this fraction of the stream, since single steps are noisy
MOST_FOLLOWED, MOST_CHARTED = 32, 3  # streams
MOST_CLASSES = 8  # charted for a stream
LEAST_MOVEMENT = 0.01  # so that steady streams rank by their size

type Shares = dict[str, float]


class Trace:
    """Follows the mix that one engine reports. `classes` names the rows' true priors, if they have any."""

    def __init__(self, engine: Engine, classes: Sequence[str]) -> None:
        self._engine, self._classes = engine, classes
        self._courses: dict[str, _Course] = {}
        self._events: Counter[str] = Counter()
        self._rows = 0

    @property
    def step(self) -> int:
        """Messages until the next look is worth taking."""
        return _step_after(self._rows)

    def add(self, rows: Rows) -> None:
        """The engine has just taken these."""
        self._rows += len(rows)
        is_event = ~rows.events.labelled
        for name, positions in rows.events.streams.groups():
            own = positions[is_event[positions]]
            if len(own) and name in self._engine.streams and (course := self._follow(name, len(own))):
                course.seen.update(filter(None, rows.truth[own]))
                if self._classes and rows.true_priors is not None:
                    course.true_prior = dict(zip(self._classes, rows.true_priors[own[-1]].tolist(), strict=True))
                if self._engine.streams[name].tally.events >= course.next_look:
                    course.look(self._engine.reports([name])[0])

    def draw(self, method: str) -> tuple[list[Section], list[Chart]]:
        """Return a section on the mix and a chart of trust, for each of the streams that matter most."""
        for report in self._engine.reports(self._courses):
            self._courses[report.stream].look(report)
        courses = [course for course in self._courses.values() if course.history.report.training_prior]
        courses = [course for course in courses if len(course.history.points) > 2] or courses
        courses = sorted(courses, key=_Course.weight, reverse=True)[:MOST_CHARTED]
        drawn = [course.draw(method) for course in courses]
        if drawn and len(self._events) > 1:
            for course, (_, trust) in zip(courses, drawn, strict=True):
                trust.title += f" in '{course.history.report.stream}'"
            among = f"the {MOST_FOLLOWED} largest of " * (len(self._events) > MOST_FOLLOWED)
            drawn[0][0].note = (
                f"Charted: {len(drawn)} of {among}{len(self._events):,} streams, by their events times how far their "
                f"true mix was from that in training. {drawn[0][0].note}"
            )
        return [section for section, _ in drawn], [trust for _, trust in drawn]

    def _follow(self, name: str, events: int) -> _Course | None:
        """Memory is bounded, so a stream that outgrows the smallest one takes its place, from then on."""
        self._events[name] += events
        if name not in self._courses:
            if len(self._courses) == MOST_FOLLOWED:
                smallest = min(self._courses, key=self._events.__getitem__)
                if self._events[name] <= 2 * self._events[smallest] + SHORTEST_STEP:
                    return None
                del self._courses[smallest]
            self._courses[name] = _Course(History(self._engine.reports([name])[0]))
        return self._courses[name]


class _Course:
    def __init__(self, history: History) -> None:
        self.history, self.next_look = history, SHORTEST_STEP
        self.seen: Counter[str] = Counter()
        self.true_prior: Shares | None = None
        self._truth: dict[float, Shares] = {}  # by position: the true prior, or else the classes counted so far

    def look(self, report: StreamReport) -> None:
        self.history.add(report, report.events)
        self.next_look = report.events + _step_after(report.events)
        self._truth[report.events] = self.true_prior or dict(self.seen)
        if len(self._truth) > 2 * MAX_POINTS:
            self._truth = {point.position: self._truth[point.position] for point in self.history.points}

    def weight(self) -> float:
        return self.history.report.events * max(math.sqrt(sum(self._movements().values())), LEAST_MOVEMENT)

    def draw(self, method: str) -> tuple[Section, Chart]:
        report, points, movements = self.history.report, self.history.points, self._movements()
        moved = sorted(movements, key=movements.__getitem__, reverse=True)[:MOST_CLASSES]
        shown = msgspec.structs.replace(report, prior={name: report.prior[name] for name in movements if name in moved})
        truth = Truth("true prior" if self.true_prior else "actual share", [shares for shares, _ in self._windows()])
        axis = axis_of(points, "events", is_time=False)
        section = prior_section(shown, points, axis, truth)
        section.title = f"Class mix of '{report.stream}'"
        if len(moved) < len(movements):
            section.note = f"The {len(moved)} of {len(movements)} classes whose true share moved most. {section.note}"
        section.note += (
            f" The estimate is the mix that a worker reports with '{method}', not the more cautious prior that it "
            "applies to predictions."
        )
        return section, trust_chart(report, points, axis, "half")

    def _windows(self) -> list[tuple[Shares, float]]:
        """At each point: the true shares, and how many labels they were counted from."""
        recorded = [self._truth[point.position] for point in self.history.points]
        if self.true_prior:
            return [(shares, math.inf) for shares in recorded]
        earlier: list[Shares] = [{}] * (1 + len(recorded) // WINDOWS)
        return list(map(_counted_between, earlier + recorded, recorded))

    def _movements(self) -> Shares:
        """Each class's mean squared distance from its share in training, less what counting few labels adds to it."""
        report = self.history.report
        windows = [(shares, count) for shares, count in self._windows() if count > 1]

        def movement(name: str) -> float:
            found = [(shares.get(name, 0.0), count) for shares, count in windows]
            excess = sum((p - report.training_prior[name]) ** 2 - p * (1 - p) / (count - 1) for p, count in found)
            return max(excess, 0.0) / max(len(found), 1)

        return {name: movement(name) for name in report.training_prior if name in report.prior}


def _step_after(events: int) -> int:
    return max(SHORTEST_STEP, events // MAX_POINTS)


def _counted_between(before: Shares, now: Shares) -> tuple[Shares, float]:
    total = sum(now.values()) - sum(before.values())
    return {name: (count - before.get(name, 0)) / total for name, count in now.items()} if total else {}, total
