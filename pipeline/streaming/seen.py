"""Telling new messages from those that a crash has brought round again."""

from collections.abc import Callable, Sequence

from pipeline.streaming.bundles import Bundle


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

    def take_new(self, bundle: Bundle) -> Bundle:
        """Return the bundle without its repeats, and remember the rest."""
        lasts = dict(zip(bundle.partitions, bundle.offsets, strict=True))
        origins = {partition: f"{bundle.topic_id}/{partition}" for partition in lasts}
        firsts = {partition: bundle.offsets[bundle.partitions.index(partition)] for partition in lasts}
        if any(first <= self._highest.get(origins[partition], -1) for partition, first in firsts.items()):
            streams = self._streams_of(bundle.messages)
            seen = {stream: self.of(stream) for stream in set(streams)}
            places = enumerate(zip(streams, bundle.partitions, bundle.offsets, strict=True))
            bundle = bundle.take(
                [row for row, (stream, at, offset) in places if offset > seen[stream].get(origins[at], -1)]
            )
        reached = {origins[partition]: last for partition, last in lasts.items()}
        _raise_to(self._since_recovery, reached)
        _raise_to(self._highest, reached)
        return bundle


def _raise_to(marks: dict[str, int], others: dict[str, int]) -> dict[str, int]:
    for origin, offset in others.items():
        marks[origin] = max(offset, marks.get(origin, -1))
    return marks
