"""Sending a source through a worker and scoring what comes back, never further ahead than a broker can hold."""

import contextlib
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence

import msgspec

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.evaluation.scoreboard import AdjustmentScorer
from priorflow.pipeline.kafka.reader import Read
from priorflow.pipeline.messages.wire import BadMessage, decode
from priorflow.producers.source import Chunk
from priorflow.worker_process import Handled

_WINDOW_BYTES = 1_000_000  # two of these fit well within the 5 MB that the embedded cluster keeps per partition
_PATIENCE_SECONDS = 900


class _Identity(msgspec.Struct):
    id: str | int | float | None
    stream: str


_identify = msgspec.json.Decoder(_Identity).decode


class RoundTrip:
    def __init__(
        self,
        send: Callable[[Sequence[bytes], Sequence[str]], None],
        predictions: Read,
        handled: Callable[[], Handled],
        scorer: AdjustmentScorer,
    ) -> None:
        self._send, self._predictions, self._handled, self._scorer = send, predictions, handled, scorer
        self._truth: defaultdict[Hashable, deque[str | None]] = defaultdict(deque)
        self._is_event: deque[bool] = deque()  # for each message that is expected and not yet sent
        self._sent = self._window_start = self._window_bytes = 0
        self._prediction_bytes = 10_000  # a cautious guess until one has come
        self.answered = 0

    def expect(self, chunk: Chunk) -> None:
        for raw, truth in zip(chunk.messages, chunk.truth or [None] * len(chunk.messages), strict=True):
            self._is_event.append(False)
            with contextlib.suppress(BadMessage):
                if (message := decode(raw)).label is None:
                    self._truth[message.stream, message.id].append(truth)
                    self._is_event[-1] = True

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
        predictions, truth = [], []
        for record in self._predictions(wait):
            event = _identify(value := record.value() or b"")
            if waiting := self._truth.pop((event.stream, event.id), None):
                predictions.append(value)
                truth.append(waiting.popleft())
                if waiting:
                    self._truth[event.stream, event.id] = waiting
            self.answered += 1
        if predictions:
            self._prediction_bytes = max(map(len, predictions))
            self._scorer.add(predictions, truth)
