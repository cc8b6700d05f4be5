"""Turns a label by id into its event repeated with that label, which is all that the engine needs to know.

The last label for an id wins and counts once: a repeat is dropped, and a correction takes back the earlier label first.
With `--unlabelled`, labels are kept until their events' waits end, and then all are taught in their events' order.
Teaching sooner would show the engine each day's reported cases days before its unreported ones.
"""

from collections.abc import Callable
from typing import Any

from priorflow.pipeline.labels.directory import ENTRY_BYTES, Directory
from priorflow.pipeline.labels.early import EarlyLabels
from priorflow.pipeline.labels.matching import Joined, Matching, Rules
from priorflow.pipeline.labels.waiting import Waiting
from priorflow.pipeline.limits import MAX_WAITING_BYTES
from priorflow.pipeline.messages.events import Events

_ENTRIES_BETWEEN_CHECKS = 1_000  # of the limit


class LabelJoin:
    """For streams whose messages come in one order, together with every label that might be theirs."""

    def __init__(self, rules: Rules, stores: dict[str, Waiting]) -> None:
        """`stores` may be shared with other joins."""
        self.rules, self.stores = rules, stores
        self.early, self.directory = EarlyLabels(), Directory(stores)
        self._in_use: set[str] = set()
        self._unchecked = 0

    def join(
        self,
        events: Events,
        ticket_of: Callable[[int], Any],
        is_new: Callable[[str | None, int], bool] = lambda stream, row: True,
    ) -> Joined:
        """Both take a label's row. `is_new` says whether a stream, or with None the join, has yet to count it."""
        joined = Matching(self.rules, self.directory, self.early, events).joined(ticket_of, is_new)
        self._in_use |= joined.streams
        self._unchecked += len(events)
        return joined

    def release(self) -> None:
        """The engine has taken all that `join` gave. Past the limit, the largest streams' oldest events go."""
        for name in self._in_use:
            self.stores[name].first_needed = self.stores[name].first
            self.stores[name].drop_unused_values()
        self._in_use = set()
        if self._unchecked > max(_ENTRIES_BETWEEN_CHECKS, 10 * len(self.stores)):
            self._unchecked = 0
            while sum(map(_size, self.stores.values())) > MAX_WAITING_BYTES:
                store = max(self.stores.values(), key=_size)
                count = (store.end - store.first) // 20 + 1
                store.forget(store.first + count)
                store.first_needed, store.cut_short = store.first, store.cut_short + count


def _size(store: Waiting) -> int:
    return store.nbytes + ENTRY_BYTES * (store.end - store.first)
