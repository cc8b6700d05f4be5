"""All that a tracker needs to know of a classifier."""

from dataclasses import dataclass

import msgspec
import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.errors import PriorflowError
from pipeline.priors.link import DEEPEST, KNOTS, SEGMENTS


@dataclass(frozen=True, eq=False)
class Calibration:
    training_prior: Floats
    slopes: Floats
    scales: Floats
    unseen: tuple[int, ...] = ()  # columns of classes that the holdout lacked

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(
            [self.training_prior.tolist(), self.slopes.tolist(), self.scales.tolist(), self.unseen]
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "Calibration":
        prior, slopes, scales, unseen = msgspec.msgpack.decode(data)
        return cls(np.array(prior), np.array(slopes), np.array(scales), tuple(unseen))


def assume_calibrated(training_prior: Floats, sample: Floats | None = None) -> Calibration:
    prior = np.maximum(np.asarray(training_prior, float), 1e-6)
    prior /= prior.sum()
    return Calibration(prior, np.ones(SEGMENTS), 1 / prior)


def fit_calibration(scores: Floats, labels: Ints, weights: Floats | None = None) -> Calibration:
    from scipy.optimize import minimize

    rows, classes = scores.shape
    weights = np.ones(rows) if weights is None else weights
    counts = np.bincount(labels, weights, classes)
    if np.count_nonzero(counts) < 2:
        raise PriorflowError("The holdout has fewer than two classes. Give labelled examples of at least two.")
    depth = -np.log(np.maximum(scores / scores.max(axis=1, keepdims=True), DEEPEST))
    spans = np.clip(depth[..., None], KNOTS[:-1], KNOTS[1:]) - KNOTS[:-1]

    def posterior(theta: Floats) -> Floats:
        odds = np.exp(theta[SEGMENTS:] - np.einsum("nkj,j->nk", spans, theta[:SEGMENTS]))
        return odds / odds.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]

    def loss(theta: Floats) -> tuple[float, Floats]:
        error = posterior(theta)
        value = -(weights * np.log(error[np.arange(rows), labels])).sum()
        error[np.arange(rows), labels] -= 1
        error *= weights[:, None]
        away = theta - start
        return value + (away**2).sum() / 2, away + np.r_[-np.einsum("nkj,nk->j", spans, error), error.sum(axis=0)]

    start = np.r_[np.ones(SEGMENTS), np.zeros(classes)]
    bounds = [(0.01, 8)] * SEGMENTS + [(-20, 20)] * classes
    theta = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    prior = np.maximum(np.average(posterior(theta), axis=0, weights=weights), 1e-6)
    prior /= prior.sum()
    unseen = tuple(np.flatnonzero(counts == 0).tolist())
    return Calibration(prior, theta[:SEGMENTS].copy(), np.exp(theta[SEGMENTS:]) / prior, unseen)
