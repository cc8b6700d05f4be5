"""Faust tables whose changelogs are written at checkpoints and read in bulk.

Faust would write a record at each change, and recover a few thousand a second with an assignor that librdkafka lacks.
"""

import asyncio
from collections.abc import Collection, Mapping
from typing import Any, cast, override

import faust
from faust.tables.manager import TableManager

from priorflow.pipeline.kafka.cluster import Cluster
from priorflow.pipeline.kafka.driver import Producer
from priorflow.pipeline.kafka.reader import read_table


class CheckpointedTable[Value](faust.Table[str, Value]):
    """Holds live objects by stream. `stored.py` says how they become the changelog's records."""

    def write_changelog(self, partition: int, records: Mapping[bytes, bytes | None]) -> None:
        """None deletes a record."""
        if records:
            topic, producer = self.changelog_topic.get_topic_name(), cast(Producer, self.app.producer)
            producer.sender.send(topic, list(records.values()), list(records), partition)

    async def read_changelog(self, cluster: Cluster, partitions: Collection[int]) -> dict[int, dict[bytes, bytes]]:
        """Each partition's live records."""

        def read() -> dict[int, dict[bytes, bytes]]:
            found: dict[Any, dict[bytes, bytes]] = {partition: {} for partition in partitions}
            for record in read_table(cluster, self.changelog_topic.get_topic_name(), partitions):
                if (value := record.value()) is None:
                    found[record.partition()].pop(record.key() or b"", None)
                else:
                    found[record.partition()][record.key() or b""] = value
            return found

        return await asyncio.to_thread(read)

    @override
    def on_key_get(self, *change: Any) -> None:
        """Nothing is written, or counted, until a checkpoint."""

    on_key_set = on_key_del = on_clear = on_key_get  # type: ignore[assignment]


class TablesWithoutRecovery(TableManager):
    """The app recovers its tables itself, when it is assigned partitions."""

    @override
    async def on_start(self, *arguments: Any) -> None:
        pass

    wait_until_tables_registered = on_rebalance = on_start  # type: ignore[assignment]

    @override
    def on_partitions_revoked(self, revoked: object) -> None:
        pass
