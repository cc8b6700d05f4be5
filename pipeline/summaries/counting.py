"""Add rows to the tables of ledger.py, one at a time, so that the size of a batch changes nothing."""

import math

import numpy as np
from numpy.typing import NDArray

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.compiled import kernel, step
from priorflow.pipeline.priors.curve import apply_curve
from priorflow.pipeline.summaries import ledger as at
from priorflow.pipeline.summaries.label_weights import MISLED, record_label, weigh_label

EVENT_MEMORY = 200.0  # events in the mix "now"
# A row of the memory of what was served. The class probabilities follow, in the order of the tables' columns.
FINGERPRINT, CHOSEN, UNADJUSTED, CELL, CHANCES = range(5)
MISFIT = -1


@kernel
def count_rows(
    times: Floats,
    labels: Ints,
    scores: Floats,
    probabilities: Floats,
    chosen: Ints,
    unadjusted: Ints,
    priors: Floats,
    served: NDArray[np.bool],
    first: int,
    places: Ints,
    curve: Floats,
    cursor: Floats,
    stream: Floats,
    memory: Floats,
    open_period: Floats,
    labelled_period: Floats,
) -> int:
    """Count from row `first`. Return the first row that needs another table, whose key is left in the cursor.

    `places` has each class's column and group. The memory's last row is room for the row in hand.
    """
    rows, classes = len(labels), len(places)
    if not (len(times) == len(chosen) == len(unadjusted) == len(served) == rows):
        return MISFIT
    if not (scores.shape == probabilities.shape == priors.shape == (rows, classes)):
        return MISFIT
    size = len(memory) - 1
    for i in range(first, rows):
        if not (0 <= chosen[i] < classes and 0 <= unadjusted[i] < classes and -2 - classes <= labels[i] <= classes):
            return MISFIT
        key = np.floor(times[i] / cursor[at.SECONDS])
        cursor[at.WANTED] = key = key if abs(key) < -at.UNTIMED else cursor[at.LAST_KEY]
        is_event = labels[i] == -1
        period = open_period if is_event else labelled_period
        if period[at.TOTALS, at.KEY] != key or not (is_event or served[i] or size):
            return i
        count = int(cursor[at.COUNT])
        answer = memory[count % size if is_event and size else size]
        answer[FINGERPRINT] = _fingerprint(times[i], scores[i]) if size else 0.0
        chances, prior = probabilities[i], priors[i]
        if stream[at.TOTALS, at.SELECTED] > MISLED:
            _adjust_without_labels(scores[i : i + 1], stream, places, curve)
            chances, prior = curve[at.OWN_CHANCES], curve[at.OWN_PRIORS]
        _note_answer(answer, chances, chosen[i], unadjusted[i], places)
        if is_event:
            _count_event(period, 1.0, answer, prior, places)
            _count_event(stream, 1 - 1 / EVENT_MEMORY, answer, prior, places)
            cursor[at.LAST_KEY] = cursor[at.RECENT_KEYS + count % at.VOTERS] = key
            cursor[at.COUNT] += 1
        else:
            found = size if served[i] else _recall(memory, count)
            if found < 0 and period[at.TOTALS, at.EVENTS]:
                best = _adjust_to_period(chances, prior, period, places, curve[at.OWN_CHANCES])
                _note_answer(answer, curve[at.OWN_CHANCES], best, unadjusted[i], places)
            label = labels[i] if labels[i] >= 0 else -2 - labels[i]
            truth = places[label, 0] if label < classes else at.SHARES
            _count_label(period, stream, memory[found], truth, 1.0 if labels[i] >= 0 else -1.0, found >= 0)
    return rows


@step
def _adjust_without_labels(scores: Floats, stream: Floats, places: Ints, curve: Floats) -> None:
    """Take a step of online EM, since labels that are picked by outcome may have misled the tracker too."""
    apply_curve(scores, curve[at.SLOPES], curve[at.SCALES], curve[at.OWN_CHANCES : at.OWN_CHANCES + 1])
    total, events = 0.0, stream[at.TOTALS, at.EVENTS] + 0.1 * len(places)
    for k in range(len(places)):
        curve[at.OWN_PRIORS, k] = (stream[at.EXPECTED, places[k, 0]] + 0.1) / events
        curve[at.OWN_CHANCES, k] *= curve[at.OWN_PRIORS, k]
        total += curve[at.OWN_CHANCES, k]
    for k in range(len(places)):
        curve[at.OWN_CHANCES, k] /= total


@step
def _adjust_to_period(chances: Floats, prior: Floats, period: Floats, places: Ints, out: Floats) -> int:
    """Swap today's prior for the period's, which may be far from it, and return the likeliest class."""
    total, best = 0.0, 0
    for k in range(len(places)):
        out[k] = chances[k] / max(prior[k], 1e-12) * (period[at.BASE, places[k, 0]] + 1e-3)
        total += out[k]
        best = k if out[k] > out[best] else best
    for k in range(len(places)):
        out[k] /= total
    return best


@step
def _fingerprint(time: float, scores: Floats) -> float:
    mixed = np.float64(0.0 if math.isnan(time) else time).view(np.int64)
    for k in range(len(scores)):
        mixed = (mixed ^ (mixed >> 29)) * 0x5851F42D4C957F2D + np.float64(scores[k]).view(np.int64)
    return float((mixed ^ (mixed >> 29)) | 1)


@step
def _recall(memory: Floats, count: int) -> int:
    """Return the newest remembered event that is like the row in hand, or else -1, which is that row itself."""
    size = len(memory) - 1
    slot = count % size
    for _ in range(size):
        slot = (slot or size) - 1
        if memory[slot, FINGERPRINT] == memory[size, FINGERPRINT]:
            return slot
    return -1


