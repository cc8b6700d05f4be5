"""From messages to a matrix of scores, with a verdict on each message that gives none."""

import contextlib
import itertools
import operator
import reprlib
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from priorflow.pipeline.arrays import Bytes, Floats, Ints
from priorflow.pipeline.engine.lines import as_lines, take_lines
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.row_types import Row
from priorflow.pipeline.messages.wire import BadMessage, Input, Message, class_names
lazy from priorflow.pipeline.learning.classifiers.interface import Classifier

Problems = dict[int, BadMessage]  # by position among the messages

_UNKNOWN = -2
_LARGEST_SCORE = 1.001  # single precision can overshoot 1


class Scored(NamedTuple):
    """All that is needed of some messages to answer them."""

    ids: Bytes  # a line of JSON for each
    scores: Floats
    times: Floats  # NaN where there is none
    labels: Ints  # columns of `scores`; -1 for an event

    @classmethod
    def joined(cls, parts: Sequence[Scored]) -> Scored:
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Ints) -> Scored:
        return Scored(take_lines(self.ids, rows), self.scores.take(rows, axis=0), self.times[rows], self.labels[rows])


def score(
    messages: Sequence[Message], classes: tuple[str, ...], classifier: Classifier | None = None
) -> tuple[Scored, Problems]:
    """Return the usable messages with their scores, and what is wrong with the others."""
    scores, problems = _classified(messages, classifier) if classifier else _carried(messages, classes)
    scored = _gathered(messages, scores, classes)
    for row in _unusable(scores):
        problems.setdefault(row, _describe_unusable(messages[row], classifier))
    for row in np.flatnonzero(scored.labels == _UNKNOWN).tolist():
        problems.setdefault(row, _unknown_class("label", messages[row].label, classes))
    return scored.take(np.delete(np.arange(len(messages)), list(problems))) if problems else scored, problems


def score_alike(messages: Sequence[Message], classes: tuple[str, ...]) -> Scored | None:
    """Like `score`, if every message is usable and scores just these classes. If not, quickly None."""
    if (scores := _carried_alike(messages, classes)) is None or _unusable(scores):
        return None
    scored = _gathered(messages, scores, classes)
    return None if scored.labels.min() == _UNKNOWN else scored


def input_of(message: Message) -> Input:
    if (given := message.input) is None:
        raise BadMessage("input", "it has only scores, and this stream's model takes text or features")
    return given


def as_bad_input(error: PriorflowError) -> BadMessage:
    return error if isinstance(error, BadMessage) else BadMessage("input", str(error))


def _classified(messages: Sequence[Message], classifier: Classifier) -> tuple[Floats, Problems]:
    problems: Problems = {}
    inputs: dict[int, Input] = {}
    for row, message in enumerate(messages):
        try:
            classifier.check(given := input_of(message))
            inputs[row] = given
        except PriorflowError as error:
            problems[row] = as_bad_input(error)
    scores = np.ones((len(messages), len(classifier.classes)))
    attempts = [list(inputs)] if inputs else []
    while attempts:
        rows = attempts.pop()
        try:
            scores[rows] = classifier.scores([inputs[row] for row in rows])
        except PriorflowError as error:  # a user's pipeline can fail on one row: halve the batch to find it
            if len(rows) == 1:
                problems[rows[0]] = as_bad_input(error)
            else:
                attempts += [rows[: len(rows) // 2], rows[len(rows) // 2 :]]
    return scores, problems


def _gathered(messages: Sequence[Message], scores: Floats, classes: tuple[str, ...]) -> Scored:
    times = np.fromiter([message.time for message in messages], float, len(messages))
    labels = np.full(len(messages), -1)
    if [message for message in messages if message.label is not None]:
        columns = {None: -1} | {name: column for column, name in enumerate(classes)}
        labels[:] = [columns.get(message.label, _UNKNOWN) for message in messages]
    return Scored(as_lines([message.id for message in messages]), scores, times, labels)


def _unusable(scores: Floats) -> list[int]:
    # Checks along rows are slow for few classes, so they wait until the whole matrix gives cause.
    if 0 < scores.min(initial=1) <= scores.max(initial=1) <= _LARGEST_SCORE:
        return []
    usable = ((scores >= 0) & (scores <= _LARGEST_SCORE)).all(axis=1) & scores.any(axis=1)
    rows: list[int] = np.flatnonzero(~usable).tolist()
    return rows


def _carried_alike(messages: Sequence[Message], classes: tuple[str, ...]) -> Floats | None:
    carried: list[Any] = [message.scores for message in messages]
    rows = isinstance(carried[0], Row)
    with contextlib.suppress(KeyError, TypeError):  # some message differs from the first
        if rows or sum(map(len, carried)) == len(carried) * len(classes):
            values = map(msgspec.structs.astuple if rows else operator.itemgetter(*classes), carried)
            packed = bytearray().join(itertools.starmap(struct.Struct(f"{len(classes)}d").pack, values))
            return np.frombuffer(packed).reshape(len(carried), len(classes))
    return None


def _carried(messages: Sequence[Message], classes: tuple[str, ...]) -> tuple[Floats, Problems]:
    if (alike := _carried_alike(messages, classes)) is not None:
        return alike, {}
    scores, problems = np.ones((len(messages), len(classes))), {}
    columns = {name: column for column, name in enumerate(classes)}
    for row, message in enumerate(messages):
        given = message.scores_by_name
        try:
            if not given:
                raise BadMessage("scores", "it has no scores, and this stream's model takes scores")
            names = given if given.keys() <= columns.keys() else class_names(list(given))
            if unknown := [name for name in names if name not in columns]:
                raise _unknown_class("scored class", unknown[0], classes)
            # Classes that were left out, as in a top-k list, share what remains.
            scores[row] = max(1 - sum(given.values()), 0) / max(len(classes) - len(given), 1) * any(given.values())
            scores[row, [columns[name] for name in names]] = list(given.values())
        except BadMessage as error:
            problems[row] = error
    return scores, problems


def _unknown_class(role: str, name: str | None, classes: tuple[str, ...]) -> BadMessage:
    hint = (
        "; name a list of scores, or one probability, with --classes" if (role, name) == ("scored class", "0") else ""
    )
    return BadMessage(
        "class", f"the {role} {name!r} is not among the model's classes {reprlib.repr(list(classes))}{hint}"
    )


def _describe_unusable(message: Message, classifier: Classifier | None) -> BadMessage:
    if classifier:
        return BadMessage("input", f"the classifier cannot score {reprlib.repr(message.input)}")
    shown = reprlib.repr(message.scores_by_name)
    if not any(message.scores_by_name.values()):
        return BadMessage("scores", f"the scores {shown} are all zero")
    return BadMessage(
        "scores", f"the scores {shown} are not between 0 and 1; send probabilities, not logits or percentages"
    )
