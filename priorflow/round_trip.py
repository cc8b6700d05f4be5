"""Sending a source through a worker and scoring what comes back, never further ahead than a broker can hold."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import msgspec

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.evaluation.frozen import FrozenLearner
from priorflow.pipeline.evaluation.scoreboard import Scoreboard
from priorflow.pipeline.kafka.reader import Read
from priorflow.pipeline.messages.wire import Prediction
from priorflow.producers.source import Chunk
from priorflow.worker_process import Handled

_WINDOW_BYTES = 1_000_000  # two of these fit well within the 5 MB that the embedded cluster keeps per partition
_PATIENCE_SECONDS = 900


_read_prediction = msgspec.json.Decoder(Prediction).decode


class _Progress(NamedTuple):
    messages: int = 0
    events: int = 0


class RoundTrip:
    """Counts and scores each event once. A worker that loses its partitions repeats work, and its counters say so."""

    def __init__(
        self,
        send: Callable[[Sequence[bytes], Sequence[str]], None],
        predictions: Read,
        handled: Callable[[], Handled],
        positive: str | None,
        frozen: FrozenLearner | None = None,
    ) -> None:
        self._send, self._predictions, self._handled, self._frozen = send, predictions, handled, frozen
        methods = ["frozen", "daily, unadjusted", "daily, adjusted"] if frozen else ["unadjusted", "adjusted"]
        self.board = Scoreboard(methods, positive)
        # For each event that awaits its prediction: the truth, and then what a frozen learner chose.
        self._known: defaultdict[Hashable, deque[tuple[str | None, ...]]] = defaultdict(deque)
        self._is_event: deque[bool] = deque()  # for each message that is expected and not yet sent
        self._sent = self._window_start = _Progress()
        self._window_bytes = self._received = 0
        self._prediction_bytes = 10_000  # a cautious guess until one has come
        self.answered = self.examples = 0

    def expect(self, chunk: Chunk) -> None:
        messages, _ = chunk.decoded
        events = messages.where(~messages.labelled)
        self.examples += len(messages) - len(events)
        rows = events.rows.tolist()
        columns = [[chunk.truth[row] if chunk.truth else None for row in rows]]
        if self._frozen:
            columns.append(list(map(self._frozen.labels(messages).get, rows)))
        for stream, id, known in zip(events.streams.tolist(), events.ids, zip(*columns, strict=True), strict=True):
            self._known[stream, id].append(known)
        self._is_event.extend(map(set(rows).__contains__, range(len(chunk.messages))))

    def send(self, messages: list[bytes], keys: list[str]) -> None:
        start = events = 0
        for end, message in enumerate(messages, 1):
            is_event = self._is_event.popleft()
            events += is_event
            self._window_bytes += max(len(message), self._prediction_bytes * is_event)
            if self._window_bytes >= _WINDOW_BYTES or end == len(messages):
                self._send(messages[start:end], keys[start:end])
                self._sent = _Progress(self._sent.messages + end - start, self._sent.events + events)
                start, events = end, 0
            if self._window_bytes >= _WINDOW_BYTES:
                self._wait_for(self._window_start)
                self._window_start, self._window_bytes = self._sent, 0
        self._collect(0)

    def finish(self) -> None:
        self._wait_for(self._sent)

    def _wait_for(self, sent: _Progress) -> None:
        """Wait until the worker has dealt with so much, and we hold all its predictions so far."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while sum(counts := self._handled()) < sent.messages or self.answered + counts.dead_letters < sent.events:
            self._collect(0.02, deadline)
        while self._received < counts.events:
            self._collect(0.02, deadline)

    def _collect(self, wait: float, deadline: float = float("inf")) -> None:
        if time.monotonic() > deadline:
            raise PriorflowError(f"the worker has not answered for {_PATIENCE_SECONDS} s")
        rows, records = [], self._predictions(wait)
        for record in records:
            prediction = _read_prediction(record.value() or b"")
            if waiting := self._known.pop((prediction.stream, prediction.id), None):
                rows.append((*waiting.popleft(), prediction.unadjusted_label, prediction.label))
                if waiting:
                    self._known[prediction.stream, prediction.id] = waiting
        self._received += len(records)
        self.answered += len(rows)
        if rows:
            self._prediction_bytes = max(map(len, records))
            truth, *choices = zip(*rows, strict=True)
            self.board.add(truth, choices)
