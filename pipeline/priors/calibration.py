"""All that a tracker needs to know of a classifier."""

from dataclasses import dataclass

import msgspec
import numpy as np

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.priors.curve import SEGMENTS, apply_curve, first_bad_row
from priorflow.pipeline.priors.curve_fitting import fit_curve
from priorflow.pipeline.priors.score_cells import BANDS, GROUPS, count_cells, sum_rows

SMALLEST_PRIOR = 1e-6
FORMAT = 1
Saved = tuple[int, list[bytes], tuple[int, ...], bool]


@dataclass(frozen=True, eq=False)
class Calibration:
    training_prior: Floats
    slopes: Floats  # of the calibrating function in curve.py
    scales: Floats  # exp(bias) / training prior
    edges: Floats  # (group, edge): the bands of score_cells.py
    cell_counts: Floats  # (cell, class): the reference that trust compares a stream with
    confusion: Floats  # (predicted class, true class): counts; no rows if there was neither holdout nor sample
    unseen: tuple[int, ...]  # columns of classes without an example. The user must be told: they are not tracked
    fitted: bool  # False if the scores are only assumed to be calibrated

    def ratios(self, scores: Floats) -> Floats:
        """Return calibrated scores over the training prior, up to a factor per row: the classes' likelihoods."""
        return _curved(scores, self.slopes, self.scales)

    def to_bytes(self) -> bytes:
        arrays = (self.training_prior, self.slopes, self.scales, self.edges, self.cell_counts, self.confusion)
        buffers = [array.astype("<f8").tobytes() for array in arrays]
        return msgspec.msgpack.encode([FORMAT, buffers, self.unseen, self.fitted])

    @classmethod
    def from_bytes(cls, data: bytes) -> Calibration:
        try:
            version, buffers, unseen, fitted = msgspec.msgpack.decode(data, type=Saved)
            if version != FORMAT:
                raise ValueError(f"its format is {version}, and this release reads {FORMAT}")
            prior, slopes, scales, edges, counts, confusion = (np.frombuffer(raw, "<f8").copy() for raw in buffers)
            classes, groups = len(prior), min(len(prior), GROUPS)
            # Compiled code checks no bounds, so every shape is proved here.
            if len(confusion) not in (0, classes**2) or not set(unseen) < set(range(classes)):
                raise ValueError("its parts disagree on the number of classes")
            if not all((np.isfinite(array) & (array > 0)).all() for array in (prior, slopes, scales)):
                raise ValueError("it holds impossible values")
            return cls(
                prior,
                slopes.reshape(SEGMENTS),
                scales.reshape(classes),
                edges.reshape(groups, BANDS - 1),
                counts.reshape(groups * BANDS, classes),
                confusion.reshape(-1, classes),
                unseen,
                fitted,
            )
        except (ValueError, msgspec.DecodeError) as error:
            raise PriorflowError(f"Cannot read the calibration: {error}. Fit the model again.") from error


def fit_calibration(scores: Floats, labels: Ints, weights: Floats | None = None) -> Calibration:
    """Calibrate on scores that the classifier gave to examples it was not trained on. Weights count as rows."""
    scores = checked_scores(scores)
    rows, classes = scores.shape
    labels = np.array(labels, np.int64)
    weights = np.ones(rows) if weights is None else np.array(weights, np.float64)
    if labels.shape != (rows,) or ((labels < 0) | (labels >= classes)).any():
        raise PriorflowError(f"The holdout needs a label from 0 to {classes - 1} for each of its {rows} rows.")
    if weights.shape != (rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise PriorflowError(f"The holdout needs a finite weight of 0 or more for each of its {rows} rows.")
    examples = np.bincount(labels, weights, classes)
    if np.count_nonzero(examples) < 2:
        raise PriorflowError("The holdout has fewer than two classes. Give labelled examples of at least two.")

    # A class without examples keeps the classifier's own scores: the fit would learn never to predict it.
    seen, biases = examples > 0, np.zeros(classes)
    among_seen = scores if seen.all() else np.ascontiguousarray(np.maximum(scores[:, seen], np.finfo(float).tiny))
    slopes, biases[seen] = fit_curve(among_seen, np.maximum(seen.cumsum() - 1, 0)[labels], weights)
    calibrated = _normalised(_curved(scores, slopes, np.exp(biases)))
    memberships = calibrated * weights[:, None]
    # The mean calibrated score, unlike the labels' shares, is the exact prior at which EM rests on the holdout.
    prior = _floored(memberships.sum(axis=0))
    scales = np.exp(biases) / prior
    confusion = np.bincount(calibrated.argmax(axis=1) * classes + labels, weights, classes**2)
    return Calibration(
        prior,
        slopes,
        scales,
        *count_cells(_curved(scores, slopes, scales), memberships),
        confusion.reshape(classes, classes).astype(np.float64),
        tuple(np.flatnonzero(examples == 0).tolist()),
        fitted=True,
    )


def assume_calibrated(training_prior: Floats, sample: Floats | None = None) -> Calibration:
    """Take the scores as they are. `sample` holds unlabelled scores from a time when that prior held."""
    shares = np.array(training_prior, np.float64)
    if shares.ndim != 1 or not (np.isfinite(shares) & (shares >= 0)).all() or not shares.any():
        raise PriorflowError(
            f"The training prior {np.array2string(shares, threshold=10)} is not a class mix. "
            "Give a share of 0 or more for each class, not all 0."
        )
    prior, slopes, classes = _floored(shares), np.ones(SEGMENTS), len(shares)
    sample = np.empty((0, classes)) if sample is None else checked_scores(sample, classes)
    memberships = _normalised(sample)
    return Calibration(
        prior,
        slopes,
        1 / prior,
        *count_cells(_curved(sample, slopes, 1 / prior), memberships),
        sum_rows(memberships, sample.argmax(axis=1), classes if len(sample) else 0),
        tuple(np.flatnonzero(shares == 0).tolist()),
        fitted=False,
    )


def checked_scores(scores: Floats, classes: int | None = None) -> Floats:
    """Return the scores as compiled code takes them, or say which row is not a classifier's probabilities."""
    scores = np.require(scores, np.float64, ("C", "W"))
    if scores.ndim != 2 or scores.shape[1] < 1 or classes not in (None, scores.shape[1]):
        expected = f"each of the {classes} classes" if classes else "each class"
        raise PriorflowError(f"The scores have shape {scores.shape}. Give rows with a column for {expected}.")
    row = first_bad_row(scores)
    if row >= 0:
        raise PriorflowError(
            f"Row {row} of the scores is {np.array2string(scores[row], threshold=10)}. "
            "Give probabilities, not logits: finite, none negative, not all zero."
        )
    return scores


def _curved(scores: Floats, slopes: Floats, scales: Floats) -> Floats:
    out = np.empty(scores.shape)
    apply_curve(scores, slopes, scales, out)
    return out


def _normalised(rows: Floats) -> Floats:
    shares: Floats = rows / rows.sum(axis=-1, keepdims=True)
    return shares


def _floored(shares: Floats) -> Floats:
    return _normalised(np.maximum(_normalised(shares), SMALLEST_PRIOR))
