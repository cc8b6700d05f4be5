"""A batch of messages on its way through the engine."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.engine.lines import Lines
from priorflow.pipeline.engine.scoring import Scored, score, score_alike
from priorflow.pipeline.engine.usual import UsualDecoder
from priorflow.pipeline.messages.wire import BadMessage, Message
lazy from priorflow.pipeline.learning.classifiers.interface import Classifier

_PIECE_MESSAGES = 500  # few enough that their Python objects stay in the processor's cache


class Decoders(NamedTuple):
    general: Callable[[bytes], Message]
    usual: UsualDecoder
    usual_classes: tuple[str, ...]  # that most messages are expected to score, if any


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
    """Messages, and what has become of each so far.

    They are decoded a piece at a time. A piece that scores the usual classes is kept only as rows of a table.
    """

    def __init__(self, raw: Sequence[bytes], decoders: Decoders, default_times: Floats | None) -> None:
        self.answers: list[Answer] = []
        self._raw, self._decoders, self._default_times = raw, decoders, default_times
        self._rejected: list[Rejected] = []
        self._kept: dict[int, Message] = {}
        self._in_table = np.zeros(len(raw), bool)
        numbers: defaultdict[str, int] = defaultdict(itertools.count().__next__)
        owners: list[int] = []
        parts = []
        for start in range(0, len(raw), _PIECE_MESSAGES):
            piece = raw[start : start + _PIECE_MESSAGES]
            usual = decoders.usual(piece)
            messages = self._dated(usual or self._decoded(piece, start), start)
            owners += [numbers[message.stream] for message in messages]
            if decoders.usual_classes and (scored := score_alike(messages, decoders.usual_classes)):
                parts.append(scored)
                self._in_table[start : start + _PIECE_MESSAGES] = True
            elif not usual:
                self._kept.update(enumerate(messages, start))
        self._table = Scored.joined(parts) if parts else None
        self.rows_of = dict(zip(numbers, _rows_by(owners, len(numbers)), strict=True))
        self.rows_of.pop("", None)

    def message(self, row: int) -> Message:
        if row not in self._kept:
            (self._kept[row],) = self._dated([self._decoders.general(self._raw[row])], row)
        return self._kept[row]

    def score(self, rows: Ints, classes: tuple[str, ...], classifier: Classifier | None) -> tuple[Ints, Scored]:
        """Return those of these ascending rows that give usable scores, and the scores. Reject the others."""
        if not self._table or classifier or classes != self._decoders.usual_classes:
            return self._score_messages(rows, classes, classifier)
        if len(rows) == len(self._raw) == len(self._table.times):
            return rows, self._table
        ready = self._in_table[rows]
        scored = self._table.take(self._in_table.cumsum()[rows[ready]] - 1)
        if ready.all():
            return rows, scored
        other_rows, others = self._score_messages(rows[~ready], classes, None)
        rows = np.concatenate([rows[ready], other_rows])
        order = rows.argsort(kind="stable")
        return rows[order], Scored.joined([scored, others]).take(order)

    def reject(self, row: int, error: BadMessage) -> None:
        self._rejected.append(Rejected(row, error.reason, str(error)))

    def outcome(self) -> Outcome:
        return Outcome(self.answers, sorted(self._rejected))

    def _decoded(self, piece: Sequence[bytes], start: int) -> list[Message]:
        messages: list[Message] = []
        remaining = map(self._decoders.general, piece)
        while len(messages) < len(piece):
            try:
                messages.extend(remaining)  # keeps what came before a failure, and can go on after it
            except BadMessage as error:
                self.reject(start + len(messages), error)
                messages.append(Message(stream=""))  # holds the place
        return messages

    def _dated(self, messages: list[Message], start: int) -> list[Message]:
        if self._default_times is not None and [message for message in messages if message.time is None]:
            for message, time in zip(
                messages, self._default_times[start : start + len(messages)].tolist(), strict=True
            ):
                if message.time is None:
                    message.time = time
        return messages

    def _score_messages(
        self, rows: Ints, classes: tuple[str, ...], classifier: Classifier | None
    ) -> tuple[Ints, Scored]:
        scored, problems = score(list(map(self.message, rows.tolist())), classes, classifier)
        for position, problem in problems.items():
            self.reject(int(rows[position]), problem)
        return np.delete(rows, list(problems)) if problems else rows, scored


def grouped(numbers: Ints, count: int) -> tuple[Ints, list[int]]:
    """The places of the zeros, then of the ones and so on below `count`; and where each group ends."""
    order = numbers.astype(np.min_scalar_type(count)).argsort(kind="stable")  # small types sort by radix
    return order, np.bincount(numbers, minlength=count).cumsum().tolist()


def _rows_by(owners: list[int], count: int) -> list[Ints]:
    if count == 1:
        return [np.arange(len(owners))]
    order, ends = grouped(np.fromiter(owners, np.int64, len(owners)), count)
    return [order[start:end] for start, end in itertools.pairwise([0, *ends])]
