"""The compiled entry points: the order in which the parts see each row, and the estimate that they add up to."""

import math

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.compiled import kernel, step
from priorflow.pipeline.priors.adaptive.corrections import (
    correct,
    count_label,
    coverage,
    fade_correction,
    normalise,
    take_logs,
)
from priorflow.pipeline.priors.adaptive.cycles import set_clock
from priorflow.pipeline.priors.adaptive.experts import combine, learn_event, share_weight
from priorflow.pipeline.priors.adaptive.from_labels import learn_example, update_trust
from priorflow.pipeline.priors.adaptive.jumps import allow_a_jump, detect_change
from priorflow.pipeline.priors.adaptive.regimes import switch_regimes
from priorflow.pipeline.priors.adaptive.snapshots import take_snapshot
from priorflow.pipeline.priors.adaptive.state import (
    CLASS,
    CLASS_SIZE,
    EXPERTS,
    HEAD,
    HEAD_SIZE,
    NO_TIME,
    SCRATCH,
    TICK,
    Record,
    Records,
)
from priorflow.pipeline.priors.adaptive.trust import observe_cell, shrunk, weigh_evidence
from priorflow.pipeline.priors.adaptive.walks import follow_trends
from priorflow.pipeline.priors.score_cells import cell_of

SCRATCH_ROWS = 4
DEVIATIONS = 1.5  # for 90%: fewer than a normal's 1.645, since much of a mixture's variance lies in its far tails


@step
def _tick(head: Record, classes: Records, table: Floats, scratch: Record) -> None:
    weigh_evidence(head, classes, table)
    update_trust(head)
    fade_correction(head, classes)
    detect_change(head)
    follow_trends(head, classes, scratch)
    share_weight(head)
    switch_regimes(head, classes, allow_a_jump(head, classes))


@step
def _trusted_prior(head: Record, classes: Records, prior: Floats) -> None:
    combine(head, classes)
    for k in range(len(classes)):
        prior[k] = shrunk(head, classes[k], classes[k].estimate, head.trust)
    normalise(prior)


@kernel
def track(
    body: Floats,
    edges: Floats,
    probabilities: Floats,
    times: Floats,
    labels: Ints,
    priors: Floats,
    spare: Floats,
    rows: Floats,
) -> None:
    """`probabilities` arrives holding likelihood ratios."""
    count = probabilities.shape[1]
    end = HEAD_SIZE + count * CLASS_SIZE
    head, classes, table = body[:HEAD_SIZE].view(HEAD)[0], body[HEAD_SIZE:end].view(CLASS), body[end:]
    scratch, ratios = spare.view(SCRATCH)[0], rows[0]
    for i in range(len(labels)):
        if labels[i] < 0:
            set_clock(head, classes, times[i])
        _trusted_prior(head, classes, priors[i])
        for k in range(count):
            ratios[k] = probabilities[i, k]
        cell = cell_of(ratios, edges)
        if head.label_event >= 0:
            take_logs(ratios, rows[1])
            correct(head, classes, rows[1], coverage(head, cell), probabilities[i])
        for k in range(count):
            probabilities[i, k] *= priors[i, k]
        normalise(probabilities[i])

        if labels[i] < 0:
            head.time = times[i] if math.isfinite(times[i]) else NO_TIME
            take_snapshot(head, classes)
            observe_cell(head, classes, table, cell, ratios)
            learn_event(head, classes, ratios, scratch)
            head.events += 1
            if int(head.events) % TICK == 0:
                _tick(head, classes, table, scratch)
        elif labels[i] < count:
            count_label(head, cell)
            learn_example(head, classes, ratios, labels[i], times[i], rows, scratch)


@kernel
def summarise(body: Floats, out: Floats) -> tuple[float, float, float, float]:
    """Write the prior and its interval as three rows; return trust and the change points' count, event and time.

    The interval has the mean and variance of the experts' mixture. It is normal in the square root's arcsine,
    where a share's spread hardly depends on its size, and it stretches to the prior in use when trust is low.
    """
    count = out.shape[1]
    head, classes = body[:HEAD_SIZE].view(HEAD)[0], body[HEAD_SIZE : HEAD_SIZE + count * CLASS_SIZE].view(CLASS)
    for k in range(count):
        mean = square = 0.0
        for h in range(EXPERTS):
            share = classes[k].mean[h]
            mean += head.weight[h] * share
            square += head.weight[h] * share * (share + head.gain[h] * (1 - share))
        out[0, k] = shrunk(head, classes[k], mean, head.trust)
        mean = min(mean, 1 - 1e-9)
        angle = math.asin(math.sqrt(mean))
        reach = DEVIATIONS * math.sqrt(max(square - mean**2, 0.0) / (mean * (1 - mean))) / 2
        out[1, k] = math.sin(max(angle - reach, 0.0)) ** 2
        out[2, k] = math.sin(min(angle + reach, math.pi / 2)) ** 2
    normalise(out[0])
    for k in range(count):
        out[1, k], out[2, k] = min(out[1, k], out[0, k]), max(out[2, k], out[0, k])
    return head.trust, head.change_points, head.change_event, head.change_time
