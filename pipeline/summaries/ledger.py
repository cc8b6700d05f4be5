"""The tables of sums that the summariser keeps: one per period, and one that fades, for the stream.

A column is a quantity whose mean over a period's events is wanted. All are estimated in the same way.
"""

import numpy as np

from priorflow.pipeline.arrays import Floats

# Columns. QUALITY is accuracy too, but counts today's answer where the served one is not known. From SHARES on, each
# class has two: it is the truth; it is the truth and was chosen. The first pair is for classes that the model lacks.
ACCURACY, GAIN, QUALITY, SHARES = range(4)

# Events fall into cells by the class chosen and the doubt about it. Two rows have a cell in each column.
GROUPS, DOUBTS = 4, (0.03, 0.15)
CELLS = GROUPS * (len(DOUBTS) + 1)

# Rows of every table. BASE sums a class's applied prior, and beside it counts how often it was chosen.
TOTALS, CELL_EVENTS, EXPECTED, VARIANCE, BASE, EVENT_ROWS = range(6)
# Entries of TOTALS. UNEVEN counts labels that were not plainly random. FORGONE is accuracy given up for F1.
KEY, EVENTS, LABELS, UNEVEN, FORGONE, BRIEFED = range(6)
PAST_EVENTS, PAST_FALL, PAST_ERROR = range(6, 9)  # of the periods just before, for the sign to retrain
# The share of events that the stream's labels speak for, the share of labels picked by outcome, and their number.
COVERAGE, SELECTED, JUDGED = range(9, 12)

# Further rows, once the stream has labels. A residual is the truth less what the probabilities expected.
# FORECAST, its variance DOUBT and one label's NOISE come from other periods, whose mean VARIANCE was SPREAD.
# USED, RESIDUAL and SQUARES sum the weighted labels that can be relied on. KNOWN and TRUE count all labels, and values.
# GUESSES sums the squares of what was expected of them.
FORECAST, DOUBT, NOISE, SPREAD, USED, RESIDUAL, SQUARES, KNOWN, TRUE, GUESSES, PERIOD_ROWS = range(
    EVENT_ROWS, EVENT_ROWS + 11
)

# Further rows of the stream's table: means of residuals at three speeds, then the record of which events get labels.
MEMORIES = (512.0, 64.0, 16.0)  # labels
MEANS, MASSES = PERIOD_ROWS, PERIOD_ROWS + len(MEMORIES)
CELL_LABELS, CELL_DUE, CLASS_LABELS, CLASS_DUE, TILT, TILT_SQUARES, FOUND = range(MASSES + 3, MASSES + 10)
PROMISED = FOUND + CELLS  # FOUND and PROMISED have a row per cell
STREAM_ROWS = PROMISED + CELLS

# Rows of a model's curve: its calibration, then room for probabilities and priors that owe nothing to labels.
SLOPES, SCALES, OWN_CHANCES, OWN_PRIORS, CURVE_ROWS = range(5)

# The stream's cursor. It ends with the keys of the last few events' periods.
SECONDS, WANTED, LAST_KEY, COUNT, RECENT_KEYS = range(5)
VOTERS = 31
UNTIMED = -(2.0**53)  # the key of the period for events that come before any time

TINY = 1e-300  # added to sums that fade, which would otherwise end as subnormal numbers, and slow


def grown(table: Floats, rows: int, columns: int) -> Floats:
    """Return the table with at least this shape."""
    if table.shape[0] >= rows and table.shape[1] >= columns:
        return table
    larger = np.zeros((max(rows, table.shape[0]), max(columns, table.shape[1])))
    larger[: table.shape[0], : table.shape[1]] = table
    return larger
