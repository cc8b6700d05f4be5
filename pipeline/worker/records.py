"""Kafka records in bulk: as they were fetched, and packed for sending. Built on private parts of aiokafka."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Protocol, Self

from aiokafka.consumer import fetcher
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from priorflow.pipeline.worker.framing import BATCH_BYTES

Headers = Sequence[tuple[str, bytes]]


class Record(Protocol):
    offset: int
    timestamp: int  # milliseconds
    key: bytes | None
    value: bytes | None


class Fetched:
    """One of a producer's batches, still packed. Its records can be read once."""

    __slots__ = ("_batch", "first", "offset")

    def __init__(self, batch: Any, first: int) -> None:
        self._batch = batch
        self.first = first  # a fetch can begin in the middle of a batch
        self.offset: int = batch.next_offset - 1  # of its last record

    @classmethod
    def from_sent(cls, sent: Any, first: int) -> Self:
        """What a fetch would bring of a batch that Kafka has taken at this offset."""
        return cls(MemoryRecords(first.to_bytes(8) + sent._build()[8:]).next_batch(), first)

    def __iter__(self) -> Iterator[Record]:
        records: Iterator[Record] = iter(self._batch)
        if self.first > self._batch.base_offset:
            return (record for record in records if record.offset >= self.first)
        return records


def records_of(fetched: Iterable[Fetched]) -> list[Record]:
    return list(chain.from_iterable(fetched))


def keep_fetches_packed() -> None:
    """Have aiokafka hand over Fetched batches in place of records, which it would wrap one by one at great cost."""
    fetcher.PartitionRecords = _PackedRecords


class _AsOneRecord:
    """Shows aiokafka a batch as holding one record, so that it still checks it and drops it if it was aborted."""

    def __init__(self, batch: Any, position: int) -> None:
        self._batch, self._position = batch, position

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[Fetched]:
        yield Fetched(self._batch, max(self._position, self._batch.base_offset))


class _Batches:
    def __init__(self, batches: Any, position: int) -> None:
        self._batches, self._position = batches, position
        self.has_next = batches.has_next

    def next_batch(self) -> Any:
        batch = self._batches.next_batch()
        return batch if batch.is_control_batch else _AsOneRecord(batch, self._position)


class _PackedRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    def __init__(self, partition: object, batches: Any, aborted: object, position: int, *more: object) -> None:
        super().__init__(partition, _Batches(batches, position), aborted, position, *more)

    def _consumer_record(self, partition: object, record: Fetched) -> Fetched:
        return record


def add_record(batches: list[Any], key: bytes | None, value: bytes | None, headers: Headers = ()) -> None:
    """Add to the last of one partition's batches, or to a new one if that is full."""
    while not batches or batches[-1].append(timestamp=None, key=key, value=value, headers=list(headers)) is None:
        batches.append(BatchBuilder(BATCH_BYTES, 0))
