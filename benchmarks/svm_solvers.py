"""Why priorflow has an SVM solver of its own: one day's training with it, and with scikit-learn's in its place."""

import itertools
import json
import subprocess
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from unittest.mock import patch

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from benchmarks.bench import PRIORFLOW, Bench, print_table
from priorflow.pipeline.learning.clock import day_of
from priorflow.pipeline.learning.days import Sample
from priorflow.pipeline.learning.learners import detector, tix
from priorflow.pipeline.learning.learners.adaptive_learner import fit_adaptive
from priorflow.pipeline.learning.learners.svm import fit_svm

DAYS = 20


def svm(bench: Bench) -> None:
    samples = _newest_days_first(bench)
    window, transfer = tix.PaperLearner(window=7), tix.PaperLearner(past_models=16)
    trainings = {
        "adaptive": partial(fit_adaptive, samples),
        "window": partial(tix.fit_paper, window, samples[: window.days_needed], True),
        "tix": partial(tix.fit_paper, transfer, samples[: transfer.days_needed], True),
    }

    def rows() -> Iterator[list[str]]:
        for name, train in trainings.items():
            train()  # compiles
            ours, theirs = (
                min(_milliseconds(train, solver) for _ in range(bench.repeats)) for solver in (fit_svm, _linear_svc)
            )
            yield [f"`{name}`", f"{ours:.0f}", f"{theirs:.0f}", f"{theirs / ours:.1f}"]

    print_table(f"One training on day {DAYS}", ["Learner", "Our solver (ms)", "LinearSVC (ms)", "Ratio"], rows())


def _newest_days_first(bench: Bench) -> list[Sample]:
    corpus, path = ["reuters", bench.reuters] if bench.reuters else ["news"], bench.folder / "stories.jsonl"
    subprocess.run([PRIORFLOW, "replay", *corpus, "--days", str(DAYS), "--out", path], check=True, capture_output=True)
    examples = [story for story in map(json.loads, path.read_bytes().splitlines()) if "label" in story]
    days = [list(day) for _, day in itertools.groupby(examples, lambda story: day_of(story["time"]))]
    return [Sample([story["text"] for story in day], [story["label"] for story in day]) for day in reversed(days)]


def _milliseconds(train: Callable[[], object], solver: Callable[..., np.ndarray]) -> float:
    with patch.object(detector, "fit_svm", solver), patch.object(tix, "fit_svm", solver):
        start = time.process_time()
        train()
        return 1000 * (time.process_time() - start)


def _linear_svc(rows, signs, costs, squared, tolerance, duals=None) -> np.ndarray:
    """liblinear cannot start from `duals`. It bounds the gradients' range where we bound their size, hence the 2."""
    counted = costs > 0
    if len(present := np.unique(signs[counted])) < 2:
        return np.r_[np.zeros(rows.shape[1]), present.sum()]
    model = LinearSVC(loss="squared_hinge" if squared else "hinge", dual=True, tol=2 * tolerance, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(rows if counted.all() else rows[counted], signs[counted], costs[counted])
    return np.r_[model.coef_[0], model.intercept_]
