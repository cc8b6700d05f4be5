"""Which streams get series and charts of their own, under a fixed budget."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from priorflow.pipeline.engine.streams.stream import RETRAIN_BELOW_TRUST
from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.monitoring.history import MAX_POINTS, History

MAX_SERIES = 10_000
SERIES_PER_CLASS = 4
SERIES_PER_STREAM = 12
DRIFT_DISTANCE = 0.2  # as in the rule PriorflowPriorDrift
REVIEW_SECONDS = 60
HISTORY_SECONDS = 86_400
POINTS_IN_ALL = 40_000  # shared among the watched streams; about 15 MB


def distance(report: StreamReport) -> float:
    """Total variation between the estimated and the training prior: the share of events that changed class."""
    return sum(abs(share - report.training_prior[name]) for name, share in report.prior.items()) / 2


def concern(report: StreamReport) -> int:
    """2 where trust is lost, 1 where the prior has drifted, otherwise 0."""
    return 2 if report.trust < RETRAIN_BELOW_TRUST else int(distance(report) > DRIFT_DISTANCE)


@dataclass(slots=True)
class _Entry:
    partition: int
    events: int = 0
    activity: float = 0.0  # events, halved at each review
    concern: int = 0
    series: int = 0
    history: History | None = None  # only a watched stream has one


class Watchlist:
    """Streams are watched as they come while there is room. After that, troubled and busy ones take the places."""

    def __init__(self, max_series: int = MAX_SERIES, clock: Callable[[], float] = time.monotonic) -> None:
        self._entries: dict[str, _Entry] = {}
        self._watched: dict[str, _Entry] = {}
        self._max_series = self._room = max_series
        self._clock = clock
        self._reviewed = clock()

    def __len__(self) -> int:
        return len(self._entries)

    def histories(self) -> list[History]:
        return [entry.history for entry in self._watched.values() if entry.history]

    def observe(self, partition: int, reports: Sequence[StreamReport]) -> None:
        now, wall_time = self._clock(), time.time()
        for report in reports:
            name = report.stream
            entry = self._entries.get(name) or self._entries.setdefault(name, _Entry(partition))
            entry.activity += max(report.events - entry.events, 0)
            entry.partition, entry.events, entry.concern = partition, report.events, concern(report)
            if self._watched.pop(name, None):
                self._room += entry.series
            entry.series = SERIES_PER_STREAM + SERIES_PER_CLASS * len(report.prior)
            if self._admit(name, entry):
                entry.history = entry.history or History(report, HISTORY_SECONDS)
                entry.history.add(report, wall_time, min(MAX_POINTS, POINTS_IN_ALL // len(self._watched)))
        if now - self._reviewed >= REVIEW_SECONDS:
            self._reviewed = now
            self._review()

    def keep_only(self, partitions: Collection[int]) -> None:
        self._entries = {name: entry for name, entry in self._entries.items() if entry.partition in partitions}
        self._watched = {name: entry for name, entry in self._watched.items() if entry.partition in partitions}
        self._room = self._max_series - sum(entry.series for entry in self._watched.values())

    def _admit(self, name: str, entry: _Entry) -> bool:
        if entry.series > self._room:
            entry.history = None
            return False
        self._room -= entry.series
        self._watched[name] = entry
        return True

    def _review(self) -> None:
        def claim(item: tuple[str, _Entry]) -> tuple[int, float, bool]:
            # A watched stream counts double, so that equals do not trade places and churn the series.
            entry, watched = item[1], item[0] in self._watched
            return entry.concern, entry.activity * (1 + watched), watched

        ranked = sorted(self._entries.items(), key=claim, reverse=True)
        self._watched, self._room = {}, self._max_series
        for name, entry in ranked:
            self._admit(name, entry)
            entry.activity /= 2
