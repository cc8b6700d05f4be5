"""A batch of messages on its way through the engine."""

import gc
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from pipeline.messages import BadMessage, Message

Name = TypeVar("Name")
Rows = Sequence[int]  # places in a batch; a range where possible, which spares copying


class Rejected(NamedTuple):
    row: int
    reason: str
    detail: str


class Outcome(NamedTuple):
    predictions: list[bytes]  # JSON, in the order of their events
    rows: Rows  # where each prediction's event was
    rejected: list[Rejected]


class Batch:
    """Decoded messages, and what has become of each so far."""

    def __init__(
        self, raw: Sequence[bytes], decode: Callable[[bytes], Message], default_times: Callable[[], list[float]] | None
    ) -> None:
        self._predictions = [b""] * len(raw)
        self._rejected: list[Rejected] = []
        self.messages: list[Message] = []
        remaining = iter(raw)
        while len(self.messages) < len(raw):
            try:
                for value in remaining:
                    self.messages.append(decode(value))
            except BadMessage as error:
                self.reject(len(self.messages), error)
                self.messages.append(Message(stream="", scores={}))  # holds the place
        if default_times and (undated := [row for row, message in enumerate(self.messages) if message.time is None]):
            times = default_times()
            for row in undated:
                self.messages[row].time = times[row]
        self.rows_of = rows_by([message.stream for message in self.messages])
        self.rows_of.pop("", None)

    @property
    def all_scored(self) -> bool:
        return not [message for message in self.messages if message.scores is None]

    def at(self, rows: Rows) -> list[Message]:
        messages = self.messages
        return messages[rows.start : rows.stop] if isinstance(rows, range) else [messages[row] for row in rows]

    def reject(self, row: int, error: BadMessage) -> None:
        self._rejected.append(Rejected(row, error.reason, str(error)))

    def answer(self, rows: Rows, predictions: list[bytes]) -> None:
        """Record the predictions for those of the rows that are events."""
        answers = self._predictions
        if len(predictions) < len(rows):
            rows = [row for row in rows if self.messages[row].label is None]
        if isinstance(rows, range):
            answers[rows.start : rows.stop] = predictions
            return
        for row, prediction in zip(rows, predictions, strict=True):
            answers[row] = prediction

    def outcome(self) -> Outcome:
        answers = self._predictions
        if all(answers):
            return Outcome(answers, range(len(answers)), [])
        rows = [row for row, answer in enumerate(answers) if answer]
        return Outcome(list(filter(None, answers)), rows, sorted(self._rejected))


def rows_by(names: list[Name]) -> dict[Name, Rows]:
    if names and names[0] == names[-1] and names.count(names[0]) == len(names):
        return {names[0]: range(len(names))}
    rows = defaultdict(list)
    for row, name in enumerate(names):
        rows[name].append(row)
    return dict(rows)


def tune_for_batches() -> None:
    """For a process that does nothing else: batches make many short-lived objects, and no cycles to look for."""
    gc.freeze()
    gc.set_threshold(200_000)
    # Once glibc has freed a block this large it reuses smaller ones, and stops asking the system for fresh pages.
    bytes(16 << 20)
