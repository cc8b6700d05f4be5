"""The learners of Forman's "Analysis of Concept Drift and Temporal Inductive Transfer for Reuters2000".

All are linear SVMs on a binary bag of words. Daily learning and the paper's experiments both train them here.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.learning.classifiers.linear import (
    LinearClassifier,
    deal_folds,
    fit_encoder,
    margins,
    number_classes,
    pack,
    softmax,
    with_votes,
)
from priorflow.pipeline.learning.days import Sample
from priorflow.pipeline.learning.encoders.sparse_rows import Rows, Singles
from priorflow.pipeline.learning.learners.svm import fit_svm
from priorflow.pipeline.priors.calibration import Calibration, assume_calibrated, fit_calibration
from priorflow.pipeline.settings import Settings

_FOLDS = 3
_TEMPERATURES = np.geomspace(0.25, 8, 21)


class PaperLearner(NamedTuple):
    """The strawman by default, the sliding window with a `window`, and TIX with `past_models`."""

    labels_per_day: int | None = None  # T; None for all
    window: int = 1  # W: the days whose samples it trains on
    past_models: int = 0  # L: the days whose own strawmen's votes are further features. Only with a window of 1
    hindsight: bool = False  # those strawmen saw all of their days' labels
    oracle: bool = False  # hindsight, and the first of them is today's

    @classmethod
    def from_settings(cls, settings: Settings) -> PaperLearner | None:
        learners = {
            "strawman": cls(),
            "window": cls(window=settings.window_days),
            "tix": cls(past_models=settings.past_models),
        }
        return learners.get(settings.learner or "")

    @property
    def days_needed(self) -> int:
        return self.window + self.past_models

    def voters(self, today: int) -> list[tuple[int, int | None]]:
        """The day and the sample size of each strawman that votes, the newest first."""
        size = None if self.hindsight or self.oracle else self.labels_per_day
        return [(day, size) for day in range(today + self.oracle)[::-1][: self.past_models]]


class History:
    """Encoded days of stories, the oldest first, from which the learners take their examples.

    `days` holds each day's consecutive row numbers, in the order in which the rows get their labels.
    """

    def __init__(self, rows: Rows, labels: Ints, days: Sequence[Ints], most_voters: int) -> None:
        self._rows, self._labels, self._days = rows, labels, days
        # A sweep asks for the same votes again and again. Weights are far larger, so only the latest are kept.
        self.strawman = lru_cache(most_voters + 1)(self._fit_strawman)
        self._votes = cache(self._cast_votes)
        self._whole_day = lru_cache(1)(lambda day: rows[self.sample(day, None)])

    def sample(self, day: int, size: int | None) -> Ints:
        return np.sort(self._days[day][:size])

    def examples(self, learner: PaperLearner, today: int) -> tuple[Rows, Ints]:
        days = range(today + 1)[::-1][: learner.window]
        chosen = np.concatenate([self.sample(day, learner.labels_per_day) for day in days])
        return self.features(learner, today, chosen), self._labels[chosen]

    def features(self, learner: PaperLearner, today: int, chosen: Ints) -> Rows:
        """The chosen rows as the learner sees them today."""
        if not (voters := learner.voters(today)):
            return self._rows[chosen]
        votes, classes = zip(*(self._votes(day, size, today) for day, size in voters), strict=True)
        places = chosen - self._days[today].min()
        return with_votes(self._rows[chosen], [of_today[places] for of_today in votes], classes)

    def _fit_strawman(self, day: int, size: int | None) -> Singles:
        return fit_present_classes(*self.examples(PaperLearner(size), day))[1]

    def _cast_votes(self, day: int, size: int | None, today: int) -> tuple[Ints, int]:
        """A past strawman's votes on all of today's rows, and its number of classes."""
        weights = self.strawman(day, size)
        return margins(self._whole_day(today), weights).argmax(axis=1).astype(np.int16), weights.shape[1]


def fit_present_classes(rows: Rows, labels: Ints) -> tuple[Ints, Singles]:
    """The classes that occur in `labels`, and an SVM with a column for each."""
    present, columns = np.unique(labels, return_inverse=True)
    return present, _one_against_rest(rows, columns, len(present))


def fit_paper(
    learner: PaperLearner, samples: Sequence[Sample], keep_labels: bool
) -> tuple[LinearClassifier, Calibration]:
    """Train on the days that the learner needs, the newest first.

    Margins become probabilities through a temperature fitted out of fold. With `keep_labels` that is all, so the most
    probable class is the SVM's own. A tracker needs more, so otherwise each class's bias is calibrated too.
    """
    _, all_labels = number_classes([label for sample in samples for label in sample.labels])
    recent, past = samples[: learner.window], samples[learner.window :]
    classes = tuple(sorted({label for sample in recent for label in sample.labels}))
    voter_classes = tuple(len(set(sample.labels)) for sample in past)
    inputs = [input for sample in samples for input in sample.inputs]
    encoder, all_rows = fit_encoder(inputs, len(classes) + sum(voter_classes), binary=True)
    days = np.split(np.arange(len(inputs)), np.cumsum([len(sample.labels) for sample in samples[:-1]], dtype=int))
    history, today = History(all_rows, all_labels, days[::-1], len(past)), len(days) - 1

    rows, labels = history.examples(learner, today)
    labels = np.unique(labels, return_inverse=True)[1]
    held_out = _held_out_margins(rows, labels, len(classes))
    temperature = min(_TEMPERATURES, key=lambda factor: _log_loss(held_out, labels, factor))
    weights = pack(_one_against_rest(rows, labels, len(classes)) * np.float32(temperature))
    voters = pack(np.hstack([history.strawman(*voter) for voter in learner.voters(today)])) if past else b""
    classifier = LinearClassifier(classes, encoder, weights, voter_weights=voters, voter_classes=voter_classes)
    scores = softmax(held_out * temperature)
    if keep_labels or len(classes) == 1:
        return classifier, assume_calibrated(scores.mean(axis=0), scores)
    return classifier, fit_calibration(scores, labels)


def _one_against_rest(rows: Rows, labels: Ints, classes: int) -> Singles:
    """The paper's SVM (hinge loss, C = 1) for each class, as a (width + 1, classes) matrix."""
    weights = np.zeros((rows.shape[1] + 1, classes), np.float32)
    for column in range(classes == 2, classes):
        weights[:, column] = fit_svm(rows, np.where(labels == column, 1.0, -1.0), np.ones(len(labels)), False, 1e-3)
    if classes == 2:
        weights[:, 0] = -weights[:, 1]
    return weights


def _held_out_margins(rows: Rows, labels: Ints, classes: int) -> Floats:
    folds, result = deal_folds(labels, _FOLDS), np.zeros((len(labels), classes))
    for fold in range(_FOLDS):
        inside = folds != fold
        result[~inside] = margins(rows[~inside], _one_against_rest(rows[inside], labels[inside], classes))
    return result


def _log_loss(held_out: Floats, labels: Ints, temperature: float) -> float:
    """With a penalty, since a small sample is often separable."""
    right = softmax(held_out * temperature)[np.arange(len(labels)), labels]
    return float(np.log(temperature) ** 2 - np.log(np.maximum(right, 1e-9)).sum())
