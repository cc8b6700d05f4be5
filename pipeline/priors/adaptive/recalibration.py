"""Recalibrate the likelihood ratios from a random sample of labels:  ratio ** (1 + power) * exp(offset).

The labels are a new holdout, with their own shares as its training prior. So this needs nothing from the time of their
events, however long ago, and a change of prior is no miscalibration. The experts then track on the new ratios.
"""

import math

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.compiled import step
from priorflow.pipeline.priors.adaptive.corrections import DEEPEST, LARGEST_BIAS, SLOPE_RANGE, freshness
from priorflow.pipeline.priors.adaptive.state import POSTERIOR, SCORES, Record, Records
from priorflow.pipeline.priors.adaptive.vectors import normalise, take_logs

MEMORY = 1000.0  # labels, or more if they are very late or nearly all of one class
FEWEST_RARE = 12.0  # labels in memory that are not of the commonest class
ASSUMED_LABELS = 5.0  # in the shares of the training prior
FEW_LABELS = 20.0  # too few to tell whether they are random
OFFSET_PRECISION, POWER_PRECISION = 1.2, 150.0
CHANCE = 2.0  # per class: the chi-square that is put down to chance
CLUMPED = 0.24  # where events resemble their neighbours so much, labels are no fair sample of a class
LARGE_CHANGE = 0.1  # in a class's log ratio
LASTING = 10.0  # times as long as a correction, once labels stop


@step
def recalibrate(head: Record, classes: Records, ratios: Floats, logs: Floats) -> None:
    """Change the ratios in place, and write their logarithms."""
    take_logs(ratios, logs)
    if head.proof > 0:
        for k in range(len(classes)):
            ratios[k] = math.exp(logs[k] + head.proof * (head.power * logs[k] + classes[k].offset))
        take_logs(ratios, logs)


@step
def learn_recalibration(head: Record, classes: Records, label: int, sign: float, since: float, rows: Floats) -> None:
    """One Newton step on fading sums. A `sign` of -1 takes back what is left of a label that came `since` ago."""
    logs, posterior, commonest = rows[SCORES], rows[POSTERIOR], 0.0
    for k in range(len(classes)):
        logs[k] /= classes[k].trained
        commonest = max(commonest, classes[k].share)
    take_logs(logs, logs)
    for k in range(len(classes)):
        posterior[k] = classes[k].share * math.exp((1 + head.power) * logs[k] + classes[k].offset)
    normalise(posterior)
    memory = max(MEMORY, head.lateness / 32, FEWEST_RARE / (abs(1 - commonest) + 1e-4))
    kept, weight = 1 - (sign > 0) / memory, sign * math.exp(-since / memory)
    head.random_labels = max(head.random_labels * kept + weight, 0.0)
    labels = head.random_labels + ASSUMED_LABELS
    gradient = mean = square = 0.0
    for k in range(len(classes)):
        one, chance = classes[k], posterior[k]
        miss, depth = (k == label) - chance, max(logs[k], DEEPEST)
        curvature = weight * (chance * (1 - chance) + miss**2) / 2
        one.information = max(one.information * kept + curvature, 1e-9)
        one.pivot += max(curvature, 0.0) * (depth - one.pivot) / one.information
        gradient += miss * (depth - one.pivot)
        mean += chance * (depth - one.pivot)
        square += chance * (depth - one.pivot) ** 2
        # When the labels' shares move, calibrated scores explain only part of it. The rest is no fault of theirs.
        unexplained = min(one.information / (labels * one.share * abs(1 - one.share) + 1e-9), 1.0)
        miss -= unexplained * ((k == label) - one.share)
        one.offset += weight * miss / (one.information + OFFSET_PRECISION)
        one.share = max(one.share + weight * ((k == label) - one.share) / labels, 1e-6)
    head.power_information = max(head.power_information * kept + weight * (square - mean**2 + gradient**2) / 2, 0.0)
    power = head.power + weight * gradient / (head.power_information + POWER_PRECISION)
    power = min(max(power, SLOPE_RANGE[0]), SLOPE_RANGE[1])
    for k in range(len(classes)):
        one = classes[k]
        one.offset = min(max(one.offset - (power - head.power) * one.pivot, -LARGEST_BIAS), LARGEST_BIAS)
    head.power = power


@step
def doubt_recalibration(head: Record, classes: Records) -> None:
    """Labels do not look random. If they did so only briefly, they never were, and what they taught goes."""
    kept = 1 - (FEW_LABELS / (FEW_LABELS + 2 * head.random_labels)) ** 2
    head.random_labels *= kept
    head.power *= kept
    head.power_information *= kept
    for k in range(len(classes)):
        classes[k].offset *= kept
        classes[k].information *= kept


@step
def apply_recalibration(head: Record, classes: Records) -> bool:
    """Apply as much as the labels prove. Return whether that has changed much since the last time that it did."""
    total, mean, square = 1e-9, 0.0, 0.0
    for k in range(len(classes)):
        one = classes[k]
        shift = one.offset + head.power * one.pivot
        total += one.information
        mean += one.information * shift
        square += one.information * shift**2
    chi_square = 4 * (square - mean**2 / total + head.power_information * head.power**2)
    chance = CHANCE * len(classes)
    head.proof = (1 - (chance / max(chi_square, chance)) ** 2) * (head.random_labels > FEW_LABELS)
    head.proof *= min(max(2 - 2 * head.clumping / CLUMPED, 0.0), 1.0) * freshness(head, LASTING)
    changed = False
    for k in range(len(classes)):
        one = classes[k]
        one.offset -= mean / total
        changed |= abs(head.proof * (one.offset + head.power * one.pivot) - one.marked_shift) > LARGE_CHANGE
    if changed:
        head.recalibrated_event = head.events
        for k in range(len(classes)):
            classes[k].marked_shift = head.proof * (classes[k].offset + head.power * classes[k].pivot)
    return changed
