"""Sending a source's messages: flat out, at a rate, or at a multiple of event time."""

import math
import time
from collections.abc import Callable, Iterator

import numpy as np

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.messages.spelling import DEFAULT_STREAM
from priorflow.producers.choices import DAY, Pace
from priorflow.producers.source import Chunk, Source

Send = Callable[[list[bytes], list[str]], None]  # messages, and their streams as keys

_TICK = 0.001  # the shortest sleep; what falls due meanwhile goes out together
_MOST_CATCH_UP = 0.25  # seconds; after a longer stall the schedule starts afresh, with no burst


def replay(source: Source, send: Send, pace: Pace, on_chunk: Callable[[Chunk], None] | None = None) -> int:
    """Return the number of messages sent. `on_chunk` sees each chunk, truth included, before it goes."""
    pacer, sent = Pacer(pace), 0
    for chunk in source.chunks():
        if on_chunk:
            on_chunk(chunk)
        (events, _), count = chunk.decoded, len(chunk.messages)
        keys, times = np.full(count, DEFAULT_STREAM, object), np.full(count, np.nan)
        keys[events.rows], times[events.rows] = events.streams.tolist(), events.times
        for due in pacer.when_due(times):
            send(chunk.encoded[due], keys[due].tolist())
        sent += count
    return sent


class Pacer:
    """Holds each message until it is due. With both a rate and a speed, the slower one rules."""

    def __init__(
        self, pace: Pace, clock: Callable[[], float] = time.monotonic, sleep: Callable[[float], None] = time.sleep
    ) -> None:
        self._pace, self._clock, self._sleep = pace, clock, sleep
        self._due = -math.inf  # of the last message
        self._latest: float | None = None  # event time
        self._leapt = False

    def when_due(self, times: Floats) -> Iterator[slice]:
        """Yield the messages that have these event times, a stretch at a time."""
        if not len(times):
            return
        due = np.cumsum(self._gaps(times))
        due += self._due if self._due > -math.inf else self._clock() - due[0]
        start = 0
        while start < len(times):
            now = self._clock()
            if now - due[start] > _MOST_CATCH_UP:
                due += now - due[start]
            end = int(np.searchsorted(due, now + 1e-9, "right"))
            if end > start:
                yield slice(start, end)
                start = end
            if start < len(times):
                self._sleep(max(due[start] - self._clock(), _TICK))
        self._due = float(due[-1])

    def _gaps(self, times: Floats) -> Floats:
        gaps = np.full(len(times), 1 / self._pace.rate if self._pace.rate else 0.0)
        if self._pace.speed:
            gaps = np.maximum(gaps, np.array(list(map(self._event_gap, times.tolist()))) / self._pace.speed)
        return gaps

    def _event_gap(self, moment: float) -> float:
        """A gap counts for a day at most, and a stray date in the future does not become the present."""
        if math.isnan(moment):
            return 0.0
        gap = 0.0 if self._latest is None else moment - self._latest
        if gap >= 0 or self._leapt:
            self._latest, self._leapt = moment, gap > DAY
        return min(max(gap, 0.0), DAY)
