"""Experts for a prior that wanders: random walks of several speeds, and slower ones that follow a trend."""

import numpy as np

from priorflow.pipeline.compiled import step
from priorflow.pipeline.priors.adaptive.state import DRIFTS, FIRST_DRIFT, TICK, Record, Records

WALKS = 5
DRIFT_NOISE = np.r_[4.0 ** np.linspace(-3, -9, WALKS), 4.0 ** np.linspace(-7.5, -12, DRIFTS - WALKS)]
TREND_RATE = np.r_[np.zeros(WALKS), np.full(DRIFTS - WALKS, 0.8)]  # as a share of the rate at which the level adapts
STEEPEST = 0.3  # log odds per tick
REVIVAL = 0.05  # keeps a fast expert off the boundary, which EM is slow to leave


@step
def follow_trends(head: Record, classes: Records, scratch: Record) -> None:
    """Holt's method: the velocity learns from what the last tick's events changed, and moves the mean.

    It is a velocity of log odds, so a trend slows as a share nears 0 or 1.
    """
    for d in range(DRIFTS):
        scratch.share[d] = min(TREND_RATE[d] * TICK * DRIFT_NOISE[d] / head.gain[FIRST_DRIFT + d], 0.3)
        scratch.spread[d] = 0.0
    for k in range(len(classes)):
        one = classes[k]
        for d in range(DRIFTS):
            mean = one.mean[FIRST_DRIFT + d]
            room = max(mean * (1 - mean), 1e-9)
            velocity = one.velocity[d] + scratch.share[d] * (mean - one.previous[d]) / room
            velocity = min(max(velocity, -STEEPEST), STEEPEST)
            one.velocity[d] = velocity if abs(velocity) > 1e-30 else 0.0
            one.previous[d] = mean + velocity * room + REVIVAL * head.gain[FIRST_DRIFT + d] * one.centre
            scratch.spread[d] += one.previous[d]
    for k in range(len(classes)):
        one = classes[k]
        for d in range(DRIFTS):
            one.previous[d] /= scratch.spread[d]
            one.mean[FIRST_DRIFT + d] = one.previous[d]
