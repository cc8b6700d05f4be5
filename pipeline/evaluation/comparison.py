"""Running several methods side by side over one pass of a stream, each through an engine of its own."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.evaluation.scoreboard import Answer, Scoreboard, read_answer
from priorflow.pipeline.evaluation.trace import Trace
from priorflow.pipeline.learning.clock import day_of
from priorflow.pipeline.limits import MAX_CLASSES
from priorflow.pipeline.messages.fields import Fields
from priorflow.pipeline.messages.wire import stream_reader
from priorflow.pipeline.settings import Settings

UNADJUSTED, ORACLE = "classifier alone", "true prior (oracle)"
_STEP = 4_096
_streams_of = stream_reader(Fields())


class Rows(NamedTuple):
    """Consecutive messages, with what only the evaluation may know of them."""

    messages: list[bytes]
    truth: Sequence[str | None]
    true_priors: Floats | None = None
    lines: Sequence[int] | None = None

    def cut(self, start: int, end: int | None = None) -> Rows:
        parts: list[Any] = [None if part is None else part[start:end] for part in self]
        return Rows(*parts)


class LateLabels:
    """Repeats a random share of the events with their labels, `delay` events later."""

    def __init__(self, share: float, delay: int, seed: int) -> None:
        self.share, self.delay = share, delay
        self._random = np.random.default_rng(seed)
        self._waiting: deque[tuple[int, bytes]] = deque()
        self._position = 0

    def mix(self, rows: Rows) -> tuple[list[bytes], list[int]]:
        """Return the messages with the labels that fall due among them, and each one's row, or -1 for a label."""
        messages, origins = [], []
        drawn = (self._random.random(len(rows.messages)) < self.share).tolist()
        for row, (message, label) in enumerate(zip(rows.messages, rows.truth, strict=True)):
            messages.append(message)
            origins.append(row)
            if drawn[row] and label is not None:
                self._waiting.append((self._position + self.delay, labelled(message, label)))
            if self._waiting and self._waiting[0][0] == self._position:
                messages.append(self._waiting.popleft()[1])
                origins.append(-1)
            self._position += 1
        return messages, origins


def labelled(message: bytes, label: str) -> bytes:
    return message.rstrip()[:-1] + b',"label":' + msgspec.json.encode(label) + b"}"


@dataclass
class Method:
    name: str
    settings: Settings
    late_labels: LateLabels | None = None


class _FullAnswer(Answer, gc=False):
    prior: dict[str, float] = {}  # noqa: RUF012
    probabilities: msgspec.Raw = msgspec.Raw()


_read_full_answer = msgspec.json.Decoder(_FullAnswer).decode
_read_shares = msgspec.json.Decoder(dict[str, float]).decode


class Comparison:
    """With a model, the board starts with its classifier alone. With the true priors' `classes`, an oracle ends it."""

    def __init__(
        self,
        methods: Sequence[Method],
        featured: Method,
        model: Model | None,
        classes: Sequence[str] = (),
        daily: bool = False,
        traced: bool = False,
    ) -> None:
        self.methods, self.featured, self.model = methods, featured, model
        self.trace = Trace() if traced else None
        self.rejected, self.first_rejection = 0, ""
        self._classes, self._daily = classes, daily
        self._engines = {method.name: Engine(method.settings, model) for method in methods}
        self._prior_errors = dict.fromkeys(self._engines, 0.0)
        self._priors_scored = self._seen = 0
        settings = featured.settings
        names = [UNADJUSTED] * (model is not None) + list(self._engines) + [ORACLE] * bool(classes)
        self.board = Scoreboard(names, settings.positive, by_f1=settings.objective == "f1")

    def prior_error(self, name: str) -> float:
        """The mean total variation distance between the prior used for an event and the true one."""
        return self._prior_errors[name] / self._priors_scored if name in self._prior_errors else np.nan

    def add(self, rows: Rows) -> None:
        start = 0
        while start < len(rows.messages):
            piece = rows.cut(start, start + (self.trace.step if self.trace else _STEP))
            self._score(piece, [self._answers(method, piece) for method in self.methods])
            self._follow(piece)
            start += len(piece.messages)
            self._seen += len(piece.messages)

    def _answers(self, method: Method, rows: Rows) -> dict[int, Answer]:
        messages, origins = (
            method.late_labels.mix(rows) if method.late_labels else (rows.messages, range(len(rows.messages)))
        )
        outcome = self._engines[method.name].process(messages)
        if method is self.methods[0] and outcome.rejected:
            row, _, detail = outcome.rejected[0]
            where = f"line {rows.lines[row]}" if rows.lines else f"message {self._seen + row + 1}"
            self.first_rejection = self.first_rejection or f"{where}: {detail}"
            self.rejected += len(outcome.rejected)
        answers = map(_read_full_answer if self._classes else read_answer, outcome.predictions)
        return {origins[row]: answer for row, answer in zip(outcome.rows, answers, strict=True)}

    def _score(self, rows: Rows, answered: list[dict[int, Answer]]) -> None:
        events = [row for row in answered[0] if all(row in own for own in answered)]
        if not events:
            return
        answers = [[own[row] for row in events] for own in answered]
        choices = [[answer.label for answer in own] for own in answers]
        if self.model:
            choices.insert(0, [answer.unadjusted_label for answer in answers[0]])
        if self._classes and rows.true_priors is not None:
            choices.append(self._score_priors(answers, rows.true_priors[events]))  # type: ignore[arg-type]
        days = [day_of(answer.time) for answer in answers[0]] if self._daily else None
        self.board.add([rows.truth[row] for row in events], choices, days)
        if len(self.board.totals[0].actual) > MAX_CLASSES:
            raise PriorflowError(
                f"the labels have over {MAX_CLASSES:,} values; name the class column with --label-field"
            )

    def _score_priors(self, answers: list[list[_FullAnswer]], truth: Floats) -> list[str | None]:
        """Add up the prior errors. Return what the first method would have chosen under the true prior."""

        def as_array(shares: Sequence[dict[str, float]]) -> Floats:
            return np.array([[row.get(name, 0.0) for name in self._classes] for row in shares])

        priors = [as_array([answer.prior for answer in own]) for own in answers]
        for name, used in zip(self._engines, priors, strict=True):
            self._prior_errors[name] += float(np.abs(used - truth).sum() / 2)
        self._priors_scored += len(truth)
        probabilities = as_array([_read_shares(answer.probabilities) for answer in answers[0]])
        best = (probabilities / np.maximum(priors[0], 1e-12) * truth).argmax(axis=1)
        return [self._classes[column] for column in best]

    def _follow(self, rows: Rows) -> None:
        engine = self._engines[self.featured.name]
        if self.trace is None or not engine.streams:
            return
        first = next(iter(engine.streams))
        if own := [row for row, stream in enumerate(_streams_of(rows.messages)) if stream == first]:
            prior = None
            if self._classes and rows.true_priors is not None:
                prior = dict(zip(self._classes, rows.true_priors[own[-1]].tolist(), strict=True))
            self.trace.add(len(rows.messages), engine.reports([first])[0], [rows.truth[row] for row in own], prior)
