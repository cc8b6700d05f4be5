"""Scoring predictions against the truth as they come, in bounded memory."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from priorflow.pipeline.arrays import Objects
from priorflow.pipeline.evaluation.blocks import Blocks, Gain
from priorflow.pipeline.monitoring.page import Table

type Labels = Sequence[str | None] | Objects


@dataclass
class Outcomes:
    """By class: how often it was the truth, the choice, and both."""

    actual: Counter[str] = field(default_factory=Counter)
    chosen: Counter[str] = field(default_factory=Counter)
    hits: Counter[str] = field(default_factory=Counter)

    def add(self, truth: str, chosen: str, count: int) -> None:
        self.actual[truth] += count
        self.chosen[chosen] += count
        self.hits[truth] += count * (truth == chosen)

    @property
    def accuracy(self) -> float:
        return self.hits.total() / self.actual.total() if self.actual else math.nan

    def f1(self, positive: str | None) -> float:
        """2 hits / (actual + chosen) of the positive class, or its mean over the classes that occurred."""
        names = [name for name in self.actual if positive in (None, name)]
        return _mean(2 * self.hits[name] / (self.actual[name] + self.chosen[name]) for name in names)


class Scoreboard:
    """Several methods' choices on the same rows. Gains are in F1 where `by_f1`, and otherwise in accuracy."""

    def __init__(self, methods: Sequence[str], positive: str | None = None, by_f1: bool = False) -> None:
        self.methods, self.positive, self.by_f1 = list(methods), positive, by_f1
        self.totals = [Outcomes() for _ in methods]
        self.days: list[dict[int, Outcomes]] = [defaultdict(Outcomes) for _ in methods]
        self.blocks = Blocks(len(methods))
        self.unanswered = 0

    @property
    def measure(self) -> str:
        return f"F1 of {self.positive}" if self.by_f1 else "accuracy"

    def add(self, truth: Labels, choices: Sequence[Labels], days: Sequence[int] | None = None) -> None:
        """Score the rows whose truth is known and which every method answered, so that all are judged alike."""
        table = np.array([truth, *choices], object)
        present = np.not_equal(table, np.array(None))
        scored = present.all(axis=0)
        self.unanswered += int(present[0].sum() - scored.sum())
        if not scored.any():
            return
        actual, chosen = table[0, scored], table[1:, scored]
        for total, by_day, own in zip(self.totals, self.days, chosen.tolist(), strict=True):
            for (label, choice), count in Counter(zip(actual.tolist(), own, strict=True)).items():
                total.add(label, choice, count)
            if days is not None:
                dated = zip(np.array(days)[scored].tolist(), actual.tolist(), own, strict=True)
                for (day, label, choice), count in Counter(dated).items():
                    by_day[day].add(label, choice, count)
        hits = chosen == actual
        if self.by_f1:
            wanted = actual == self.positive
            terms = [2.0 * (hits & wanted), 1.0 * wanted + (chosen == self.positive)]
        else:
            terms = [1.0 * hits, np.ones(hits.shape)]
        self.blocks.add(np.array(terms).T)

    def mean_daily_f1(self, method: int) -> float:
        return _mean(day.f1(self.positive) for day in self.days[method].values())

    def table(self, title: str, baseline: int = 0, highlight: int | None = None) -> Table:
        f1 = "macro F1" if self.positive is None else f"F1 of {self.positive}"
        rows = [
            [
                name,
                figure(total.accuracy, ".2%"),
                figure(total.f1(self.positive), ".3f"),
                "" if method == baseline else points(self.blocks.gain(method, baseline)),
            ]
            for method, (name, total) in enumerate(zip(self.methods, self.totals, strict=True))
        ]
        note = f"{self.blocks.rows:,} events scored"
        if self.unanswered:
            note += f"; {self.unanswered:,} more had no prediction, as before a stream's first model"
        note += f". Gain: points of {self.measure} over '{self.methods[baseline]}', with a 95% interval."
        return Table(title, ["method", "accuracy", f1, "gain"], rows, note, highlight)


def figure(value: float, spec: str) -> str:
    return "n/a" if math.isnan(value) else format(value, spec)


def points(gain: Gain) -> str:
    """
    >>> points(Gain(0.0123, 0.004)), points(Gain(-0.05, math.inf))
    ('+1.23 ± 0.40', '-5.00 ± ?')
    """
    return f"{100 * gain.value:+.2f} ± " + ("?" if math.isinf(gain.margin) else f"{100 * gain.margin:.2f}")


def _mean(values: Iterable[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return fmean(known) if known else math.nan
