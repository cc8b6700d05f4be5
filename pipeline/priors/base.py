"""What every tracker offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.priors.calibration import Calibration
from priorflow.pipeline.priors.decision import EVENT, EVENTS, HEADER, decide

__all__ = ["EVENT", "Estimate", "Tracked", "Tracker", "retraction_of"]


def retraction_of(labels: Ints) -> Ints:
    """Return what to give in place of these labels, with the same scores and times, to take them back."""
    return -2 - labels


class Tracked(NamedTuple):
    """For a labelled row, these hold what would have been predicted before learning from it."""

    probabilities: Floats  # (row, class)
    priors: Floats  # (row, class), from earlier rows only
    chosen: Ints


class Estimate(NamedTuple):
    prior: Floats
    low: Floats | None = None  # the 90% credible interval, for trackers that have one
    high: Floats | None = None
    trust: float = 1.0
    change_points: int = 0
    last_change_event: int | None = None  # how many events came before it was detected
    last_change_time: float | None = None
    ignored_labels: tuple[int, ...] = ()  # columns of classes whose labels look chosen by outcome, and are set aside


class Tracker(ABC):
    """Adjusts scores to a stream's class mix. It holds no stream's state, so one tracker serves many streams.

    A state is one flat array: the decision's header, then the tracker's own body.
    """

    def __init__(self, calibration: Calibration, positive: int | None) -> None:
        self.calibration = calibration
        self.classes = len(calibration.training_prior)
        self.positive = -1 if positive is None else positive

    def start(self) -> Floats:
        return self._first_state.copy()

    def run(self, state: Floats, scores: Floats, times: Floats, labels: Ints) -> Tracked:
        """Predict each row, then learn from it, changing `state`.

        Scores are finite, not negative and not all zero in a row. A time may be NaN. A label is a column, `EVENT`,
        or `retraction_of` a column. A labelled row has its event's scores and its event's time.
        """
        tracked = self._begin((state,), scores, times, labels)
        self._advance(state, np.ascontiguousarray(times), np.ascontiguousarray(labels), *tracked)
        return tracked

    def run_each(
        self, states: Sequence[Floats], ends: Sequence[int], scores: Floats, times: Floats, labels: Ints
    ) -> Tracked:
        """Like `run`, for many streams. Each has the rows from the end of the one before to its own end."""
        probabilities, priors, chosen = tracked = self._begin(states, scores, times, labels)
        times, labels = np.ascontiguousarray(times), np.ascontiguousarray(labels)
        for state, own in zip(states, map(slice, [0, *ends], ends), strict=True):
            self._advance(state, times[own], labels[own], probabilities[own], priors[own], chosen[own])
        return tracked

    def estimate(self, state: Floats) -> Estimate:
        return self._estimate(state[HEADER:])

    def restored(self, saved: Floats) -> Floats:
        """Return a state in today's layout, from one that this tracker saved in this release or an earlier one."""
        return saved

    def resume(self, old: Tracker, old_state: Floats, columns: Ints) -> Floats:
        """Return a state that carries on from another tracker's. Class k was its column `columns[k]`, or -1 if new."""
        state = self.start()
        state[EVENTS] = old_state[EVENTS]
        if self.positive >= 0 and columns[self.positive] == old.positive:
            state[:HEADER] = old_state[:HEADER]
        self._carry_over(state, old, old_state, columns)
        return state

    def _begin(self, states: Sequence[Floats], scores: Floats, times: Floats, labels: Ints) -> Tracked:
        """Return room for the answers, with likelihood ratios in place of the probabilities."""
        rows, sizes = len(labels), set(map(len, states))
        if scores.shape != (rows, self.classes) or len(times) != rows or sizes != {len(self._first_state)}:
            raise PriorflowError(
                f"Scores of shape {scores.shape}, {len(times)} times, {rows} labels and a state of {max(sizes)} "
                f"numbers do not fit this tracker of {self.classes} classes. Use a state that it started."
            )
        ratios = self.calibration.ratios(np.ascontiguousarray(scores))
        return Tracked(ratios, np.empty(scores.shape), np.empty(rows, np.int64))

    def _advance(
        self, state: Floats, times: Floats, labels: Ints, ratios: Floats, priors: Floats, chosen: Ints
    ) -> None:
        self._track(state[HEADER:], ratios, times, labels, priors)
        decide(state, ratios, labels, self.positive, chosen)

    def _rearranged(self, shares: Floats, columns: Ints) -> Floats:
        """Put distributions over the old classes, one per column, in the new order. New classes enter as trained."""
        trained = self.calibration.training_prior.reshape(-1, *[1] * (shares.ndim - 1))
        moved: Floats = np.where((columns >= 0).reshape(trained.shape), shares[columns], trained)
        moved /= moved.sum(axis=0)
        return moved

    @cached_property
    def _first_state(self) -> Floats:
        return np.concatenate([np.zeros(HEADER), self._first_body()])

    @abstractmethod
    def _first_body(self) -> Floats: ...

    @abstractmethod
    def _track(self, body: Floats, ratios: Floats, times: Floats, labels: Ints, priors: Floats) -> None:
        """Turn each row of likelihood ratios into probabilities, in place, and write the prior that was used."""

    @abstractmethod
    def _estimate(self, body: Floats) -> Estimate: ...

    @abstractmethod
    def _carry_over(self, state: Floats, old: Tracker, old_state: Floats, columns: Ints) -> None: ...
