"""The default learner: temporal inductive transfer from those past days that still apply."""

from collections.abc import Sequence

import numpy as np

from priorflow.pipeline.learning.classifiers.linear import (
    LinearClassifier,
    class_scores,
    fit_encoder,
    number_classes,
    pack,
)
from priorflow.pipeline.learning.days import Sample
from priorflow.pipeline.learning.learners.detector import SHARPNESS, Detector
from priorflow.pipeline.learning.learners.example_weights import weigh_examples
from priorflow.pipeline.priors.calibration import Calibration, assume_calibrated, fit_calibration


def fit_adaptive(samples: Sequence[Sample]) -> tuple[LinearClassifier, Calibration]:
    """Train each class on the days that still apply to it, and calibrate on held-out scores. Newest day first."""
    classes, labels = number_classes([label for sample in samples for label in sample.labels])
    inputs = [input for sample in samples for input in sample.inputs]
    ages = np.repeat(np.arange(len(samples)), [len(sample.labels) for sample in samples])
    text = isinstance(inputs[0], str)
    encoder, rows = fit_encoder(inputs, 2 * len(classes))

    models, margins, counted = [], [], []
    for column in range(len(classes) == 2, len(classes)):
        detector = Detector(rows, labels == column, text)
        row_weights, held_out = weigh_examples(detector, ages)
        models.append(detector.fit(row_weights))
        margins.append(held_out)
        counted.append(row_weights)
    weights = pack(SHARPNESS * np.hstack([model.weights for model in models]))
    emphasis = [model.emphasis for model in models if model.emphasis is not None]
    classifier = LinearClassifier(classes, encoder, weights, emphasis=pack(np.hstack(emphasis)) if text else b"")

    # Calibrate on the days whose labels are, on the whole, those that today would give.
    shares = np.bincount(labels)[-len(models) :]
    usable = np.average(np.array(counted) > 0, axis=0, weights=shares) > 0.8
    evidence = np.minimum(np.average(counted, axis=0, weights=shares), 1.0)
    scores = class_scores(SHARPNESS * np.stack(margins, axis=1)[usable], len(classes))
    if np.ptp(labels[usable]) == 0:
        return classifier, assume_calibrated(scores.mean(axis=0), scores)
    return classifier, fit_calibration(scores, labels[usable], evidence[usable])
