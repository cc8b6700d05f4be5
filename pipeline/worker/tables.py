"""A Faust table whose changelog is written and read in batches."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import faust
from faust.types import TP

from priorflow.pipeline.worker.records import Fetched, add_record, records_of
from priorflow.pipeline.worker.transport import BatchProducer

KEPT_BYTES = 10_000_000


class BatchTable(faust.Table[int, dict[bytes, bytes]]):
    """Holds the live records of this worker's partitions, so that the next assignment need not read them again.

    They double what the engines hold, so past a fixed size a partition's are given up.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._read_up_to: dict[int, int] = {}

    def changelog(self, partition: int) -> TP:
        return TP(self.changelog_topic.get_topic_name(), partition)

    def records(self, partition: int) -> dict[bytes, bytes]:
        return cast(dict[bytes, bytes], self.data.setdefault(partition, {}))

    def unread_from(self, partition: int) -> int:
        return self._read_up_to.get(partition, 0)

    def absorb(self, partition: int, fetched: Sequence[Fetched]) -> None:
        self._apply(partition, {record.key or b"": record.value for record in records_of(fetched)})
        self._read_up_to[partition] = fetched[-1].offset + 1

    async def write(self, partition: int, changes: Mapping[bytes, bytes | None]) -> None:
        """Set or, with None, delete records: in Kafka first, and then here."""
        producer, topic = cast(BatchProducer, self.app.producer), self.changelog(partition).topic
        batches: list[Any] = []
        for key, value in changes.items():
            add_record(batches, key, value)
        read_up_to = self.unread_from(partition)
        for batch in batches:
            if await producer.deliver(topic, {partition: batch}) == [read_up_to]:  # nobody else wrote in between
                read_up_to += batch.record_count()
        if changes and partition in self.data:
            self._apply(partition, changes)
            self._read_up_to[partition] = read_up_to
            self.trim(partition)

    def trim(self, partition: int) -> None:
        """Give up this partition's records if the table is too large."""
        if sum(sum(map(len, records.values())) for records in self.data.values()) > KEPT_BYTES:
            self.keep_only(self.data.keys() - {partition})

    def keep_only(self, partitions: Iterable[int]) -> None:
        for partition in set(self.data) - set(partitions):
            del self.data[partition]
            self._read_up_to.pop(partition, None)

    def _apply(self, partition: int, changes: Mapping[bytes, bytes | None]) -> None:
        held = self.records(partition)
        for key, value in changes.items():
            if value is None:
                held.pop(key, None)
            else:
                held[key] = value
