"""Putting labels that were kept apart back among the events, where they would have come."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from priorflow.pipeline.labels.waiting import VOTERS
from priorflow.pipeline.messages.events import Events


class LabelQueue:
    """A label comes once the events have passed its time. One with no time comes first, and so waits for its event."""

    def __init__(self, labels: Events) -> None:
        times = np.nan_to_num(labels.times, nan=-np.inf)
        order = times.argsort(kind="stable")
        self._labels, self._times, self._taken = labels.take(order), times[order], 0
        self._latest, self._clock = np.full(VOTERS - 1, -np.inf), -np.inf

    def among(self, events: Events) -> Events:
        """Return the events with the labels that are due. Rows stay as they are."""
        if not len(events):
            return events
        times = np.concatenate([self._latest, np.nan_to_num(events.times, nan=-np.inf)])
        # The middle one of the latest times, so that a stray date brings no label forward.
        middles = np.sort(sliding_window_view(times, VOTERS), axis=1)[:, VOTERS // 2]
        clocks = np.maximum.accumulate(np.maximum(middles, self._clock))
        self._latest, self._clock = times[1 - VOTERS :], clocks[-1]
        due = np.arange(self._taken, self._times.searchsorted(self._clock, "right"))
        self._taken += len(due)
        places = np.concatenate([clocks.searchsorted(self._times[due]), np.arange(len(events))])
        return Events.joined([self._labels.take(due), events]).take(places.argsort(kind="stable"))

    def rest(self) -> Events:
        """Those that are later than every event."""
        return self._labels.take(np.arange(self._taken, len(self._labels)))
