"""Small sums over one number per class."""

import math

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.compiled import step


@step
def normalise(values: Floats) -> None:
    total = 0.0
    for k in range(len(values)):
        total += values[k]
    scale = 1 / total
    for k in range(len(values)):
        values[k] *= scale


@step
def take_logs(ratios: Floats, logs: Floats) -> None:
    top = 0.0
    for k in range(len(ratios)):
        top = max(top, ratios[k])
    for k in range(len(ratios)):
        logs[k] = math.log(ratios[k] / top) if ratios[k] < top else 0.0


@step
def share_out(weights: Floats, prior: Floats, rate: float) -> None:
    normalise(weights)
    for j in range(len(weights)):
        weights[j] += rate * (prior[j] - weights[j])
