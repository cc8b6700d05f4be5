"""Telling new messages from those that a crash has brought round again."""

from collections.abc import Callable, Sequence

import numpy as np

from priorflow.pipeline.worker.bundles import Bundle


class Seen:
    """The highest offset taken from each input partition.

    One number is enough, because the router never leaves a gap: whatever it sends, all earlier messages of that
    input partition are already there.
    """

    def __init__(self, streams_of: Callable[[Sequence[bytes]], list[str]]) -> None:
        self._streams_of = streams_of
        self._since_recovery: dict[str, int] = {}
        self._recovered: dict[str, dict[str, int]] = {}  # by stream: a crash can leave some saved and some not
        self._highest: dict[str, int] = {}  # of both

    def recover(self, stream: str, seen: dict[str, int]) -> None:
        self._recovered[stream] = seen
        _raise_to(self._highest, seen)

    def of(self, stream: str) -> dict[str, int]:
        return _raise_to(dict(self._since_recovery), self._recovered.get(stream, {}))

    def take_new(self, bundle: Bundle) -> tuple[Bundle, set[str]]:
        """Remember the bundle. Return it without its repeats and, if it may have had any, its streams."""
        partitions, offsets = bundle.places["partition"], bundle.places["offset"]
        origins = {
            partition: f"{bundle.topic_id}/{partition}" for partition in np.bincount(partitions).nonzero()[0].tolist()
        }
        reached, seen, repeats = {}, {}, False
        for partition, origin in origins.items():
            own = offsets[partitions == partition]
            reached[origin], repeats = int(own[-1]), repeats or own[0] <= self._highest.get(origin, -1)
        if repeats:
            streams = self._streams_of(bundle.messages)
            seen = {stream: self.of(stream) for stream in set(streams)}
            places = enumerate(zip(streams, partitions.tolist(), offsets.tolist(), strict=True))
            new = [row for row, (stream, at, offset) in places if offset > seen[stream].get(origins[at], -1)]
            bundle = bundle.take(new)
        _raise_to(self._since_recovery, reached)
        _raise_to(self._highest, reached)
        return bundle, set(seen)


def _raise_to(marks: dict[str, int], others: dict[str, int]) -> dict[str, int]:
    for origin, offset in others.items():
        marks[origin] = max(offset, marks.get(origin, -1))
    return marks
