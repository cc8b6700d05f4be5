"""The fixed classifiers that `priorflow fit` trains."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.learning.classifiers.linear import (
    Encoder,
    LinearClassifier,
    fit_encoder,
    number_classes,
    pack,
    softmax,
    with_squares,
)
from priorflow.pipeline.learning.encoders.features import PROSE_LENGTH, FeatureEncoder, check_shape, shape_of
from priorflow.pipeline.learning.encoders.sparse_rows import Rows, with_values
from priorflow.pipeline.messages.wire import Input
from priorflow.pipeline.priors.calibration import Calibration, fit_calibration

_FOLDS = 5
_RUNS = 20  # with only one run a fold, a fold may hold out a whole kind of example
_LEAST_VARIANCE = 1e-4  # of a class, where the whole feature's is 1
_SMOOTHING = 0.1

Fit = Callable[[Rows, Ints, int, Encoder], Floats]


def fit_and_calibrate(inputs: Sequence[Input], names: Sequence[str], kind: str) -> tuple[LinearClassifier, Calibration]:
    fits: dict[str, Fit] = {"logistic": _logistic, "naive-bayes": _naive_bayes}
    if kind not in fits:
        raise PriorflowError(f"there is no classifier {kind!r}; choose {' or '.join(fits)}")
    classes, labels = number_classes(names)
    if len(classes) < 2:
        raise PriorflowError(f"a classifier needs examples of two classes or more, but the labels are {list(classes)}")
    for input in inputs:
        check_shape(input, shape_of(inputs[0]))
    encoder, rows = fit_encoder(inputs, len(classes))
    if not rows.shape[1]:
        raise PriorflowError("the examples hold no words or features to learn from; check the names of their columns")
    squares = kind == "naive-bayes" and isinstance(encoder, FeatureEncoder)
    rows = with_squares(rows) if squares else rows
    matrix = with_values(rows, rows.data.astype(float))
    folds, held_out = _consecutive_folds(labels), np.empty((len(labels), len(classes)))
    with threadpool_limits(1):  # the same model on any number of cores
        for fold in range(_FOLDS):
            inside = folds != fold
            weights = fits[kind](matrix[inside], labels[inside], len(classes), encoder)
            held_out[~inside] = matrix[~inside] @ weights[:-1] + weights[-1]
        weights = fits[kind](matrix, labels, len(classes), encoder)
    return LinearClassifier(classes, encoder, pack(weights), squares), fit_calibration(softmax(held_out), labels)


def _consecutive_folds(labels: Ints) -> Ints:
    """Deal each class out in runs. Neighbours in a stream are alike, so single rows would flatter the classifier."""
    folds = np.empty(len(labels), np.int64)
    for column, count in enumerate(np.bincount(labels).tolist()):
        folds[labels == column] = (np.arange(count) * min(count, _RUNS) // count + column) % _FOLDS
    return folds


def _logistic(matrix: Rows, labels: Ints, classes: int, encoder: Encoder) -> Floats:
    weights, present = np.zeros((matrix.shape[1] + 1, classes)), np.unique(labels)
    weights[-1] = -5.0  # for classes that this fold lacks
    weights[-1, present] = 0.0
    if len(present) > 1:
        # A row of text has length 1, so it needs larger weights than standard scores do.
        model = LogisticRegression(alpha=1.0 if isinstance(encoder, FeatureEncoder) else 1 / 30, max_iter=300)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(matrix, labels)
        weights[:, present[-len(model.coef_) :]] = np.vstack([model.coef_.T, model.intercept_])
    return weights


def _naive_bayes(matrix: Rows, labels: Ints, classes: int, encoder: Encoder) -> Floats:
    """Multinomial on text. On features: Gaussian on numbers, categorical on categories and on being empty.

    log N(x; m, v) = -x^2 / 2v + x m / v - (m^2 / v + log v) / 2 + constant, which is linear in x and its square.
    """
    members = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))), (classes, len(labels)))
    sums, sizes = (members @ matrix).toarray().T, np.bincount(labels, minlength=classes)
    log_prior = np.log(sizes + _SMOOTHING)
    if not isinstance(encoder, FeatureEncoder):
        return np.vstack([_multinomial(sums), log_prior])
    fields, width = len(encoder.centres), len(sums) // 2
    owners = np.array([*range(fields), *(field for field, _ in encoder.categories)])
    prose = fields + len(owners)  # its first column
    flags, numbers = sums[fields:prose], np.tile(sizes.astype(float), (fields, 1))
    np.subtract.at(numbers, owners, flags)
    means = sums[:fields] / np.maximum(numbers, 1)
    variances = sums[width : width + fields] / np.maximum(numbers, 1) - means**2
    variances = np.where(numbers > 1, np.maximum(variances, _LEAST_VARIANCE), 1.0)
    # Shares are drawn toward those of all classes together, so that what no example showed favours no class.
    shares = np.vstack([numbers, flags])
    overall = (shares.sum(axis=1, keepdims=True) + _SMOOTHING) / (len(labels) + 1)
    log_shares = np.where(shares.any(axis=1, keepdims=True), np.log((shares + overall) / (sizes + 1)), 0.0)
    constants = log_shares[:fields] - (means**2 / variances + np.log(variances)) / 2
    weights = np.zeros((2 * width + 1, classes))
    weights[:fields], weights[width : width + fields] = means / variances, -0.5 / variances
    weights[fields:prose] = log_shares[fields:] - constants[owners]  # a flag stands in place of its field's Gaussian
    weights[prose:width] = _multinomial(sums[prose:width] / PROSE_LENGTH)
    weights[-1] = log_prior + constants.sum(axis=0)
    return weights


def _multinomial(sums: Floats) -> Floats:
    smoothed = sums + _SMOOTHING**2
    log_shares: Floats = np.log(smoothed / smoothed.sum(axis=0))
    return log_shares
