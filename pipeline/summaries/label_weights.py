"""Judge how the labelled events were picked, and weigh each label to undo it."""

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.compiled import step
from priorflow.pipeline.summaries import ledger as at

MEMORY = 400.0  # labels
FEWEST_LABELS = 10  # to judge by
LARGEST_WEIGHT = 10.0
SUSPECT_ODDS = 3.0
MISLED = 0.1  # the share of labels picked by outcome at which the tracker is no longer relied on
SET_ASIDE = -1.0


@step
def weigh_label(stream: Floats, cell: int, truth: int) -> tuple[float, bool]:
    """Return the label's weight, and whether labels look random.

    The weight is a cell's share of events over its share of labels (Horvitz and Thompson), so labels speak only for
    the cells that get them. It is 0 where the outcome decides what is labelled, and SET_ASIDE while nothing is known.
    """
    labels = surprise = 0.0
    for other in range(at.CELLS):
        found, due = stream[at.CELL_LABELS, other], stream[at.CELL_DUE, other]
        labels += found
        surprise += (found - due) ** 2 / (found + due + 1)
    # Chance alone gives about half the number of cells. With many labels, a slight difference does not count.
    random = surprise < 14 + 0.05 * labels
    weight = 1.0
    if not random:
        weight = min((stream[at.CELL_DUE, cell] + 0.5) / (stream[at.CELL_LABELS, cell] + 0.5), LARGEST_WEIGHT)
    selected = False
    for column in range(at.SHARES, stream.shape[1], 2):
        if _is_sought(stream, cell, column, labels):
            weight, selected = 0.0, True
    one_class = labels - stream[at.CLASS_LABELS, truth] < 0.5 and labels - stream[at.CLASS_DUE, truth] > 2
    right = min(stream[at.CLASS_LABELS, at.ACCURACY], stream[at.CLASS_LABELS, at.GAIN])  # as served, and unadjusted
    only_errors = right < 0.03 * labels and (labels < 10 * FEWEST_LABELS or not random)
    if one_class or only_errors:
        weight, selected = SET_ASIDE, True
    if labels < FEWEST_LABELS:
        return SET_ASIDE, random
    totals, pace = stream[at.TOTALS], 1 / min(labels - FEWEST_LABELS + 1, 50)
    totals[at.COVERAGE] += (max(weight, 0.0) - totals[at.COVERAGE]) * pace
    totals[at.SELECTED] += (selected - totals[at.SELECTED]) * pace
    totals[at.JUDGED] = labels
    return weight, random


@step
def record_label(stream: Floats, peers: Floats, chances: Floats, cell: int, truth: int) -> None:
    """Note the label beside what a random pick among its peers, the events of its period, would have given."""
    for row in range(at.CELL_LABELS, at.STREAM_ROWS):
        for column in range(stream.shape[1]):
            stream[row, column] = stream[row, column] * (1 - 1 / MEMORY) + at.TINY
    events = peers[at.TOTALS, at.EVENTS]
    for other in range(at.CELLS):
        stream[at.CELL_DUE, other] += peers[at.CELL_EVENTS, other] / events if events else other == cell
    for k in range(len(chances)):
        column = at.SHARES + 2 * k
        usual = peers[at.EXPECTED, column] / events if events else chances[k]
        stream[at.CLASS_DUE, column] += usual
        stream[at.TILT, column] += chances[k] - usual
        stream[at.TILT_SQUARES, column] += (chances[k] - usual) ** 2
        stream[at.PROMISED + cell, column] += chances[k]
    stream[at.CELL_LABELS, cell] += 1
    stream[at.CLASS_LABELS, truth] += 1
    stream[at.FOUND + cell, truth] += 1


@step
def _is_sought(stream: Floats, cell: int, column: int, labels: float) -> bool:
    """Labels gather where this class is likely, and in this cell are of it far more often than promised.

    A model that has gone wrong shows only the second. Review of flagged cases shows only the first.
    """
    tilt, squares = stream[at.TILT, column], stream[at.TILT_SQUARES, column]
    if tilt <= 0 or tilt**2 < squares * min(0.4 * labels, 9 + 0.05 * labels) + 1e-6:
        return False
    found, promised = stream[at.FOUND + cell, column], stream[at.PROMISED + cell, column]
    count = stream[at.CELL_LABELS, cell]
    clear = (found - promised) ** 2 > 4 * promised * (1 - promised / count) + 0.5
    odds = 1.0 if stream[at.TOTALS, at.SELECTED] > MISLED else SUSPECT_ODDS
    return bool(clear and found * (count - promised) > odds * promised * (count - found))
