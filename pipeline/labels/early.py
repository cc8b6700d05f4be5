"""Labels that have come before their events."""

from collections.abc import Iterator
from typing import Any

import msgspec

from priorflow.pipeline.limits import MAX_EARLY_LABELS
from priorflow.pipeline.messages.spelling import DEFAULT_STREAM


class Label(msgspec.Struct, array_like=True, gc=False):
    key: int  # of its id
    name: str
    stream: str  # the default one stands for any
    arrival: float
    ticket: Any  # what the caller knows its message by

    def fits(self, stream: str) -> bool:
        return self.stream in (DEFAULT_STREAM, stream)


class EarlyLabels:
    def __init__(self) -> None:
        self.by_key: dict[int, list[Label]] = {}

    def __iter__(self) -> Iterator[Label]:
        return (*labels for labels in self.by_key.values())

    def add(self, label: Label) -> bool:
        """False if there is no room for it."""
        if has_room := len(self.by_key) < MAX_EARLY_LABELS:
            self.by_key.setdefault(label.key, []).append(label)
        return has_room

    def take(self, key: int, stream: str) -> list[Label]:
        """Those for this event, as they came."""
        labels = self.by_key.pop(key, [])
        if others := [label for label in labels if not label.fits(stream)]:
            self.by_key[key] = others
        return [label for label in labels if label.fits(stream)]

    def give_up(self, before: float) -> None:
        """On the labels that arrived before then."""
        kept = ((key, [label for label in labels if label.arrival >= before]) for key, labels in self.by_key.items())
        self.by_key = {key: labels for key, labels in kept if labels}
