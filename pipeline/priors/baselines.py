"""The trackers of Zhang and Zhou (2010), in their textbook form: they learn nothing from labels.

The body of a state is the prior, the number of events seen, and a ring of the latest events' likelihoods.
"""

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.compiled import kernel, step
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.priors.base import Estimate, Tracker
from priorflow.pipeline.priors.calibration import Calibration
from priorflow.pipeline.priors.decision import EVENT, HEADER

FLOOR = 1e-12  # EM cannot leave a prior of exactly zero
SOLVES_PER_WINDOW = 16
MOST_ITERATIONS = 500
TOLERANCE = 1e-5


class _Windowed(Tracker):
    def __init__(self, calibration: Calibration, positive: int | None, window: int) -> None:
        super().__init__(calibration, positive)
        self.window = window

    def _first_body(self) -> Floats:
        return np.concatenate([self.calibration.training_prior, np.zeros(1 + self.window * self.classes)])

    def _estimate(self, body: Floats) -> Estimate:
        return Estimate(body[: self.classes].copy())

    def _carry_over(self, state: Floats, old: Tracker, old_state: Floats, columns: Ints) -> None:
        state[HEADER : HEADER + self.classes] = self._rearranged(old.estimate(old_state).prior, columns)


class TransferEM(_Windowed):
    """`transfer`, and with a window of 1, `oem`: p <- (1 - a) p + a * (mean posterior of the window under p).

    The mean's weights fall linearly with age. With a window of 1 this is the paper's equation 4; for longer
    windows it is a reconstruction from the paper's abstract and introduction.
    """

    def __init__(self, calibration: Calibration, positive: int | None, window: int, forgetting: float) -> None:
        super().__init__(calibration, positive, window)
        self.forgetting = forgetting

    def _track(self, body: Floats, ratios: Floats, times: Floats, labels: Ints, priors: Floats) -> None:
        _transfer(body, self.window, self.forgetting, ratios, labels, priors, np.empty(self.classes))


class Unadjusted(TransferEM):
    """`none`: calibration only."""

    def __init__(self, calibration: Calibration, positive: int | None) -> None:
        super().__init__(calibration, positive, window=1, forgetting=0.0)

    def _carry_over(self, state: Floats, old: Tracker, old_state: Floats, columns: Ints) -> None:
        """The prior is always the new model's own."""


class BatchEM(_Windowed):
    """`bem`: the prior of greatest likelihood on the window, by repeating p <- mean posterior under p."""

    def __init__(self, calibration: Calibration, positive: int | None, window: int) -> None:
        super().__init__(calibration, positive, window)
        self.confusion = np.empty((0, self.classes))

    def _track(self, body: Floats, ratios: Floats, times: Floats, labels: Ints, priors: Floats) -> None:
        trained = self.calibration.training_prior
        _batch(body, self.window, trained, self.confusion, ratios, labels, priors, np.empty(self.classes))


class ConfusionMatrix(BatchEM):
    """`confusion`: solve C p = the window's shares of predicted classes, with C[j, k] = P(predicted j | class k).

    Batch EM on C's rows finds that solution where it is a distribution, and the likeliest distribution otherwise.
    """

    def __init__(self, calibration: Calibration, positive: int | None, window: int) -> None:
        super().__init__(calibration, positive, window)
        if not len(calibration.confusion):
            raise PriorflowError("The confusion tracker needs a holdout. Fit a model, or choose another tracker.")
        counts = calibration.confusion + 1e-6 + 1e-3 * np.eye(self.classes)
        self.confusion = counts / counts.sum(axis=0)


@step
def _adjust(prior: Floats, ratios: Floats, used: Floats) -> None:
    total = 0.0
    for k in range(len(prior)):
        used[k] = prior[k]
        ratios[k] *= prior[k]
        total += ratios[k]
    for k in range(len(prior)):
        ratios[k] /= total


@step
def _remember(body: Floats, window: int, likelihoods: Floats) -> None:
    classes = len(likelihoods)
    first = classes + 1 + int(body[classes]) % window * classes
    for k in range(classes):
        body[first + k] = likelihoods[k]
    body[classes] += 1


@step
def _em_step(body: Floats, window: int, taper: float, rate: float, mean: Floats) -> float:
    """Move the prior toward the window's mean posterior, and return the largest move."""
    classes = len(mean)
    seen = int(body[classes])
    for k in range(classes):
        mean[k] = 0.0
    weights = 0.0
    slot = (seen - 1) % window
    for age in range(min(seen, window)):
        first = classes + 1 + slot * classes
        slot = slot - 1 if slot else window - 1
        total = 0.0
        for k in range(classes):
            total += body[k] * body[first + k]
        weight = 1 - taper * age
        weights += weight
        for k in range(classes):
            mean[k] += weight / total * body[first + k]
    moved = 0.0
    for k in range(classes):
        move = rate * (body[k] * mean[k] / weights - body[k])
        body[k] = max(body[k] + move, FLOOR)
        moved = max(moved, abs(move))
    return moved


@kernel
def _transfer(
    body: Floats, window: int, rate: float, ratios: Floats, labels: Ints, priors: Floats, mean: Floats
) -> None:
    for i in range(len(labels)):
        if labels[i] == EVENT:
            _remember(body, window, ratios[i])
        _adjust(body[: len(mean)], ratios[i], priors[i])
        if labels[i] == EVENT and rate > 0:
            _em_step(body, window, 1 / window, rate, mean)


@kernel
def _batch(
    body: Floats,
    window: int,
    trained: Floats,
    confusion: Floats,
    ratios: Floats,
    labels: Ints,
    priors: Floats,
    mean: Floats,
) -> None:
    classes = len(trained)
    for i in range(len(labels)):
        if labels[i] == EVENT:
            predicted = 0
            for k in range(classes):
                if ratios[i, k] * trained[k] > ratios[i, predicted] * trained[predicted]:
                    predicted = k
            _remember(body, window, confusion[predicted] if len(confusion) else ratios[i])
        _adjust(body[:classes], ratios[i], priors[i])
        if labels[i] == EVENT and int(body[classes]) % max(window // SOLVES_PER_WINDOW, 1) == 0:
            for k in range(classes):
                body[k] += 0.05 * (1 / classes - body[k])  # off the boundary, where EM crawls
            for _ in range(MOST_ITERATIONS):
                if _em_step(body, window, 0.0, 1.0, mean) < TOLERANCE:
                    break
