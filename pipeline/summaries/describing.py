"""Put a period's estimates into a summary, and judge whether quality has fallen."""

import math
from typing import NamedTuple, Self

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.messages.summary import OTHER, Interval, Summary
from priorflow.pipeline.priors.calibration import Calibration
from priorflow.pipeline.summaries import ledger as at
from priorflow.pipeline.summaries.estimating import ERROR, ESTIMATE, estimate

SMALLEST_FALL = 0.07  # in accuracy, that is a reason to retrain
SCORES_CHANGED = "The scores have changed; label some events, picked at random."
SELECTED = "Some labels seem to be picked by their outcome, and are set aside; label some events at random."
NO_HOLDOUT = "Without a holdout, a fall in quality shows only once guessing would do better; fit a model on one."


class Standard(NamedTuple):
    """What a model achieved on its holdout."""

    accuracy: float | None  # None without a holdout
    columns: Ints  # of its classes, in the tables
    spreads: list[Floats]  # P(cell | class), for each way to sort the holdout into cells

    @classmethod
    def of(cls, calibration: Calibration, columns: Ints) -> Self:
        if not calibration.fitted:
            return cls(None, columns, [np.ones((1, len(columns)))])
        tables = (calibration.cell_counts, calibration.confusion)
        spreads = [table / np.maximum(table.sum(axis=0), 1e-12) for table in tables]
        return cls(float(calibration.confusion.trace() / calibration.confusion.sum()), columns, spreads)

    def at_mix(self, mix: Floats) -> float:
        """Return the accuracy that is due: the holdout's, or less if this class mix is harder."""
        shares = mix[self.columns] + 1e-9
        best = max((spread * shares).max(axis=1).sum() for spread in self.spreads) / shares.sum()
        return float(min(best, self.accuracy or 1.0))


class Period(NamedTuple):
    table: Floats
    model: str
    classes: int  # how many of the stream's it knows of


def estimates(table: Floats, classes: int, drawn: bool = False) -> Floats:
    found = np.empty((at.SHARES + 2 * (classes + 1), ERROR + 1))
    estimate(table, found, drawn)
    return found


def fall(table: Floats, found: Floats, standard: Standard) -> tuple[float, float]:
    """Return how far accuracy is under what is due, and the standard error."""
    forgone = table[at.TOTALS, at.FORGONE] / table[at.TOTALS, at.EVENTS]
    # A tracker follows a mere change of mix, so one that it has not followed is only half an excuse.
    due = (standard.at_mix(found[:, ESTIMATE]) + standard.at_mix(table[at.BASE])) / 2
    return due - found[at.QUALITY, ESTIMATE] - forgone, found[at.QUALITY, ERROR]


def named_shares(table: Floats, found: Floats, classes: list[str]) -> dict[str, Interval]:
    """Leave out a class that no model of the time had, unless labels show it."""
    rows, priors = found[at.SHARES :: 2, :ERROR].round(6).tolist(), table[at.BASE, at.SHARES :: 2].tolist()
    shares = {}
    for k in (*range(1, len(rows)), 0):
        if priors[k] > 1e-12 or rows[k][ESTIMATE] > 1e-4:
            shares[classes[k - 1] if k else OTHER] = Interval(*rows[k])
    return shares


class Subject(NamedTuple):
    stream: str
    seconds: float  # of a period
    learns: bool  # then an example is scored by a model that its own training soon replaces


def describe(period: Period, classes: list[str], standard: Standard, subject: Subject) -> Summary:
    table, (stream, seconds, learns) = period.table, subject
    totals, found = table[at.TOTALS].tolist(), estimates(table, period.classes)
    events, timed = totals[at.EVENTS], totals[at.KEY] != at.UNTIMED
    shares, rows = named_shares(table, found, classes), found[:, :ERROR].round(6).tolist()
    gain = Interval(*rows[at.GAIN]) if table[at.BASE, at.GAIN] else Interval(0.0, 0.0, 0.0)
    precision = recall = why = None
    labelled = len(table) > at.EVENT_ROWS
    served = labelled and (
        table[at.KNOWN, at.ACCURACY] >= events or (table[at.USED, at.ACCURACY] > 0 and totals[at.COVERAGE] > 0)
    )
    if served:
        hits = {name: at.SHARES + 2 * k + 1 for k, name in enumerate([OTHER, *classes])}
        precision = {name: _ratio(rows[hits[name]][0], table[at.BASE, hits[name]] / events) for name in shares}
        recall = {name: _ratio(rows[hits[name]][0], share.estimate) for name, share in shares.items()}
    if labelled and totals[at.JUDGED] and (served or (totals[at.COVERAGE] > 0 and not learns)):
        why = _why_retrain(totals, *fall(table, found, standard), standard)
    return Summary(
        stream=stream,
        start=totals[at.KEY] * seconds if timed else None,
        end=(totals[at.KEY] + 1) * seconds if timed else None,
        events=int(events),
        labels=max(int(totals[at.LABELS]), 0),
        model=period.model,
        shares=shares,
        accuracy=Interval(*rows[at.ACCURACY]),
        unadjusted_accuracy=round(min(max(rows[at.ACCURACY][ESTIMATE] - gain.estimate, 0.0), 1.0), 6),
        gain=gain if served else None,
        precision=precision,
        recall=recall,
        retrain=why is not None,
        why=why,
        notice=None if why else _notice(table, standard),
    )


def _why_retrain(totals: list[float], own_fall: float, own_error: float, standard: Standard) -> str | None:
    events, span = totals[at.EVENTS], totals[at.EVENTS] + totals[at.PAST_EVENTS]
    fallen = (own_fall * events + totals[at.PAST_FALL]) / span
    error = (own_error * events + totals[at.PAST_ERROR]) / span * max(math.sqrt(events / span), 0.5)
    # A stream's first labels are all that every period has to go on, so their errors do not average out.
    doubt, luck = error * (2 + 180 / totals[at.JUDGED]), 1.5 / math.sqrt(span)
    if fallen <= max(SMALLEST_FALL, math.hypot(doubt, luck)):
        return None
    due = "the holdout's, allowing for the class mix" if standard.accuracy else "that of guessing the commonest class"
    return f"Labels put recent accuracy {100 * fallen:.0f} points under {due}."


def _notice(table: Floats, standard: Standard) -> str | None:
    totals = table[at.TOTALS]
    if totals[at.SELECTED] > 0.05:
        return SELECTED
    if totals[at.COVERAGE] > 0.5:
        return None if standard.accuracy else NO_HOLDOUT
    # A tracker follows a mere change of mix, and then the mean probability equals the prior that it applied.
    gap = np.abs(table[at.EXPECTED, at.SHARES :: 2] - table[at.BASE, at.SHARES :: 2]).max()
    return SCORES_CHANGED if gap > 0.03 * totals[at.EVENTS] + 1.5 * math.sqrt(totals[at.EVENTS]) else None


def _ratio(part: float, whole: float) -> float | None:
    return round(min(float(part / whole), 1.0), 4) if whole > 0 else None
