"""Which streams get series of their own, under a fixed budget."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.messages.summary import Summary
from priorflow.pipeline.summaries.describing import SCORES_CHANGED

MAX_SERIES = 20_000
SERIES_PER_CLASS = 9
SERIES_PER_STREAM = 21
DRIFT_DISTANCE = 0.2  # as in the rule PriorflowPriorDrift
REVIEW_SECONDS = 60


class Concern(IntEnum):
    NONE = 0
    DRIFTED = 1
    SCORES_CHANGED = 2
    RETRAIN = 3


class Watched(NamedTuple):
    report: StreamReport
    saved: StreamReport | None  # the last that a checkpoint has passed, so that no crash can take its counts back
    labelled: Summary | None  # the newest that labels have scored; they come late, so it is seldom the latest


def distance(report: StreamReport) -> float:
    """Total variation between the mix now and in training: the share of events that changed class."""
    return sum(max(share - report.training_prior.get(name, 0.0), 0.0) for name, share in report.prior.items())


def concern(report: StreamReport) -> Concern:
    if report.summary and report.summary.retrain:
        return Concern.RETRAIN
    if report.summary and report.summary.notice == SCORES_CHANGED:
        return Concern.SCORES_CHANGED
    return Concern.DRIFTED if distance(report) > DRIFT_DISTANCE else Concern.NONE


@dataclass(slots=True)
class _Entry:
    partition: int
    events: int = 0
    activity: float = 0.0  # events, halved at each review
    concern: Concern = Concern.NONE
    series: int = 0
    # Only a watched stream has these.
    report: StreamReport | None = None
    saved: StreamReport | None = None
    labelled: Summary | None = None


class Watchlist:
    """Streams are watched as they come while there is room. After that, troubled and busy ones take the places."""

    def __init__(self, max_series: int = MAX_SERIES, clock: Callable[[], float] = time.monotonic) -> None:
        self._entries: dict[str, _Entry] = {}
        self._watched: dict[str, _Entry] = {}
        self._unsaved: dict[str, _Entry] = {}
        self._max_series = self._room = max_series
        self._clock = clock
        self._reviewed = clock()

    def __len__(self) -> int:
        return len(self._entries)

    def watched(self) -> list[Watched]:
        return [Watched(entry.report, entry.saved, entry.labelled) for entry in self._watched.values() if entry.report]

    def concerns(self) -> dict[str, Concern]:
        return {name: entry.concern for name, entry in self._entries.items()}

    def observe(self, partition: int, reports: Sequence[StreamReport]) -> None:
        for report in reports:
            name, summary = report.stream, report.summary
            entry = self._entries.get(name) or self._entries.setdefault(name, _Entry(partition))
            entry.activity += max(report.events - entry.events, 0)
            entry.partition, entry.events, entry.concern = partition, report.events, concern(report)
            if self._watched.pop(name, None):
                self._room += entry.series
            classes = {*report.prior, *report.training_prior, *(summary.shares if summary else ())}
            entry.series = SERIES_PER_STREAM + SERIES_PER_CLASS * len(classes)
            if self._admit(name, entry):
                entry.report, self._unsaved[name] = report, entry
        self.revise([report.summary for report in reports if report.summary])
        if self._clock() - self._reviewed >= REVIEW_SECONDS:
            self._reviewed = self._clock()
            self._review()

    def revise(self, summaries: Sequence[Summary]) -> None:
        for summary in summaries:
            entry = self._watched.get(summary.stream)
            if not (entry and entry.report and entry.report.summary):
                continue
            newest = _start(entry.labelled) if entry.labelled else -float("inf")
            # A period after the latest has only just begun, or has a stray date.
            if summary.gain and newest <= _start(summary) <= _start(entry.report.summary):
                entry.labelled = summary
            elif _start(summary) == newest:
                entry.labelled = None

    def mark_saved(self) -> None:
        for entry in self._unsaved.values():
            entry.saved = entry.report
        self._unsaved = {}

    def keep_only(self, partitions: Collection[int]) -> None:
        self._entries = {name: entry for name, entry in self._entries.items() if entry.partition in partitions}
        self._watched = {name: entry for name, entry in self._watched.items() if entry.partition in partitions}
        self._unsaved = {}  # the streams have gone back to their last checkpoint
        self._room = self._max_series - sum(entry.series for entry in self._watched.values())

    def _admit(self, name: str, entry: _Entry) -> bool:
        if entry.series > self._room:
            entry.report = entry.saved = entry.labelled = None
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


def _start(summary: Summary) -> float:
    return summary.start or 0.0
