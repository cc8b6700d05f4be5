"""The default learner: temporal inductive transfer from those past days that still apply."""

from collections.abc import Sequence

import numpy as np

from pipeline.daily.days import Sample
from pipeline.daily.detector import Detector
from pipeline.daily.linear import LinearClassifier, class_scores, fit_encoder, number_classes, pack
from pipeline.daily.relevance import applicable_days
from pipeline.priors.calibration import Calibration, assume_calibrated, fit_calibration

_SHARPNESS = 3.0  # turns margins into roughly the right log odds, which calibration then refines


def fit_adaptive(samples: Sequence[Sample]) -> tuple[LinearClassifier, Calibration]:
    """Train each class on the days that still apply to it, and calibrate on held-out scores. Newest day first."""
    classes, labels = number_classes([label for sample in samples for label in sample.labels])
    inputs = [input for sample in samples for input in sample.inputs]
    ages = np.repeat(np.arange(len(samples)), [len(sample.labels) for sample in samples])
    recency = (1 + np.exp(-ages / 3)) / 1.5  # today counts twice as much as the distant past
    text = isinstance(inputs[0], str)
    encoder, rows = fit_encoder(inputs, 2 * len(classes))

    lines, margins, applies = [], [], []
    for column in range(len(classes) == 2, len(classes)):
        detector = Detector(rows, labels == column, text)
        days, held_out = applicable_days(detector, ages, recency)
        lines.append(detector.fit(recency * days[ages]))
        margins.append(held_out)
        applies.append(days)
    weights = pack(_SHARPNESS * np.hstack([line.weights for line in lines]))
    emphasis = [line.emphasis for line in lines if line.emphasis is not None]
    classifier = LinearClassifier(classes, encoder, weights, emphasis=pack(np.hstack(emphasis)) if text else b"")

    # Calibrate on the days whose labels are, on the whole, those that today would give.
    usable = (np.average(applies, axis=0, weights=np.bincount(labels)[-len(lines) :]) > 0.8)[ages]
    scores = class_scores(_SHARPNESS * np.stack(margins, axis=1)[usable], len(classes))
    if np.ptp(labels[usable]) == 0:
        return classifier, assume_calibrated(scores.mean(axis=0), scores)
    return classifier, fit_calibration(scores, labels[usable], recency[usable])
