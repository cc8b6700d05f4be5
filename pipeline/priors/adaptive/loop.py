"""The compiled entry points: the order in which the parts see each row, and the estimate that they add up to."""

import math

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.compiled import kernel, step
from priorflow.pipeline.priors.adaptive.corrections import correct, follow_context
from priorflow.pipeline.priors.adaptive.cycles import set_clock
from priorflow.pipeline.priors.adaptive.experts import combine, learn_event, share_weight
from priorflow.pipeline.priors.adaptive.from_labels import apply_labels, learn_example, update_trust
from priorflow.pipeline.priors.adaptive.history import STRIDE, open_block, record_scores
from priorflow.pipeline.priors.adaptive.jumps import allow_a_jump, detect_change
from priorflow.pipeline.priors.adaptive.recalibration import recalibrate
from priorflow.pipeline.priors.adaptive.regimes import switch_regimes
from priorflow.pipeline.priors.adaptive.selection import count_event, coverage, range_of
from priorflow.pipeline.priors.adaptive.state import (
    CLASS,
    CLASS_SIZE,
    EXPERTS,
    HEAD,
    HEAD_SIZE,
    LOGS,
    NO_TIME,
    RATIOS,
    SCORES,
    SCRATCH,
    TICK,
    Record,
    Records,
)
from priorflow.pipeline.priors.adaptive.trust import observe_cell, shrunk, weigh_evidence
from priorflow.pipeline.priors.adaptive.vectors import normalise
from priorflow.pipeline.priors.adaptive.walks import follow_trends
from priorflow.pipeline.priors.decision import EVENT
from priorflow.pipeline.priors.score_cells import cell_of

DEVIATIONS = 1.5  # for 90%: fewer than a normal's 1.645, since much of a mixture's variance lies in its far tails


@step
def _tick(head: Record, classes: Records, table: Floats, scratch: Record) -> None:
    weigh_evidence(head, classes, table)
    update_trust(head)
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
    scratch, scores, ratios = spare.view(SCRATCH)[0], rows[SCORES], rows[RATIOS]
    for i in range(len(labels)):
        is_event, taught = labels[i] == EVENT, head.label_event >= 0
        if is_event:
            set_clock(head, classes, times[i])
        _trusted_prior(head, classes, priors[i])
        total = 0.0
        for k in range(count):
            ratios[k] = probabilities[i, k]
            scores[k] = ratios[k] * classes[k].trained
            total += scores[k]
        if is_event:
            head.time = times[i] if math.isfinite(times[i]) else NO_TIME
            if int(head.events) % STRIDE == 0:
                open_block(head, classes)
                if taught:
                    follow_context(head, classes, rows)
                    apply_labels(head, classes)
            record_scores(head, classes, scores, total)
        if taught or not is_event:
            recalibrate(head, classes, ratios, rows[LOGS])
        cell = cell_of(ratios, edges)
        if taught or not is_event:
            score_range = range_of(scores)
            correct(head, classes, rows[LOGS], coverage(head, score_range, cell), probabilities[i])
            if is_event:
                count_event(head, score_range)
            elif -2 - count < labels[i] < count:
                head.withheld[cell] = 0
                learn_example(head, classes, labels[i], times[i], score_range, rows, scratch)
        for k in range(count):
            probabilities[i, k] *= priors[i, k]
        normalise(probabilities[i])

        if is_event:
            observe_cell(head, classes, table, cell, ratios)
            learn_event(head, classes, ratios, scratch)
            head.events += 1
            if int(head.events) % TICK == 0:
                _tick(head, classes, table, scratch)


@kernel
def summarise(body: Floats, out: Floats) -> tuple[float, float, float, float]:
    """Write the prior and its interval as three rows, and a fourth that marks the classes whose labels are ignored.

    Return trust and the change points' count, event and time.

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
        out[3, k] = classes[k].suspect
        out[1, k], out[2, k] = min(out[1, k], out[0, k]), max(out[2, k], out[0, k])
    return head.trust, head.change_points, head.change_event, head.change_time