@step
def _note_answer(answer: Floats, probabilities: Floats, chosen: int, unadjusted: int, places: Ints) -> None:
    for j in range(CHANCES, len(answer)):
        answer[j] = 0.0
    for k in range(len(places)):
        answer[_slot(places[k, 0])] = probabilities[k]
    answer[CHOSEN], answer[UNADJUSTED] = places[chosen, 0], places[unadjusted, 0]
    doubt = 1 - probabilities[chosen]
    answer[CELL] = places[chosen, 1] + at.GROUPS * (int(doubt > at.DOUBTS[0]) + int(doubt > at.DOUBTS[1]))


@step
def _slot(column: int) -> int:
    return CHANCES + ((column - at.SHARES) >> 1)


@step
def _count_event(table: Floats, kept: float, answer: Floats, priors: Floats, places: Ints) -> None:
    if kept < 1:
        for row in range(at.CELL_EVENTS, at.EVENT_ROWS):
            for column in range(table.shape[1]):
                table[row, column] = table[row, column] * kept + at.TINY
    chosen, unadjusted = int(answer[CHOSEN]), int(answer[UNADJUSTED])
    right, right_before, best = answer[_slot(chosen)], answer[_slot(unadjusted)], 0.0
    for k in range(len(places)):
        chance = answer[_slot(places[k, 0])]
        best = max(best, chance)
        _expect(table, places[k, 0], chance, chance)
        table[at.BASE, places[k, 0]] += priors[k]
    _expect(table, at.ACCURACY, right, right)
    _expect(table, at.QUALITY, right, right)
    _expect(table, at.GAIN, right - right_before, (right + right_before) * (chosen != unadjusted))
    _expect(table, chosen + 1, right, right)
    table[at.BASE, chosen + 1] += 1
    table[at.BASE, at.GAIN] += chosen != unadjusted
    table[at.CELL_EVENTS, int(answer[CELL])] += 1
    table[at.TOTALS, at.EVENTS] = table[at.TOTALS, at.EVENTS] * kept + 1
    table[at.TOTALS, at.FORGONE] += best - right


@step
def _expect(table: Floats, column: int, mean: float, mean_square: float) -> None:
    table[at.EXPECTED, column] += mean
    table[at.VARIANCE, column] += mean_square - mean * mean


@step
def _count_label(period: Floats, stream: Floats, answer: Floats, truth: int, sign: float, served: bool) -> None:
    """`sign` is -1 for a retraction. `truth` is the column of the label's class."""
    peers = period if period[at.TOTALS, at.EVENTS] else stream
    chosen, unadjusted = int(answer[CHOSEN]), int(answer[UNADJUSTED])
    if sign > 0:
        record_label(stream, peers, answer[CHANCES:], int(answer[CELL]), truth)
        stream[at.CLASS_LABELS, at.ACCURACY] += truth == chosen
        stream[at.CLASS_LABELS, at.GAIN] += truth == unadjusted
    weight, random = weigh_label(stream, int(answer[CELL]), truth)
    period[at.TOTALS, at.LABELS] += sign
    period[at.TOTALS, at.UNEVEN] += weight != 1
    for entry in (at.COVERAGE, at.SELECTED, at.JUDGED):
        period[at.TOTALS, entry] = stream[at.TOTALS, entry]
    for column in range(at.SHARES + 2 * (len(answer) - CHANCES)):
        is_share = column >= at.SHARES and (column - at.SHARES) % 2 == 0
        if not (served or is_share or column == at.QUALITY):
            continue
        if is_share:
            value, expected = 1.0 * (truth == column), answer[_slot(column)]
        elif column == at.GAIN:
            value = 1.0 * (truth == chosen) - 1.0 * (truth == unadjusted)
            expected = answer[_slot(chosen)] - answer[_slot(unadjusted)]
        elif column < at.SHARES or column == chosen + 1:
            value, expected = 1.0 * (truth == chosen), answer[_slot(chosen)]
        else:
            value = expected = 0.0
        if random and not served and peers[at.TOTALS, at.EVENTS]:
            # Today's probabilities have learnt since, so they would hide how far off the served ones were.
            expected = peers[at.EXPECTED, column] / peers[at.TOTALS, at.EVENTS]
        period[at.KNOWN, column] += sign
        period[at.TRUE, column] += sign * value
        period[at.GUESSES, column] += sign * expected**2
        if weight >= 0:
            _learn(period, stream, column, weight * (value - expected), sign)
            spread = peers[at.VARIANCE, column] / max(peers[at.TOTALS, at.EVENTS], 1.0) + at.TINY
            stream[at.SPREAD, column] += (spread - stream[at.SPREAD, column]) / min(stream[at.TOTALS, at.JUDGED], 40.0)


@step
def _learn(period: Floats, stream: Floats, column: int, residual: float, sign: float) -> None:
    period[at.USED, column] += sign
    period[at.RESIDUAL, column] += sign * residual
    period[at.SQUARES, column] += sign * residual**2
    for speed, labels in enumerate(at.MEMORIES):
        kept = 1 - sign / labels
        stream[at.MEANS + speed, column] = stream[at.MEANS + speed, column] * kept + sign * residual + at.TINY
        stream[at.MASSES + speed, column] = stream[at.MASSES + speed, column] * kept + sign
    stream[at.SQUARES, column] *= 1 - sign / at.MEMORIES[1]
    stream[at.SQUARES, column] += sign * residual**2 + at.TINY
