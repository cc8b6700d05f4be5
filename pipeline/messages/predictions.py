"""What became of some Events, as typed columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints, Objects, objects
from priorflow.pipeline.messages.coded import Coded
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.messages.refusals import Refusals


@dataclass(frozen=True, slots=True)
class Answers:
    """Predictions over one set of classes. With no classes there was no model, and `reason` says why."""

    events: Events
    models: Coded[str | None]
    classes: tuple[str, ...]
    probabilities: Floats  # (event, class)
    priors: Floats  # (event, class)
    chosen: Ints
    unadjusted: Ints
    reason: str | None = None

    @staticmethod
    def without_model(events: Events, reason: str) -> Answers:
        shares, first = np.empty((len(events), 0)), np.zeros(len(events), np.int64)
        return Answers(events, Coded([None], first), (), shares, shares, first, first, reason)

    @property
    def labels(self) -> Objects:
        return objects(self.classes or [None])[self.chosen]

    @property
    def unadjusted_labels(self) -> Objects:
        return objects(self.classes or [None])[self.unadjusted]


@dataclass(slots=True)
class Predictions:
    """Each event is answered, refused or waiting. An example that is none of these has been learnt from."""

    answers: list[Answers] = field(default_factory=list)  # each stream's in their order
    refused: Refusals = field(default_factory=dict)
    waiting: Events | None = None  # for their streams' trainings

    def __len__(self) -> int:
        return sum(len(answers.events) for answers in self.answers)

    @property
    def rows(self) -> Ints:
        return np.sort(np.concatenate([np.empty(0, np.int64), *(answers.events.rows for answers in self.answers)]))

    def column(self, read: Callable[[Answers], Sequence[Any] | Objects]) -> Objects:
        """One value for each prediction, in the order of their events."""
        if not self.answers:
            return objects([])
        parts = [part if isinstance(part := read(answers), np.ndarray) else objects(part) for answers in self.answers]
        order = np.concatenate([answers.events.rows for answers in self.answers]).argsort(kind="stable")
        return np.concatenate(parts)[order]
