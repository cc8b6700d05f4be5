"""Telling new messages from those that a crash has brought round again."""

import numpy as np

from priorflow.pipeline.kafka.records import offset_ranges
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.worker.bundles import Bundle


class Seen:
    """The highest offset taken from each input partition.

    One number is enough, because the router never leaves a gap: whatever it sends, all earlier messages of that
    input partition are already there.
    """

    def __init__(self) -> None:
        self._since_recovery: dict[str, int] = {}
        self._recovered: dict[str, dict[str, int]] = {}  # by stream: a crash can leave some saved and some not
        self._highest: dict[str, int] = {}  # of both

    def recover(self, stream: str, seen: dict[str, int]) -> None:
        self._recovered[stream] = seen
        _raise_to(self._highest, seen)

    def of(self, stream: str) -> dict[str, int]:
        return _raise_to(dict(self._since_recovery), self._recovered.get(stream, {}))

    def take_new(self, bundle: Bundle, events: Events) -> Events:
        """Remember the bundle, and return those of its events that their streams have not counted."""
        origins = {f"{bundle.topic_id}/{at}": own for at, own in offset_ranges(bundle.places).items()}
        if any(first <= self._highest.get(origin, -1) for origin, (first, _) in origins.items()):
            seen = {stream: self.of(stream) for stream in events.streams.values}
            places = zip(events.streams.tolist(), bundle.places[events.rows].tolist(), strict=True)
            new = [offset > seen[stream].get(f"{bundle.topic_id}/{at}", -1) for stream, (at, offset, _) in places]
            events = events.where(np.array(new, bool))
        reached = {origin: last for origin, (_, last) in origins.items()}
        _raise_to(self._since_recovery, reached)
        _raise_to(self._highest, reached)
        return events


def _raise_to(marks: dict[str, int], others: dict[str, int]) -> dict[str, int]:
    for origin, offset in others.items():
        marks[origin] = max(offset, marks.get(origin, -1))
    return marks
