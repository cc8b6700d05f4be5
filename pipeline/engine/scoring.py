"""From events to a matrix of scores, with a verdict on each event that gives none."""

import functools
import reprlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.messages.layouts import ONE_PROBABILITY, Layout, names_of, width_of
from priorflow.pipeline.messages.refusals import BadMessage, Refusals, as_bad_input
from priorflow.pipeline.messages.spelling import class_names
from priorflow.pipeline.messages.wire import Input
lazy from priorflow.pipeline.learning.classifiers.interface import Classifier

_LARGEST_SCORE = 1.001  # single precision can overshoot 1


@dataclass(frozen=True)
class Naming:
    """The names of scores that come without any."""

    given: tuple[str, ...] = ()  # by the user
    fitted: tuple[str, ...] = ()  # the model's classes, where their order is that of its holdout's scores

    def __call__(self, layout: Layout) -> tuple[str, ...]:
        # However a model orders them, one probability is that of 1, true or yes.
        backwards = layout == ONE_PROBABILITY and self.fitted in (("1", "0"), ("true", "false"), ("yes", "no"))
        return names_of(layout, self.given or (self.fitted[::-1] if backwards else self.fitted))


class Scorer(NamedTuple):
    """Streams that agree on this can be scored together."""

    classes: tuple[str, ...]
    classifier: Classifier | None = None  # without one, events bring their own scores


class Scored(NamedTuple):
    scores: Floats  # (event, class)
    labels: Ints  # columns of `scores`; -1 for an event, and one past the last for a class that the model lacks
    problems: Refusals  # by position; these have no meaningful scores


def score(events: Events, scorer: Scorer, naming: Naming) -> Scored:
    classes, classifier = scorer
    problems: Refusals = {}
    scores = _classified(events, classifier, problems) if classifier else _carried(events, classes, naming, problems)
    for position in _unusable(scores):
        if position not in problems:
            problems[position] = _describe_unusable(events, position, scorer, naming)
    columns = {None: -1} | {name: column for column, name in enumerate(classes)}
    labels = np.array([columns.get(label, len(classes)) for label in events.labels.values], np.int64)
    return Scored(scores, labels[events.labels.codes], problems)


def unknown_labels(events: Events, classes: tuple[str, ...]) -> Refusals:
    """By position."""
    return {
        position: _unknown_class("label", label, classes)
        for label, positions in events.labels.groups()
        if label is not None and label not in classes
        for position in positions.tolist()
    }


def required_input(given: Input | None) -> Input:
    if given is None:
        raise BadMessage("input", "it has only scores, and this stream's model takes text or features")
    return given


def _classified(events: Events, classifier: Classifier, problems: Refusals) -> Floats:
    for position, given in enumerate(events.inputs.tolist()):
        try:
            classifier.check(required_input(given))
        except PriorflowError as error:
            problems[position] = as_bad_input(error)
    scores = np.ones((len(events), len(classifier.classes)))
    attempts = [np.delete(np.arange(len(events)), list(problems))] if len(problems) < len(events) else []
    while attempts:
        positions = attempts.pop()
        try:
            scores[positions] = classifier.scores(events.inputs[positions].tolist())
        except PriorflowError as error:  # a user's pipeline can fail on one row: halve the batch to find it
            if len(positions) == 1:
                problems[int(positions[0])] = as_bad_input(error)
            else:
                attempts += np.array_split(positions, 2)
    return scores


def _carried(events: Events, classes: tuple[str, ...], naming: Naming, problems: Refusals) -> Floats:
    scores = np.ones((len(events), len(classes)))
    for layout, positions in events.layouts.groups():
        try:
            sources = _sources(naming(layout), classes)
        except BadMessage as error:
            problems |= dict.fromkeys(positions.tolist(), error)
            continue
        given = events.scores.take(positions, axis=0)[:, : width_of(layout)]
        if left_out := len(classes) - given.shape[1]:  # as in a top-k list: they share what remains
            rest = np.maximum(1 - given.cumsum(axis=1)[:, -1], 0) / left_out * given.any(axis=1)
            given = np.column_stack([given, rest])
        scores[positions] = given.take(sources, axis=1)
    return scores


@functools.lru_cache(maxsize=64)
def _sources(names: tuple[str, ...], classes: tuple[str, ...]) -> list[int]:
    """Each class's place among the names, or -1."""
    if not names:
        raise BadMessage("scores", "it has no scores, and this stream's model takes scores")
    known = set(classes)
    places = {name: place for place, name in enumerate(names if known >= set(names) else class_names(names))}
    if unknown := [name for name in places if name not in known]:
        raise _unknown_class("scored class", unknown[0], classes)
    return [places.get(name, -1) for name in classes]


def _unusable(scores: Floats) -> list[int]:
    # Checks along rows are slow for few classes, so they wait until the whole matrix gives cause.
    if 0 < scores.min(initial=1) <= scores.max(initial=1) <= _LARGEST_SCORE:
        return []
    usable = ((scores >= 0) & (scores <= _LARGEST_SCORE)).all(axis=1) & scores.any(axis=1)
    positions: list[int] = np.flatnonzero(~usable).tolist()
    return positions


def _unknown_class(role: str, name: str | None, classes: tuple[str, ...]) -> BadMessage:
    detail = f"the {role} {name!r} is not among the model's classes {reprlib.repr(list(classes))}"
    if (role, name) == ("scored class", "0"):
        detail += "; name a list of scores, or one probability, with --classes"
    return BadMessage("class", detail)


def _describe_unusable(events: Events, position: int, scorer: Scorer, naming: Naming) -> BadMessage:
    if scorer.classifier:
        return BadMessage("input", f"the classifier cannot score {reprlib.repr(events.inputs[position])}")
    given = dict(zip(naming(events.layouts[position]), events.scores[position].tolist(), strict=False))
    if not any(given.values()):
        return BadMessage("scores", f"the scores {reprlib.repr(given)} are all zero")
    return BadMessage(
        "scores",
        f"the scores {reprlib.repr(given)} are not between 0 and 1; send probabilities, not logits or percentages",
    )
