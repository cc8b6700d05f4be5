"""Sending a source through a worker and scoring what comes back, never further ahead than a broker can hold."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence

import msgspec

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.evaluation.scoreboard import Scoreboard
from priorflow.pipeline.kafka.reader import Read
from priorflow.pipeline.messages.wire import Prediction
from priorflow.producers.source import Chunk
from priorflow.worker_process import Handled

_WINDOW_BYTES = 1_000_000  # two of these fit well within the 5 MB that the embedded cluster keeps per partition
_PATIENCE_SECONDS = 900


_read_prediction = msgspec.json.Decoder(Prediction).decode


class RoundTrip:
    def __init__(
        self,
        send: Callable[[Sequence[bytes], Sequence[str]], None],
        predictions: Read,
        handled: Callable[[], Handled],
        positive: str | None,
    ) -> None:
        self._send, self._predictions, self._handled = send, predictions, handled
        self.board = Scoreboard(["unadjusted", "adjusted"], positive)
        self._truth: defaultdict[Hashable, deque[str | None]] = defaultdict(deque)
        self._is_event: deque[bool] = deque()  # for each message that is expected and not yet sent
        self._sent = self._window_start = self._window_bytes = 0
        self._prediction_bytes = 10_000  # a cautious guess until one has come
        self.answered = 0

    def expect(self, chunk: Chunk) -> None:
        events, _ = chunk.decoded
        events = events.where(~events.labelled)
        for row, stream, id in zip(events.rows.tolist(), events.streams.tolist(), events.ids, strict=True):
            self._truth[stream, id].append(chunk.truth[row] if chunk.truth else None)
        self._is_event.extend(map(set(events.rows.tolist()).__contains__, range(len(chunk.messages))))

    def send(self, messages: list[bytes], keys: list[str]) -> None:
        start = 0
        for end, message in enumerate(messages, 1):
            self._window_bytes += max(len(message), self._prediction_bytes * self._is_event.popleft())
            if self._window_bytes >= _WINDOW_BYTES or end == len(messages):
                self._send(messages[start:end], keys[start:end])
                self._sent += end - start
                start = end
            if self._window_bytes >= _WINDOW_BYTES:
                self._wait_for(self._window_start)
                self._window_start, self._window_bytes = self._sent, 0
        self._collect(0)

    def finish(self) -> None:
        self._wait_for(self._sent)

    def _wait_for(self, messages: int) -> None:
        """Wait until the worker has dealt with so many messages, and we hold all its predictions so far."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while sum(counts := self._handled()) < messages:
            self._collect(0.02, deadline)
        while self.answered < counts.events:
            self._collect(0.02, deadline)

    def _collect(self, wait: float, deadline: float = float("inf")) -> None:
        if time.monotonic() > deadline:
            raise PriorflowError(f"the worker has not answered for {_PATIENCE_SECONDS} s")
        predictions, truth, records = [], [], self._predictions(wait)
        for record in records:
            prediction = _read_prediction(record.value() or b"")
            if waiting := self._truth.pop((prediction.stream, prediction.id), None):
                predictions.append(prediction)
                truth.append(waiting.popleft())
                if waiting:
                    self._truth[prediction.stream, prediction.id] = waiting
        self.answered += len(records)
        if predictions:
            self._prediction_bytes = max(map(len, records))
            self.board.add(truth, [[own.unadjusted_label for own in predictions], [own.label for own in predictions]])
