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
        tracker = PriorTracker.from_holdout(
            [list(example["scores"].values()) for example in holdout],
            [example["label"] for example in holdout],
            classes=list(holdout[0]["scores"]),
        )
        scores = np.array([list(event["scores"].values()) for event in scored(_ROWS, classes)])
        tracker.adjust(scores[:10])  # loads the compiled code
        peer, bulk = microseconds(lambda: online_em(scores)), microseconds(lambda: tracker.adjust(scores))
        single = microseconds(lambda: [tracker.adjust(one).labels for one in scores])
        return [str(classes), f"{peer:.2f}", f"{bulk:.2f}", f"{peer / bulk:.1f}", f"{single:.1f}"]

    rows: Iterator[list[str]] = map(row, (2, 4, 10, 100))
    header = ["Classes", "numpy loop of online EM", "`PriorTracker`, in bulk", "Our rate / theirs", "A row at a time"]
    print_table("In Python, µs per row", header, rows)
