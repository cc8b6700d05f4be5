"""Learn from a labelled row: find the prior that held at its time, then teach trust, calibration and the experts."""

import numpy as np

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.compiled import step
from priorflow.pipeline.priors.adaptive.corrections import (
    FORGIVENESS,
    PATIENCE,
    correct,
    learn_correction,
    share_out,
    take_logs,
)
from priorflow.pipeline.priors.adaptive.experts import learn_label
from priorflow.pipeline.priors.adaptive.snapshots import locate
from priorflow.pipeline.priors.adaptive.state import OPINIONS, TICK, Record, Records
from priorflow.pipeline.priors.adaptive.trust import shrunk

STRENGTHS = np.array([1.0, 0.0, 1 / 3, 2 / 3])  # the opinions that labels choose between, on trust and on relevance
TRUST_PRIOR = np.array([0.94, 0.02, 0.02, 0.02])
RELEVANCE_PRIOR = np.full(OPINIONS, 1 / OPINIONS)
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
def _recall(head: Record, classes: Records, slot: int, relevance: float, trust: float, prior: Floats) -> None:
    for k in range(len(classes)):
        one = classes[k]
        estimate = one.estimate if slot < 0 else one.snapshot[slot]
        prior[k] = shrunk(head, one, one.long_run + relevance * (estimate - one.long_run), trust)


@step
def _chance(prior: Floats, ratios: Floats, label: int) -> float:
    total = 0.0
    for k in range(len(prior)):
        total += prior[k] * ratios[k]
    return float(prior[label] * ratios[label] / total + FORGIVENESS)


@step
def learn_example(
    head: Record, classes: Records, ratios: Floats, label: int, time: float, rows: Floats, scratch: Record
) -> None:
    logs, corrected, prior = rows[1], rows[2], rows[3]
    take_logs(ratios, logs)
    correct(head, classes, logs, 1.0, corrected)
    slot, age, exact = locate(head, time)
    unlabelled_trust = head.unlabelled_trust if slot < 0 else head.snapshot_trust[slot]
    trust = _upheld(head) * unlabelled_trust
    relevance = 1.0
    if exact:
        for j in range(OPINIONS):
            _recall(head, classes, slot, relevance, STRENGTHS[j] * unlabelled_trust, prior)
            head.trust_weight[j] *= _chance(prior, corrected, label)
        share_out(head.trust_weight, TRUST_PRIOR, SWITCH_RATE)
    else:
        # The estimate at hand may be of another time than the label, so a bad fit says nothing against trust.
        # It shows how far to fall back on the stream's long-run prior.
        relevance = 0.0
        for j in range(OPINIONS):
            relevance += head.relevance_weight[j] * STRENGTHS[j]
            _recall(head, classes, slot, STRENGTHS[j], trust, prior)
            head.relevance_weight[j] *= _chance(prior, corrected, label)
        share_out(head.relevance_weight, RELEVANCE_PRIOR, SWITCH_RATE)
    _recall(head, classes, slot, relevance, trust, prior)
    if classes[label].tracked:
        # On corrected ratios, so that the experts and the correction do not both make up for one error.
        learn_label(head, classes, corrected, label, age, relevance, scratch)
    learn_correction(head, classes, logs, prior, label, time, corrected)
    update_trust(head)
