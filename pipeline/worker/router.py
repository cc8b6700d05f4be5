"""Brings each stream's messages together in one partition of the by-stream topic, however they were keyed.

That topic fixes their order once and for all, which is why a prediction made again after a crash is the same.
"""

import time
from collections import defaultdict
from dataclasses import replace

import numpy as np
from confluent_kafka import murmur2

from priorflow.pipeline.arrays import Ints
from priorflow.pipeline.kafka.records import Records, offset_ranges
from priorflow.pipeline.kafka.topics import Topics
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.messages.refusals import Refusals, too_large
from priorflow.pipeline.worker.bundles import pack_bundles


def lane_of(stream: str, lanes: int) -> int:
    """Where Java's clients would put a record with this key."""
    return murmur2(stream.encode(), lanes)


def bundles_by_lane(
    records: Records, events: Events, topics: Topics, refused: Refusals, joins_labels: bool
) -> dict[int, list[bytes]]:
    """A label by id goes to every lane, dated now. An event that fits in no bundle is added to `refused`."""
    by_stream, bundles = topics.known[topics.cluster.by_stream], defaultdict(list)
    lanes = np.array([lane_of(name, by_stream.partitions) for name in events.streams.values], np.int64)[
        events.streams.codes
    ]
    order = _merged_clock(records)[events.rows].argsort(kind="stable")
    everywhere = events.only_labels & joins_labels
    events = replace(events, times=np.where(everywhere, time.time(), events.times))
    for lane in range(by_stream.partitions) if everywhere.any() else np.bincount(lanes).nonzero()[0].tolist():
        own = events.take(order[((lanes == lane) | everywhere)[order]])
        for packed, bundle in pack_bundles(records, own, topics.known[records.topic].id, by_stream.record_bytes):
            if len(bundle) <= by_stream.record_bytes:
                bundles[lane].append(bundle)
            else:
                refused[int(packed.rows[0])] = too_large(len(bundle), by_stream.record_bytes)
    return bundles


def _merged_clock(records: Records) -> Ints:
    """Sorting by this merges the partitions by timestamp, and keeps the order within each."""
    partitions, clock = records.places["partition"], records.places["timestamp"].copy()
    for partition in offset_ranges(records.places):
        clock[partitions == partition] = np.maximum.accumulate(clock[partitions == partition])
    return clock
