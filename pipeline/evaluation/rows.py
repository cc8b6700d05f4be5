"""Events with what only an evaluation may know of them, and labels that are sent late."""

from dataclasses import dataclass, replace

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints, Objects
from priorflow.pipeline.messages.coded import Coded
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.messages.refusals import Refusals


@dataclass(frozen=True)
class Rows:
    """Consecutive events, whose `rows` are their lines in their file."""

    events: Events
    truth: Objects
    true_priors: Floats | None
    refused: Refusals  # the lines among them that are no events

    def __len__(self) -> int:
        return len(self.events)

    def cut(self, start: int, end: int | None = None) -> Rows:
        own = np.arange(len(self))[start:end]
        priors = None if self.true_priors is None else self.true_priors[own]
        return Rows(self.events.take(own), self.truth[own], priors, {} if start else self.refused)

    def examples(self, positions: Ints) -> Events:
        return replace(self.events.take(positions), labels=Coded.of(self.truth[positions].tolist()))


class LateLabels:
    """Repeats a random share of the events with their labels, `delay` events later."""

    def __init__(self, share: float, delay: int, seed: int) -> None:
        self.share, self.delay = share, delay
        self._random = np.random.default_rng(seed)
        self._waiting: list[Events] = []  # their rows are the events that they will follow, counted from the next

    def mix(self, rows: Rows, events: Events) -> Events:
        """Return the rows' events, which are numbered from 0, with the labels that fall due among them."""
        drawn = np.flatnonzero((self._random.random(len(rows)) < self.share) & np.not_equal(rows.truth, np.array(None)))
        labels = Events.joined([*self._waiting, replace(rows.examples(drawn), rows=drawn + self.delay)])
        later = labels.where(labels.rows >= len(rows))
        self._waiting = [replace(later, rows=later.rows - len(rows))]
        mixed = Events.joined([events, labels.where(labels.rows < len(rows))])
        return mixed.take(mixed.rows.argsort(kind="stable"))
