"""What a worker writes, apart from its state: bundles, predictions, reports and dead letters."""

import functools
import logging
import time
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

import msgspec
import numpy as np

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.engine.batch import Outcome, Rejected
from priorflow.pipeline.kafka.topics import Topics
from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.monitoring.monitor import Monitor
from priorflow.pipeline.worker.bundles import Bundle
from priorflow.pipeline.worker.framing import KeyedLines
from priorflow.pipeline.worker.outbox import Outbox
from priorflow.pipeline.worker.records import add_record
from priorflow.pipeline.worker.transport import BatchProducer

log = logging.getLogger("priorflow")

_HEADROOM_BYTES = 10_000


class Outputs:
    def __init__(self, producer: BatchProducer, topics: Topics, monitor: Monitor) -> None:
        cluster = topics.cluster
        self.outboxes = self.bundles, self._predictions, self._reports, self._dead_letters = [
            Outbox(producer, topic, topics.known[topic].partitions)
            for topic in (cluster.by_stream, cluster.predictions, cluster.priors, cluster.dead_letters)
        ]
        self._letter_bytes = topics.dead_letter_bytes - _HEADROOM_BYTES
        self._monitor = monitor
        self._reasons_logged: set[str] = set()

    async def room_for_bundles(self) -> None:
        await self._dead_letters.room()
        await self.bundles.room()

    async def room_for_outcome(self) -> None:
        await self._dead_letters.room()
        await self._predictions.room()

    async def delivered(self) -> None:
        """Wait until Kafka has all that was added so far."""
        for outbox in self.outboxes:
            await outbox.delivered()

    def add_bundle(self, partition: int, packed: bytes) -> None:
        add_record(self.bundles.batches(partition), None, packed)

    def add_outcome(self, outcome: Outcome, sources: Sequence[tuple[int, Bundle]], arrivals: Floats) -> None:
        """The outcome is that of these partitions' bundles, one after the other."""
        bounds = [0, *accumulate(len(bundle.values) for _, bundle in sources)]
        for rows, streams, owners, lines in outcome.answers:
            keyed, cuts = KeyedLines(lines, streams, owners), rows.searchsorted(bounds).tolist()
            for (partition, _), first, end in zip(sources, cuts, cuts[1:], strict=False):
                keyed.add_to(self._predictions.batches(partition), first, end)
        if outcome.rejected:
            for (partition, bundle), first, end in zip(sources, bounds, bounds[1:], strict=False):
                own = [Rejected(row - first, *why) for row, *why in outcome.rejected if first <= row < end]
                self.add_dead_letters(partition, bundle, own)
        answered = np.concatenate([*(arrivals[answer.rows] for answer in outcome.answers), arrivals[:0]])
        examples = len(arrivals) - len(answered) - len(outcome.rejected)
        self._predictions.when_delivered(
            lambda: self._monitor.processed(len(answered), examples, time.time() - answered)
        )

    def add_reports(self, partition: int, reports: Sequence[StreamReport]) -> None:
        self._monitor.observe(partition, reports)
        batches = self._reports.batches(partition)
        for report in reports:
            add_record(batches, report.stream.encode(), msgspec.json.encode(report))

    def add_dead_letters(self, partition: int, bundle: Bundle, rejected: Sequence[Rejected]) -> None:
        batches, room = self._dead_letters.batches(partition), self._letter_bytes
        for row, reason, detail in rejected:
            key, value = bundle.keys[row], bundle.values[row]
            about = {"reason": reason, "detail": detail[:1000], "topic": bundle.topic}
            about |= {name: str(bundle.places[name][row]) for name in ("partition", "offset")}
            if len(key or b"") + len(value or b"") > room:  # the whole is still at that partition and offset
                key, value, about["truncated"] = key and key[: room // 2], value and value[: room // 2], "true"
            headers = [(name, text.encode(errors="backslashreplace")) for name, text in about.items()]
            add_record(batches, key, value, headers)
        self._dead_letters.when_delivered(functools.partial(self._count, Counter(item.reason for item in rejected)))

    def _count(self, reasons: Counter[str]) -> None:
        for reason, count in reasons.items():
            self._monitor.dead_letter(reason, count)
            if reason not in self._reasons_logged:  # the detail would quote the message
                self._reasons_logged.add(reason)
                log.warning("a message was refused (%s); see `priorflow tail --show dead-letters`", reason)
