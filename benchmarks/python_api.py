"""The Python tracker, in bulk and a row at a time, beside a numpy loop of plain online EM."""

import statistics
import time
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.bench import Bench, print_table, scored
from priorflow import PriorTracker

_ROWS = 100_000


def online_em(scores: np.ndarray) -> np.ndarray:
    prior, posteriors = np.full(scores.shape[1], 1 / scores.shape[1]), np.empty_like(scores)
    for number, row in enumerate(scores):
        joint = prior * row
        posteriors[number] = posterior = joint / joint.sum()
        prior = prior + 0.01 * (posterior - prior)
    return posteriors


def python(bench: Bench) -> None:
    def microseconds(work: Callable[[], object]) -> float:
        def once() -> float:
            start = time.perf_counter()
            work()
            return (time.perf_counter() - start) / _ROWS * 1e6

        return statistics.median(once() for _ in range(bench.repeats))

    def row(classes: int) -> list[str]:
        holdout = list(scored(10_000, classes, labelled=True))
        known = [list(example["scores"].values()) for example in holdout], [example["label"] for example in holdout]
        adaptive, oem = (
            PriorTracker.from_holdout(*known, classes=list(holdout[0]["scores"]), method=name)
            for name in ("adaptive", "oem")
        )
        scores = np.array([list(event["scores"].values()) for event in scored(_ROWS, classes)])
        for tracker in (adaptive, oem):
            tracker.adjust(scores[:10])  # loads the compiled code
        peer, bulk = microseconds(lambda: online_em(scores)), microseconds(lambda: adaptive.adjust(scores))
        alike = microseconds(lambda: oem.adjust(scores))
        single = microseconds(lambda: [adaptive.adjust(one).labels for one in scores])
        return [
            str(classes),
            f"{peer:.2f}",
            *(f"{own:.2f} ({peer / own:.1f}x)" for own in (bulk, alike)),
            f"{single:.1f}",
        ]

    rows: Iterator[list[str]] = map(row, (2, 4, 10, 100))
    header = ["Classes", "numpy loop of online EM", "`PriorTracker` in bulk", 'With `method="oem"`', "A row at a time"]
    print_table("In Python, µs per row", header, rows)
