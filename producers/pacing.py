"""Sending a source's messages: flat out, at a rate, or at a multiple of event time."""

import math
import time
from collections.abc import Callable

import numpy as np

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.messages.fields import Fields
from priorflow.pipeline.messages.wire import BadMessage, decode, stream_reader
from priorflow.producers.choices import DAY, Pace
from priorflow.producers.source import Chunk, Source

__all__ = ["Pace", "Send", "replay"]

Send = Callable[[list[bytes], list[str]], None]  # messages, and their streams as keys

_TICK = 0.001  # the shortest sleep; what falls due meanwhile goes out together
_MOST_CATCH_UP = 0.25  # seconds; after a longer stall the schedule starts afresh, with no burst


def replay(source: Source, send: Send, pace: Pace, on_chunk: Callable[[Chunk], None] | None = None) -> int:
    """Return the number of messages sent. `on_chunk` sees each chunk, truth included, before it goes."""
    streams_of = stream_reader(Fields())
    pacer = Pacer(pace) if pace.rate or pace.speed else None
    sent = 0
    for chunk in source.chunks():
        if on_chunk:
            on_chunk(chunk)
        if pacer:
            pacer.send(chunk.messages, lambda messages: send(messages, streams_of(messages)))
        else:
            send(chunk.messages, streams_of(chunk.messages))
        sent += len(chunk.messages)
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

    def send(self, messages: list[bytes], send: Callable[[list[bytes]], None]) -> None:
        if not messages:
            return
        due = np.cumsum(self._gaps(messages))
        due += self._due if self._due > -math.inf else self._clock() - due[0]
        start = 0
        while start < len(messages):
            now = self._clock()
            if now - due[start] > _MOST_CATCH_UP:
                due += now - due[start]
            end = int(np.searchsorted(due, now + 1e-9, "right"))
            if end > start:
                send(messages[start:end])
                start = end
            if start < len(messages):
                self._sleep(max(due[start] - self._clock(), _TICK))
        self._due = float(due[-1])

    def _gaps(self, messages: list[bytes]) -> Floats:
        gaps = np.full(len(messages), 1 / self._pace.rate if self._pace.rate else 0.0)
        if self._pace.speed:
            gaps = np.maximum(gaps, np.array(list(map(self._event_gap, messages))) / self._pace.speed)
        return gaps

    def _event_gap(self, raw: bytes) -> float:
        """A gap counts for a day at most, and a stray date in the future does not become the present."""
        try:
            moment = decode(raw).time
        except BadMessage:
            moment = None
        if moment is None:
            return 0.0
        gap = 0.0 if self._latest is None else moment - self._latest
        if gap >= 0 or self._leapt:
            self._latest, self._leapt = moment, gap > DAY
        return min(max(gap, 0.0), DAY)
