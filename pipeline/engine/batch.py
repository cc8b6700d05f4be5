"""A batch of messages on its way through the engine."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from pipeline.arrays import Ints
from pipeline.engine.encoding import Lines
from pipeline.messages import BadMessage, Message

Name = TypeVar("Name")
Rows = Sequence[int]  # places in a batch; a range where possible, which spares copying


class Rejected(NamedTuple):
    row: int
    reason: str
    detail: str


class Answer(NamedTuple):
    """Predictions for some of a batch's events. Prediction n is for row `rows[n]`, of stream `streams[owners[n]]`."""

    rows: Ints
    streams: list[str]
    owners: Ints
    lines: Lines


@dataclass
class Outcome:
    answers: list[Answer]  # each stream's predictions come in their order
    rejected: list[Rejected]

    @property
    def rows(self) -> list[int]:
        """Where the events that have a prediction were."""
        return sorted(self._answered_rows)

    @cached_property
    def predictions(self) -> list[bytes]:
        """JSON, in the order of their events."""
        lines = b"".join(answer.lines.text.data for answer in self.answers).split(b"\n")
        return [lines[place] for place in np.argsort(self._answered_rows).tolist()]

    @property
    def json_lines(self) -> bytes:
        return self.answers[0].lines.text.tobytes() if len(self.answers) == 1 else b"\n".join([*self.predictions, b""])

    @property
    def _answered_rows(self) -> list[int]:
        return [row for answer in self.answers for row in answer.rows.tolist()]


class Batch:
    """Decoded messages, and what has become of each so far."""

    def __init__(
        self,
        raw: Sequence[bytes],
        decoded: list[Message] | None,
        decode: Callable[[bytes], Message],
        default_times: Callable[[], list[float]] | None,
    ) -> None:
        """Unless the messages come `decoded`, each is decoded or rejected here."""
        self.answers: list[Answer] = []
        self._rejected: list[Rejected] = []
        self.messages = decoded or []
        remaining = map(decode, raw)
        while len(self.messages) < len(raw):
            try:
                self.messages.extend(remaining)  # keeps what came before a failure, and can go on after it
            except BadMessage as error:
                self.reject(len(self.messages), error)
                self.messages.append(Message(stream=""))  # holds the place
        if default_times and (undated := [row for row, message in enumerate(self.messages) if message.time is None]):
            times = default_times()
            for row in undated:
                self.messages[row].time = times[row]
        self.rows_of = rows_by([message.stream for message in self.messages])
        self.rows_of.pop("", None)

    def at(self, rows: Ints) -> list[Message]:
        """The messages of these ascending rows."""
        messages = self.messages
        if rows[-1] - rows[0] + 1 == len(rows):
            return messages[rows[0] : rows[-1] + 1]
        return [messages[row] for row in rows.tolist()]

    def reject(self, row: int, error: BadMessage) -> None:
        self._rejected.append(Rejected(row, error.reason, str(error)))

    def outcome(self) -> Outcome:
        return Outcome(self.answers, sorted(self._rejected))


def rows_by(names: list[Name]) -> dict[Name, Rows]:
    if names and names[0] == names[-1] and names.count(names[0]) == len(names):
        return {names[0]: range(len(names))}
    rows = defaultdict(list)
    for row, name in enumerate(names):
        rows[name].append(row)
    return dict(rows)
