"""From an id to the waiting events that have it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from priorflow.pipeline.arrays import Ints, Objects
from priorflow.pipeline.labels.waiting import Waiting
from priorflow.pipeline.memory import give_back_memory
from priorflow.pipeline.messages.wire import Id

ENTRY_BYTES = 16
_ENTRY_BITS = 44  # a reference is a stream's number, and then an entry's
_RUN_RATIO = 8  # each run is this many times as long as the next, at least


def keys_of(ids: Objects) -> Ints:
    """A 64-bit hash stands for each id. Saved state holds them, so it may not change.

    >>> len(set(keys_of(np.array([7, "7", 7.0, "07"], object))))
    2
    """
    texts = [id if type(id) is str else _spelt(id) for id in ids.tolist()]
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, texts)), np.uint64, len(texts)).view(np.int64)


def _spelt(id: Id) -> str:
    return str(int(id) if isinstance(id, float) and id.is_integer() else id)


class _Run(NamedTuple):
    keys: Ints  # ascending
    references: Ints


class Directory:
    """A few sorted arrays, where a dict would take ten times the room. Entries that have left go as they are merged."""

    def __init__(self, stores: dict[str, Waiting]) -> None:
        self.stores = stores
        self._streams: list[str] = []
        self._numbers: dict[str, int] = {}
        self._runs: list[_Run] = []

    def include(self, stream: str) -> None:
        """Take on a stream, with any events that were restored for it."""
        if stream not in self._numbers:
            self._numbers[stream] = len(self._streams)
            self._streams.append(stream)
            store = self.stores[stream]
            keys = store.span("key", range(store.first, store.end))
            run = _Run(keys[order := keys.argsort()], order)
            order += self.references(stream, np.array(store.first))  # in place, since there can be millions
            self._add_run(run)

    def references(self, stream: str, entries: Ints) -> Ints:
        return entries + (self._numbers[stream] << _ENTRY_BITS)

    def owner(self, reference: int) -> tuple[str, int]:
        """Its stream and entry."""
        number, entry = divmod(reference, 1 << _ENTRY_BITS)
        return self._streams[number], entry

    def add(self, keys: Ints, references: Ints) -> None:
        order = keys.argsort()
        self._add_run(_Run(keys[order], references[order]))

    def find(self, keys: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Yield positions among the keys, and a reference that each of them has. A key can have several."""
        order = keys.argsort()  # sorted keys are found several times quicker
        for run in self._runs:
            positions, places = order, run.keys.searchsorted(keys[order])
            while len(positions):
                found = (run.keys.take(places, mode="clip") == keys[positions]) & (places < len(run.keys))
                positions, places = positions[found], places[found]
                yield positions, run.references[places]
                places = places + 1

    def _add_run(self, run: _Run) -> None:
        while self._runs and len(self._runs[-1].keys) < _RUN_RATIO * len(run.keys):
            run = self._merged(list(self._runs.pop()), run)
        self._runs += [run] if len(run.keys) else []

    def _merged(self, older: list[Ints], newer: _Run) -> _Run:
        """`older` is replaced one column at a time, since the largest run is most of the directory."""
        if len(older[0]) > len(self._streams):
            firsts = np.array([self.references(name, np.array(self.stores[name].first)) for name in self._streams])
            live = np.concatenate([part >= firsts[part >> _ENTRY_BITS] for part in np.array_split(older[1], 16)])
            for column in () if live.all() else range(2):
                older[column] = older[column][live]
        places = older[0].searchsorted(newer.keys)
        for column in range(2):
            older[column] = np.insert(older[column], places, newer[column])
            give_back_memory(len(older[0]))
        return _Run(*older)
