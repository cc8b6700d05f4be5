"""What a worker writes for its users: predictions, reports, summaries and dead letters."""

import logging
import time
from collections import Counter, deque
from collections.abc import Sequence

import numpy as np

from priorflow.pipeline.arrays import Floats, objects
from priorflow.pipeline.kafka.records import PLACE, Records, arrivals
from priorflow.pipeline.kafka.sender import Sender
from priorflow.pipeline.kafka.topics import Topics
from priorflow.pipeline.messages.json_codec import encode, encode_answers
from priorflow.pipeline.messages.predictions import Predictions
from priorflow.pipeline.messages.refusals import Refusals, unmatched_label
from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.messages.summary import Summary
from priorflow.pipeline.monitoring.monitor import Monitor
from priorflow.pipeline.worker.batches import Batch
from priorflow.pipeline.worker.label_audit import OpenLabel, Ticket

log = logging.getLogger("priorflow")

_HEADER_BYTES = 10_000  # of a dead letter


class Outputs:
    def __init__(self, sender: Sender, topics: Topics, monitor: Monitor) -> None:
        self._sender, self._topics, self._cluster, self._monitor = sender, topics, topics.cluster, monitor
        self._reasons_logged: set[str] = set()
        # Records sent so far; and what counts once as many are delivered: events' arrivals, examples and refusals.
        self._undelivered: deque[tuple[int, Floats, int, Counter[str]]] = deque()

    def send_predictions(self, batch: Batch, predictions: Predictions) -> None:
        for answers in predictions.answers:
            self._sender.send(self._cluster.predictions, encode_answers(answers), answers.events.streams.tolist())
        first, refused = 0, batch.refused | predictions.refused
        for bundle in batch.bundles if refused else ():
            end = first + len(bundle.places)
            if own := {row - first: refusal for row, refusal in refused.items() if first <= row < end}:
                self.send_dead_letters(bundle.records(), own)
            first = end
        arrived = np.concatenate([arrivals(bundle.places) for bundle in batch.bundles])[predictions.rows]
        refused_labels = np.isin(batch.events.rows[batch.events.labelled], list(refused)).sum() if refused else 0
        examples = max(batch.labels - int(refused_labels), 0)
        self._undelivered.append((self._sender.sent, arrived, examples, Counter()))

    def send_reports(self, lane: int, reports: Sequence[StreamReport]) -> None:
        self._monitor.observe(lane, reports)
        keys = [report.stream for report in reports]
        self._sender.send(self._cluster.priors, list(map(encode, reports)), keys)

    def send_summaries(self, summaries: Sequence[Summary]) -> None:
        self._monitor.revise(summaries)
        keys = [encode([summary.stream, summary.start]) for summary in summaries]
        self._sender.send(self._cluster.summaries, list(map(encode, summaries)), keys)

    def send_unmatched(self, labels: dict[Ticket, OpenLabel]) -> None:
        for (topic, partition, offset), label in labels.items():
            places = np.array([(partition, offset, 0)], PLACE)
            self.send_dead_letters(
                Records(topic, places, objects([label.key]), objects([label.value])), {0: unmatched_label()}
            )

    def send_dead_letters(self, records: Records, refused: Refusals) -> None:
        topic = self._topics.known[self._cluster.dead_letters]
        room = topic.record_bytes - _HEADER_BYTES
        for row, refusal in sorted(refused.items()):
            key, value, (partition, offset, _) = records.keys[row], records.values[row], records.places[row].item()
            about = {"reason": refusal.reason, "detail": str(refusal)[:1000], "topic": records.topic}
            about |= {"partition": str(partition), "offset": str(offset)}
            if len(key or b"") + len(value or b"") > room:  # the whole is still at that partition and offset
                key, value, about["truncated"] = key and key[: room // 2], value and value[: room // 2], "true"
            headers = [(name, text.encode(errors="backslashreplace")) for name, text in about.items()]
            self._sender.send(self._cluster.dead_letters, [value], [key], headers=headers)
        if refused:
            reasons = Counter(refusal.reason for refusal in refused.values())
            self._undelivered.append((self._sender.sent, np.empty(0), 0, reasons))

    def count_deliveries(self) -> None:
        delivered = self._sender.poll(0)
        while self._undelivered and self._undelivered[0][0] <= delivered:
            _, arrived, examples, reasons = self._undelivered.popleft()
            self._monitor.processed(len(arrived), examples, time.time() - arrived)
            for reason, count in reasons.items():
                self._monitor.dead_letter(reason, count)
                if reason not in self._reasons_logged:  # the detail would quote the message
                    self._reasons_logged.add(reason)
                    log.warning("a message was refused (%s); see `priorflow tail --show dead-letters`", reason)
