"""One batch on its way through the join."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from priorflow.pipeline.arrays import Ints
from priorflow.pipeline.labels.arrivals import Arrivals, store_arrivals
from priorflow.pipeline.labels.directory import Directory, keys_of
from priorflow.pipeline.labels.early import EarlyLabels, Label
from priorflow.pipeline.labels.waiting import EVENT, EXAMPLE, VOID, Waiting
from priorflow.pipeline.limits import MAX_STREAMS
from priorflow.pipeline.messages.coded import Coded
from priorflow.pipeline.messages.events import UNSENT, Events


class Rules(NamedTuple):
    wait: float  # seconds of event time
    unlabelled: str | None
    keeps_all_inputs: bool  # for a model that ignores the scores which events bring
    accepts: Callable[[bool, str], bool]  # whether a stream with or without scores can take this label


@dataclass
class Joined:
    events: Events  # with no label by id among them
    matched: list[Any] = field(default_factory=list)  # tickets of the labels that found their events, early ones too
    no_room: list[Any] = field(default_factory=list)  # and of those that could not wait for them
    streams: set[str] = field(default_factory=set)  # whose waiting events have changed


class _Lesson(NamedTuple):
    """An example to be made from an entry."""

    after: int  # the position of the message that it follows
    entry: int
    row: int
    label: str
    retracts: bool


class Matching:
    """All events are stored at once. Then the few messages that share an id with another are gone through in order."""

    def __init__(self, rules: Rules, directory: Directory, early: EarlyLabels, events: Events) -> None:
        self._rules, self._directory, self._early = rules, directory, early
        self._events, self._stores = events, directory.stores
        self._keys, self._only_labels = keys_of(events.ids), events.only_labels
        self._entries = np.full(len(events), -1)
        self._references = np.full(len(events), -1)
        self._passed_on = ~self._only_labels
        self._lessons: defaultdict[str, list[_Lesson]] = defaultdict(list)
        self._arrivals: dict[str, Arrivals] = {}
        self._result = Joined(events)

    def joined(self, ticket_of: Callable[[int], Any], is_new: Callable[[str | None, int], bool]) -> Joined:
        self._store_events()
        for position, references in sorted(self._namesakes().items()):
            owners = [
                owner for owner in map(self._directory.owner, sorted(references)) if self._waits(*owner, position)
            ]
            if self._only_labels[position]:
                self._match_label(position, owners, ticket_of, is_new)
            else:
                self._match_event(position, owners)
        parts = [(np.flatnonzero(self._passed_on), replace(self._events, entries=self._entries).where(self._passed_on))]
        parts += [self._examples(stream, lessons) for stream, lessons in self._lessons.items()]
        parts += [*self._end_waits(stream, arrivals) for stream, arrivals in self._arrivals.items()]
        order = np.concatenate([after for after, _ in parts]).argsort(kind="stable")
        self._result.events = (
            Events.joined([events for _, events in parts]).take(order) if len(parts) > 1 else parts[0][1]
        )
        self._result.streams.update(self._arrivals)
        return self._result

    def _store_events(self) -> None:
        events, directory = self._events, self._directory
        storable = np.flatnonzero(~self._only_labels & np.not_equal(events.ids, np.array(None)))
        for stream, own in events.streams.take(storable).groups():
            if stream not in self._stores and len(self._stores) < MAX_STREAMS:
                self._stores[stream] = Waiting()
            if store := self._stores.get(stream):
                directory.include(stream)
                positions, rules = storable[own], self._rules
                self._entries[positions] = np.arange(store.end, store.end + len(positions))
                self._references[positions] = directory.references(stream, self._entries[positions])
                self._arrivals[stream] = store_arrivals(
                    store, events, self._keys, positions, rules.wait, rules.keeps_all_inputs
                )
        directory.add(self._keys[self._entries >= 0], self._references[self._entries >= 0])

    def _namesakes(self) -> dict[int, list[int]]:
        """By position, the other entries that have its id. Also the positions that early labels might be for."""
        found: defaultdict[int, list[int]] = defaultdict(list)
        for positions, references in self._directory.find(self._keys):
            others = (references != self._references[positions]) & (self._only_labels | (self._entries >= 0))[positions]
            for position, reference in zip(positions[others].tolist(), references[others].tolist(), strict=True):
                found[position].append(reference)
        wanted = set(self._keys[self._only_labels].tolist())
        if early := self._early.by_key:
            wanted |= early.keys() & self._keys.tolist()
        also = np.isin(self._keys, np.fromiter(wanted, np.int64)) & (self._only_labels | (self._entries >= 0))
        return {position: [] for position in np.flatnonzero(also).tolist()} | found

    def _waits(self, stream: str, entry: int, position: int) -> bool:
        """Whether the entry had come, and had not left, when the message at this position came."""
        store = self._stores[stream]
        waiting = (
            self._arrivals[stream].waiting_at(position) if stream in self._arrivals else range(store.first, store.end)
        )
        return entry in waiting and store.get("role", entry) != VOID

    def _match_label(
        self,
        position: int,
        owners: list[tuple[str, int]],
        ticket_of: Callable[[int], Any],
        is_new: Callable[[str | None, int], bool],
    ) -> None:
        events, row = self._events, int(self._events.rows[position])
        name, stream = str(events.labels[position]), events.streams[position]
        label = Label(int(self._keys[position]), name, stream, float(events.times[position]), ticket_of(row))
        if owners := [owner for owner in owners if label.fits(owner[0])]:
            self._result.matched.append(label.ticket)
        elif is_new(None, row) and not self._early.add(label):
            self._result.no_room.append(label.ticket)
        for stream, entry in owners:
            if is_new(stream, row):
                self._give_label(stream, _Lesson(position, entry, row, name, retracts=False))

    def _match_event(self, position: int, owners: list[tuple[str, int]]) -> None:
        stream, label, entry = (
            self._events.streams[position],
            self._events.labels[position],
            int(self._entries[position]),
        )
        store = self._stores[stream]
        for earlier in (other for name, other in owners if name == stream):
            # An event that is sent again takes the first one's place, unless that has its label already.
            entry, void = (earlier, entry) if label or store.label_of(earlier) else (entry, earlier)
            store.relabel(void, None, VOID)
            if label:
                self._passed_on[position] = False
                self._give_label(stream, _Lesson(position, entry, int(self._events.rows[position]), label, False))
        for early in self._early.take(int(self._keys[position]), stream):
            # A whole example is the later word. A label of an unknown class stays unmatched, so that it is reported.
            if label or self._give_label(stream, _Lesson(position, entry, UNSENT, early.name, retracts=False)):
                self._result.matched.append(early.ticket)
            else:
                self._early.add(early)

    def _give_label(self, stream: str, lesson: _Lesson) -> bool:
        """False if it names a class that the model lacks. The engine hears of that at once, so that it can say so."""
        store, rules = self._stores[stream], self._rules
        earlier, role = store.label_of(lesson.entry), store.get("role", lesson.entry)
        is_known = rules.accepts(store.get("layout", lesson.entry) > 0, lesson.label)
        is_held = role == EVENT and bool(rules.unlabelled)  # until its wait ends
        self._result.streams.add(stream)
        if lesson.label != earlier:
            store.relabel(lesson.entry, lesson.label, role if is_known else EXAMPLE)
            if earlier and not is_held:
                self._lessons[stream].append(lesson._replace(row=UNSENT, label=earlier, retracts=True))
            if not (is_held and is_known):
                self._lessons[stream].append(lesson)
        return is_known

    def _examples(self, stream: str, lessons: list[_Lesson]) -> tuple[Ints, Events]:
        after, entries, rows, labels, retractions = zip(*lessons, strict=True)
        examples = self._stores[stream].repeated(stream, np.array(entries), np.array(rows), Coded.of(labels))
        return np.array(after), replace(examples, retractions=np.array(retractions))

    def _end_waits(self, stream: str, arrivals: Arrivals) -> list[tuple[Ints, Events]]:
        """With `--unlabelled`, each event that leaves becomes an example, after the event that ended its wait."""
        store, unlabelled, parts = self._stores[stream], self._rules.unlabelled, []
        if unlabelled and len(entries := np.arange(store.first, arrivals.firsts[-1])):
            entries = entries[store.get("role", entries) == EVENT]
            given = Coded(store.values, store.get("label", entries)).compacted()
            labels = Coded.of([label or unlabelled for label in given.values]).take(given.codes)
            after = arrivals.positions[arrivals.firsts.searchsorted(entries, "right")]
            parts.append((after, store.repeated(stream, entries, np.full(len(entries), UNSENT), labels)))
        store.forget(int(arrivals.firsts[-1]))
        return parts
