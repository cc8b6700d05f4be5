"""The past of the few streams that someone is looking at. Describing periods costs time, so it is done on request."""

import threading
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.messages.summary import Summary

MAX_PERIODS = 24 * 31
MAX_VIEWS = 8
PATIENCE_SECONDS = 0.5
REST_FACTOR = 20  # so that readers take at most about 5% of the worker's time


class StreamView(NamedTuple):
    report: StreamReport
    periods: list[Summary]  # oldest first
    labels_by_day: Mapping[int, int]  # of the last few days; these count examples that were never served, too
    f1_by_day: Mapping[int, float]


class StreamViews:
    """An HTTP thread asks, and the worker's loop answers between batches, since only it may touch the streams."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._views: dict[str, StreamView] = {}
        self._current: set[str] = set()
        self._asked: dict[str, None] = {}  # in order
        self._rest_until = 0.0

    def get(self, name: str) -> StreamView | None:
        """If the loop is busy or waits for Kafka, return what it gave last."""
        with self._changed:
            if name not in self._current:
                self._asked[name] = None
                self._changed.wait_for(lambda: name not in self._asked, PATIENCE_SECONDS)
            return self._views.get(name)

    def answer(self, engine: Engine) -> None:
        began = time.monotonic()
        if not self._asked or began < self._rest_until:
            return
        with self._changed:
            name = next(iter(self._asked))
            self._views.pop(name, None)
            if name in engine.streams:
                self._views[name] = _view(engine, name)
                self._current.add(name)
            self._views = dict(list(self._views.items())[-MAX_VIEWS:])
            self._current.intersection_update(self._views)
            del self._asked[name]
            self._changed.notify_all()
        self._rest_until = began + REST_FACTOR * (time.monotonic() - began)

    def outdate(self, names: Iterable[str]) -> None:
        with self._changed:
            self._current.difference_update(names)


def _view(engine: Engine, name: str) -> StreamView:
    stream = engine.streams[name]
    return StreamView(
        report=engine.reports([name])[0],
        periods=stream.summariser.recent(MAX_PERIODS),
        labels_by_day={number: day.labels for number, day in stream.tally.days.items()},
        f1_by_day=stream.tally.f1_by_day(engine.setup.settings.positive),
    )
