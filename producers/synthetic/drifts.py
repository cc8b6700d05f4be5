"""The ways in which a synthetic stream's class mix moves."""

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.errors import PriorflowError
from priorflow.producers.choices import DRIFTS

_BURST_SHARE = 0.06  # of a cycle
_TOP_TO_BOTTOM = 9.0  # how much commoner the commonest class is than the rarest, at least


class Drift:
    """Gives the true priors of all streams, step after step. A step is one event of each stream."""

    def __init__(self, kind: str, classes: int, streams: int, period: int, steps: int, rng: np.random.Generator):
        if kind not in DRIFTS:
            raise PriorflowError(f"synthetic has no drift {kind!r}; choose among {', '.join(DRIFTS)}")
        self._kind, self._period, self._steps, self._rng = kind, period, steps, rng
        weights = max(_TOP_TO_BOTTOM, classes**2) ** -np.linspace(0, 1, classes)
        self._first = weights / weights.sum()
        # The first stream keeps to the clock. The others are out of step, so that they cannot share one prior.
        self._phases = np.append(0.0, rng.random(streams - 1))
        self._since_jump = rng.dirichlet(np.ones(classes), streams)

    def priors(self, steps: Ints) -> Floats:
        """Return (step, stream, class) for the next steps."""
        if self._kind == "steady":  # the holdout's own mix
            return np.full((len(steps), *self._since_jump.shape), 1 / len(self._first))
        if self._kind == "jumps":
            return self._jumps(len(steps))
        turned = self._turned(steps[:, None])[..., None]
        return np.asarray((1 - turned) * self._first + turned * self._first[::-1])

    def _turned(self, steps: Ints) -> Floats:
        """How far each mix has gone from the first class being commonest (0) to the last (1)."""
        days: Floats = steps / self._period + self._phases
        if self._kind == "day-night":
            return 0.5 + 0.5 * np.cos(2 * np.pi * days)
        # Other cycles are no whole number of days, so that the hour does not give them away.
        cycle: Floats = days / np.e % 1
        if self._kind == "sine":
            return 0.5 - 0.5 * np.cos(2 * np.pi * cycle)
        if self._kind == "square":
            return (cycle >= 0.5).astype(float)
        if self._kind == "bursts":
            return (cycle >= 1 - _BURST_SHARE).astype(float)
        if self._kind == "ramp":
            return np.broadcast_to(steps / max(self._steps - 1, 1), days.shape)
        return np.zeros(days.shape)

    def _jumps(self, count: int) -> Floats:
        streams, classes = self._since_jump.shape
        jumps = self._rng.random((count, streams)) < 1 / self._period
        mixes = np.vstack([self._since_jump, self._rng.dirichlet(np.ones(classes), int(jumps.sum()))])
        latest = np.tile(np.arange(streams), (count, 1))
        latest[jumps] = np.arange(streams, len(mixes))
        priors: Floats = mixes[np.maximum.accumulate(latest)]
        self._since_jump = priors[-1]
        return priors
