"""A batch of messages on its way through the engine."""

import gc
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pipeline.messages import BadMessage, Message


class Rejected(NamedTuple):
    row: int
    reason: str
    detail: str


class Outcome(NamedTuple):
    predictions: list[bytes]  # JSON, in the order of their events
    rows: Sequence[int]  # where in the batch each prediction's event was
    rejected: list[Rejected]


class Batch:
    """Decoded messages, and what has become of each so far."""

    def __init__(
        self, raw: Sequence[bytes], decode: Callable[[bytes], Message], default_times: Sequence[float] | None
    ) -> None:
        self.messages: list[Message] = []
        self.rows_of: dict[str, list[int]] = {}
        self._predictions = [b""] * len(raw)
        self._rejected: list[Rejected] = []
        for row, value in enumerate(raw):
            try:
                message = decode(value)
            except BadMessage as error:
                self.messages.append(Message(scores={}))  # holds the place; no stream has its row
                self.reject(row, error)
                continue
            if message.time is None and default_times is not None:
                message.time = float(default_times[row])
            self.messages.append(message)
            if message.stream in self.rows_of:
                self.rows_of[message.stream].append(row)
            else:
                self.rows_of[message.stream] = [row]

    @property
    def all_scored(self) -> bool:
        return None not in [message.scores for message in self.messages]

    def at(self, rows: Sequence[int]) -> list[Message]:
        messages = self.messages
        return [messages[row] for row in rows]

    def reject(self, row: int, error: BadMessage) -> None:
        self._rejected.append(Rejected(row, error.reason, str(error)))

    def answer(self, rows: Sequence[int], predictions: Sequence[bytes]) -> None:
        """Record the predictions for those of the rows that are events."""
        if len(predictions) < len(rows):
            rows = [row for row in rows if self.messages[row].label is None]
        answers = self._predictions
        for row, prediction in zip(rows, predictions, strict=True):
            answers[row] = prediction

    def outcome(self) -> Outcome:
        answers = self._predictions
        if all(answers):
            return Outcome(answers, range(len(answers)), [])
        return Outcome(
            list(filter(None, answers)), [row for row, given in enumerate(answers) if given], sorted(self._rejected)
        )


def tune_for_batches() -> None:
    """For a process that does nothing else: batches make many short-lived objects, and no cycles to look for."""
    gc.freeze()
    gc.set_threshold(200_000)
