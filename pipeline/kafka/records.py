"""Many Kafka records of one topic, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from confluent_kafka import Message
from numpy.typing import NDArray

from priorflow.pipeline.arrays import Floats, Ints, Objects, objects

PLACE = np.dtype([("partition", "<i4"), ("offset", "<i8"), ("timestamp", "<i8")])  # milliseconds

type Places = NDArray[np.void]


@dataclass(frozen=True, slots=True)
class Records:
    topic: str
    places: Places
    keys: Objects  # bytes or None, as are the values
    values: Objects

    @staticmethod
    def of(topic: str, messages: Sequence[Message]) -> Records:
        places, count = np.empty(len(messages), PLACE), len(messages)
        places["partition"] = np.fromiter(map(Message.partition, messages), np.int32, count)
        places["offset"] = np.fromiter(map(Message.offset, messages), np.int64, count)
        places["timestamp"] = np.fromiter([message.timestamp()[1] for message in messages], np.int64, count)
        keys, values = [message.key() for message in messages], [message.value() for message in messages]
        return Records(topic, places, objects(keys), objects(values))

    def __len__(self) -> int:
        return len(self.places)

    def take(self, rows: Ints) -> Records:
        return Records(self.topic, self.places.take(rows), self.keys[rows], self.values[rows])


def arrivals(places: Places) -> Floats:
    """The records' timestamps, in seconds."""
    seconds: Floats = places["timestamp"] / 1000
    return seconds


def offset_ranges(places: Places) -> dict[int, tuple[int, int]]:
    """Each partition's first and last offset."""
    partitions, ranges = places["partition"], {}
    for partition in np.bincount(partitions).nonzero()[0].tolist():
        offsets = places["offset"][partitions == partition]
        ranges[partition] = int(offsets[0]), int(offsets[-1])
    return ranges
