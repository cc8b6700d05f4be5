"""Choose a class from adjusted probabilities, for accuracy or for one class's F1."""

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.compiled import kernel

EVENT = -1  # in place of a label: the row is to be predicted

# The first numbers of every stream's state. The three sums are expected counts that fade.
EVENTS, TRUE_POSITIVES, FLAGGED, POSITIVES = range(4)
HEADER = 4
TIE = 1 + 1e-12  # equal scores choose the first class, whatever rounding has done to them
F1_MEMORY = 1000.0  # events
ASSUMED_F1 = 0.7  # counts as one positive case, until the stream has shown some


@kernel
def decide(state: Floats, probabilities: Floats, labels: Ints, positive: int, chosen: Ints) -> None:
    """Choose the likeliest class or, if `positive` is a column, choose it where it raises the expected F1.

    That is where its probability exceeds half the best F1 (Lipton, Elkan and Narayanaswamy 2014). The F1 is
    what the probabilities expect of recent decisions, so it needs no labels.
    """
    for i in range(len(labels)):
        best, top = 0, -1.0
        for k in range(probabilities.shape[1]):
            if probabilities[i, k] > top * TIE and k != positive:
                best, top = k, probabilities[i, k]
        if positive >= 0:
            chance = probabilities[i, positive]
            f1 = 2 * (state[TRUE_POSITIVES] + ASSUMED_F1) / (state[FLAGGED] + state[POSITIVES] + 2)
            flagged = chance > f1 / 2
            best = positive if flagged else best
            if labels[i] == EVENT:
                # A rare class is remembered for longer, so that the sums always rest on some tens of cases.
                kept = 1 - min(state[POSITIVES] / 30, 1.0) / F1_MEMORY
                state[TRUE_POSITIVES] = state[TRUE_POSITIVES] * kept + chance * flagged
                state[FLAGGED] = state[FLAGGED] * kept + flagged
                state[POSITIVES] = state[POSITIVES] * kept + chance
        chosen[i] = best
        state[EVENTS] += labels[i] == EVENT
