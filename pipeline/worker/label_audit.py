"""Finding the labels that no lane has an event for.

A label names no stream, so the router sends it to every lane. One that does not match waits a little, in case it has
overtaken its event: until every input partition has been routed up to 30 s after the label was. That way a backlog
makes no label give up. Each lane tells the first one which labels it has matched, and how far it has given up on the
others. A label that all have given up on becomes a dead letter.

All of this passes through the by-stream topic, so after a crash it happens again just as it did.
"""

import itertools
import math
import time
from collections.abc import Collection, Iterable, Mapping

import msgspec
from faust.types import TP

from priorflow.pipeline.limits import MAX_EARLY_LABELS

AUDITING_LANE = 0
PROGRESS_KEY = b"progress"  # of by-stream records that are no bundles
GRACE_SECONDS = 30
_MARK_SECONDS = 5

type Ticket = tuple[str, int, int]  # a label's topic, partition and offset


class Progress(msgspec.Struct, omit_defaults=True):
    """Times are those of routers' clocks."""

    routed: dict[str, float] = {}  # by input partition: all that it held at that time has been routed
    given_up: dict[int, float] = {}  # by lane: labels that were routed before that time will not be matched there
    matched: list[tuple[Ticket, float]] = []  # with when each was routed


class OpenLabel(msgspec.Struct, array_like=True, gc=False):
    routed_at: float
    key: bytes | None
    value: bytes | None


class Audit(msgspec.Struct):
    """What one lane has heard."""

    routed: dict[str, float] = {}
    given_up: dict[int, float] = {}
    open: dict[Ticket, OpenLabel] = {}
    matched_early: dict[Ticket, float] = {}  # reported before the label itself came

    def hear(self, progress: Progress) -> None:
        self.routed |= {name: max(at, self.routed.get(name, at)) for name, at in progress.routed.items()}
        self.given_up |= {lane: max(at, self.given_up.get(lane, at)) for lane, at in progress.given_up.items()}
        for ticket, routed_at in progress.matched:
            if not self.open.pop(ticket, None):
                self.matched_early[ticket] = routed_at

    def expect(self, ticket: Ticket, label: OpenLabel) -> bool:
        """False if there is no room to wait for a verdict on it."""
        if self.matched_early.pop(ticket, None) is None:
            if len(self.open) >= MAX_EARLY_LABELS:
                return False
            self.open[ticket] = label
        return True

    def give_up_before(self, inputs: Iterable[tuple[str, int]]) -> float:
        return min(self.routed.get(_name_of(partition), -math.inf) for partition in inputs) - GRACE_SECONDS

    def take_unmatched(self, lanes: int) -> dict[Ticket, OpenLabel]:
        before = min(self.given_up.get(lane, -math.inf) for lane in range(lanes))
        unmatched = {ticket: label for ticket, label in self.open.items() if label.routed_at < before}
        self.open = {ticket: label for ticket, label in self.open.items() if ticket not in unmatched}
        self.matched_early = {ticket: at for ticket, at in self.matched_early.items() if at >= before}
        return unmatched


class RouterMarks:
    """Notes where each input partition ends now, and says so once the router has got there."""

    def __init__(self) -> None:
        self._goals: dict[TP, tuple[float, int]] = {}
        self._marked_at = -math.inf

    def due(self, inputs: Collection[str], positions: Mapping[TP, tuple[int, int]]) -> Progress | None:
        """`positions` has how far each partition has been read, and where it ends."""
        now = time.time()
        if now - self._marked_at < _MARK_SECONDS:
            return None
        self._marked_at, routed = now, {}
        for partition, (read, end) in positions.items():
            if partition.topic not in inputs:
                continue
            noted_at, goal = (now, end) if read >= end else self._goals.setdefault(partition, (now, end))
            if read >= goal:
                routed[_name_of(partition)] = noted_at
                self._goals.pop(partition, None)
        return Progress(routed) if routed else None


def packed(progress: Progress) -> list[bytes]:
    """As records that Kafka takes. The times come last, since they may pass only labels that have been reported."""
    lists = [Progress(matched=list(some)) for some in itertools.batched(progress.matched, 500, strict=False)]
    return list(map(msgspec.msgpack.encode, [*lists, Progress(progress.routed, progress.given_up)]))


def _name_of(partition: tuple[str, int]) -> str:
    return f"{partition[0]}/{partition[1]}"
