"""Learn from a labelled row: find what held at its time, judge how it was chosen, then teach each part."""

import math

import numpy as np

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.compiled import step
from priorflow.pipeline.priors.adaptive.corrections import (
    FORGIVENESS,
    PATIENCE,
    apply_correction,
    correct,
    forget_correction,
    learn_correction,
    note_lateness,
    recall_context,
)
from priorflow.pipeline.priors.adaptive.experts import learn_label
from priorflow.pipeline.priors.adaptive.history import STRIDE, find_stretch, is_timed, recall
from priorflow.pipeline.priors.adaptive.recalibration import (
    apply_recalibration,
    doubt_recalibration,
    learn_recalibration,
)
from priorflow.pipeline.priors.adaptive.selection import is_sound, label_memory, weigh_selection
from priorflow.pipeline.priors.adaptive.state import (
    ESTIMATES,
    INPUTS,
    LOGS,
    OPINIONS,
    PEERS,
    POSTERIOR,
    PRIOR,
    RATIOS,
    SCORES,
    SPANS,
    TICK,
    Record,
    Records,
)
from priorflow.pipeline.priors.adaptive.trust import shrunk
from priorflow.pipeline.priors.adaptive.vectors import normalise, share_out
from priorflow.pipeline.priors.decision import EVENT

STRENGTHS = np.array([1.0, 0.0, 1 / 3, 2 / 3])  # the opinions on trust that labels choose between
TRUST_PRIOR = np.array([0.94, 0.02, 0.02, 0.02])
SWITCH_RATE = 0.003  # per label


@step
def _upheld(head: Record) -> float:
    """Return the share of the unlabelled test's trust that labels leave standing.

    They never add to it: labels for flagged cases alone would then vouch for adjusting all the others.
    """
    strength = 0.0
    for j in range(OPINIONS):
        strength += head.trust_weight[j] * STRENGTHS[j]
    say: float = max(1 - head.trust_weight[0] / TRUST_PRIOR[0], 0.0)
    return 1 - say * (1 - strength)


@step
def update_trust(head: Record) -> None:
    if head.label_event >= 0 and head.events - head.label_event > PATIENCE:
        share_out(head.trust_weight, TRUST_PRIOR, TICK / PATIENCE)
    head.trust = _upheld(head) * head.unlabelled_trust


@step
def _judge_trust(head: Record, classes: Records, label: int, sign: float, trust: float, rows: Floats) -> None:
    for j in range(OPINIONS):
        for k in range(len(classes)):
            rows[POSTERIOR, k] = shrunk(head, classes[k], rows[ESTIMATES, k], STRENGTHS[j] * trust) * rows[RATIOS, k]
        normalise(rows[POSTERIOR])
        head.trust_weight[j] *= (rows[POSTERIOR, label] + FORGIVENESS) ** sign
    share_out(head.trust_weight, TRUST_PRIOR, SWITCH_RATE * (sign > 0))


@step
def apply_labels(head: Record, classes: Records) -> None:
    """Bring up to date what is applied to events. A correction must not make up for what recalibrating has repaired."""
    if apply_recalibration(head, classes):
        forget_correction(head, classes, 1 if head.usual_age < SPANS[-1] else INPUTS)
    apply_correction(head, classes)


@step
def learn_example(
    head: Record, classes: Records, code: int, time: float, score_range: int, rows: Floats, scratch: Record
) -> None:
    """`code` is a label or a retraction. `rows` arrives with its SCORES, RATIOS and LOGS."""
    label, sign = (code, 1.0) if code > EVENT else (EVENT - 1 - code, -1.0)
    first, end = find_stretch(head, time)
    age = head.events - (first + end) / 2 if end < head.events or end - first > STRIDE else 0.0
    since = 0.0  # labels since the one that is taken back, if that was as late as usual
    if sign > 0:
        note_lateness(head, classes, head.events - age)
        head.usual_age += (age - head.usual_age) / min(head.counted_labels + 1, 100)
        head.label_event = head.events
    else:
        since = max(age - head.usual_age, 0.0) * head.counted_labels / (head.counted_events + 1)

    trust = recall(head, classes, first, end, rows[PEERS], rows[ESTIMATES])
    upheld = _upheld(head)
    for k in range(len(classes)):
        rows[PRIOR, k] = shrunk(head, classes[k], rows[ESTIMATES, k], upheld * trust)
        rows[POSTERIOR, k] = rows[PRIOR, k] * rows[RATIOS, k]
    normalise(rows[POSTERIOR])
    normalise(rows[SCORES])
    was_suspicious = head.suspicious
    random = weigh_selection(head, classes, label, sign * math.exp(-since / label_memory(head)), score_range, rows)
    if head.suspicious > was_suspicious:
        forget_correction(head, classes, INPUTS)

    # A prior that was estimated under another calibration is no guide to what is left to correct under this one.
    if is_sound(head, score_range) and head.events - age >= head.recalibrated_event:
        correct(head, classes, rows[LOGS], 1.0, rows[RATIOS])
        timed = is_timed(head, time)  # if not, it says nothing of any one moment
        if timed:
            _judge_trust(head, classes, label, sign, trust, rows)
        if timed and classes[label].tracked:
            # On corrected ratios, so that the experts and the correction do not both make up for one error.
            learn_label(head, classes, rows[RATIOS], label, age, sign, scratch)
        recall_context(head, classes, first if timed else 0.0, end - first, rows)
        learn_correction(head, classes, label, sign, since, rows, scratch)
    if random:
        learn_recalibration(head, classes, label, sign, since, rows)
    else:
        doubt_recalibration(head, classes)
    apply_labels(head, classes)
    update_trust(head)
