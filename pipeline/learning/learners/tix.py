"""The learners of Forman's "Analysis of Concept Drift and Temporal Inductive Transfer for Reuters2000".

All are linear SVMs on a binary bag of words. Samples come newest first.
"""

from collections.abc import Sequence

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.learning.classifiers.linear import (
    LinearClassifier,
    cast_votes,
    deal_folds,
    fit_encoder,
    number_classes,
    pack,
    with_votes,
)
from priorflow.pipeline.learning.days import Sample
from priorflow.pipeline.learning.encoders.sparse_rows import Rows, Singles, softmax
from priorflow.pipeline.learning.learners.svm import margins, one_against_rest
from priorflow.pipeline.priors.calibration import Calibration, assume_calibrated, fit_calibration

_FOLDS = 3
_TEMPERATURES = np.geomspace(0.25, 8, 21)


def fit_paper(
    recent: Sequence[Sample], past: Sequence[Sample], keep_labels: bool
) -> tuple[LinearClassifier, Calibration]:
    """Train one SVM on the `recent` days, with the prediction of each `past` day's own SVM as a further feature.

    One recent day is the strawman, W of them the sliding window, and one with L past days is TIX. Margins become
    probabilities through a temperature fitted out of fold. With `keep_labels` that is all, so the most probable class
    is the SVM's own. A tracker needs more, so otherwise each class's bias is calibrated too.
    """
    classes, labels = number_classes([label for sample in recent for label in sample.labels])
    voters = [number_classes(sample.labels) for sample in past]
    voter_classes = tuple(len(names) for names, _ in voters)
    inputs = [input for sample in (*recent, *past) for input in sample.inputs]
    encoder, everything = fit_encoder(inputs, len(classes) + sum(voter_classes), binary=True)
    ends = np.cumsum([len(labels), *(len(sample.labels) for sample in past)])
    rows, *past_rows = map(everything.take, np.split(np.arange(len(inputs)), ends[:-1]))
    voter_weights = b""
    if past:
        matrices = [one_against_rest(day, own, len(names)) for day, (names, own) in zip(past_rows, voters, strict=True)]
        rows = with_votes(rows, cast_votes(rows, np.hstack(matrices), voter_classes), voter_classes)
        voter_weights = pack(np.hstack(matrices))
    held_out = _held_out_margins(rows, labels, len(classes))
    temperature = min(_TEMPERATURES, key=lambda factor: _log_loss(held_out, labels, factor))
    weights: Singles = one_against_rest(rows, labels, len(classes)) * np.float32(temperature)
    scores = softmax(held_out * temperature)
    classifier = LinearClassifier(
        classes, encoder, pack(weights), voter_weights=voter_weights, voter_classes=voter_classes
    )
    if keep_labels or len(classes) == 1:
        return classifier, assume_calibrated(scores.mean(axis=0), scores)
    return classifier, fit_calibration(scores, labels)


def _held_out_margins(rows: Rows, labels: Ints, classes: int) -> Floats:
    folds, result = deal_folds(labels, _FOLDS), np.zeros((len(labels), classes))
    for fold in range(_FOLDS):
        inside, outside = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        result[outside] = margins(rows.take(outside), one_against_rest(rows.take(inside), labels[inside], classes))
    return result


def _log_loss(held_out: Floats, labels: Ints, temperature: float) -> float:
    """With a penalty, since a small sample is often separable."""
    right = softmax(held_out * temperature)[np.arange(len(labels)), labels]
    return float(np.log(temperature) ** 2 - np.log(np.maximum(right, 1e-9)).sum())
