"""Storing one stream's share of a batch, and knowing which entries waited at each point of it."""

from typing import NamedTuple

import msgspec
import numpy as np

from priorflow.pipeline.arrays import Ints
from priorflow.pipeline.labels.waiting import EVENT, EXAMPLE, Waiting
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.messages.layouts import width_of


class Arrivals(NamedTuple):
    before: range  # the entries that waited when the batch began
    positions: Ints  # of the stream's messages in the batch, which became the entries after those
    firsts: Ints  # the first entry that still waited after each

    def waiting_at(self, position: int) -> range:
        earlier = int(self.positions.searchsorted(position))
        return range(self.firsts[earlier - 1] if earlier else self.before.start, self.before.stop + earlier)


def store_arrivals(
    store: Waiting, events: Events, keys: Ints, positions: Ints, wait: float, keeps_all_inputs: bool
) -> Arrivals:
    before, times = range(store.first, store.end), events.times[positions]
    layouts, labels = events.layouts.take(positions).compacted(), events.labels.take(positions).compacted()
    label_codes = store.codes_of(labels.values)[labels.codes]
    columns = {
        "key": keys[positions],
        "time": times,
        "role": np.where(label_codes, EXAMPLE, EVENT),
        "layout": store.codes_of(layouts.values)[layouts.codes],
        "label": label_codes,
        "scores": events.scores.take(positions, axis=0)[:, : max(map(width_of, layouts.values))],
    }
    needs_inputs = keeps_all_inputs or None in layouts.values
    inputs = list(map(msgspec.msgpack.encode, events.inputs[positions])) if needs_inputs else []
    store.append(len(positions), columns, inputs)
    return Arrivals(before, positions, store.firsts_after(np.where(label_codes, np.nan, times), wait))
