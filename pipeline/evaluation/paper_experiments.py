"""The experiments of Forman's paper on temporal inductive transfer: its four figures and its recurring themes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from priorflow.pipeline.arrays import Ints
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.evaluation.daily_task import DailyTask, StoryDay
from priorflow.pipeline.evaluation.themes import Themes, find_themes
from priorflow.pipeline.learning.learners.tix import PaperLearner
from priorflow.pipeline.settings import Settings

STORIES_PER_DAY = 400
PAPER_STRAWMAN_F1 = 0.761  # on RCV1's GCAT, with T = 100
_SPANS = (1, 2, 4, 8, 16, 32, 64)  # of W and L


class Figure(NamedTuple):
    title: str
    x_label: str
    y_label: str
    x: list[float]
    series: dict[str, list[float]]


class PaperResults(NamedTuple):
    summary: dict[str, float]  # each method's mean daily F1
    figures: list[Figure]
    notes: list[str]
    themes: Themes


def run_paper(
    days: Sequence[StoryDay],
    topics: Sequence[str],
    settings: Settings,
    seed: int = 0,
    on_step: Callable[[str], None] = lambda name: None,
) -> PaperResults:
    """Score `topics` with the T, W and L of `settings`, and sweep each of the three."""
    size, window, models = settings.labels_per_day, settings.window_days, settings.past_models
    if not any(len(day.texts) > size for day in days):
        raise PriorflowError(f"no day has stories to spare for testing after {size} labels; lower --labels-per-day")
    spans = [span for span in _SPANS if span < 2 * len(days)]
    task = DailyTask(days, topics, max(models, *spans), seed)

    def score(name: str, guesses: Iterator[Ints]) -> float:
        on_step(name)
        f1 = task.mean_daily_f1(guesses, size)
        if f1 is None:
            raise PriorflowError(
                f"no test story has the topic {' or '.join(topics)}; give more days or another --topic"
            )
        return f1

    def tix(variant: str, count: int) -> float:
        learner = PaperLearner(size, past_models=count, hindsight=variant == "hindsight", oracle=variant == "oracle")
        return score(f"{variant}, L = {count}", task.offline(learner))

    def sliding_window(count: int) -> float:
        return score(f"window, W = {count}", task.offline(PaperLearner(size, window=count)))

    strawman = score("strawman", task.offline(PaperLearner(size)))
    default = replace(settings, learner="adaptive")
    if len(topics) == 1:
        default = replace(default, objective="f1", positive=topics[0])
    summary = {
        "strawman": strawman,
        f"window, W = {window}": sliding_window(window),
        **{f"{variant}, L = {models}": tix(variant, models) for variant in ("tix", "hindsight", "oracle")},
        "adaptive": score("adaptive", task.live(default)),
    }

    on_step("strawman, by T")
    sizes = sorted({max(1, int(size * factor)) for factor in (1 / 8, 1 / 4, 1 / 2, 1, 2)})
    by_size = {t: f1 for t in sizes if (f1 := task.mean_daily_f1(task.offline(PaperLearner(t)), t)) is not None}
    by_window = [sliding_window(span) for span in spans]
    by_models = {variant: [tix(variant, span) for span in spans] for variant in ("tix", "hindsight", "oracle")}
    references = {"oracle": by_models["oracle"], "strawman": [strawman] * len(spans)}

    def figure(title: str, x_label: str, x: Sequence[int], series: dict[str, list[float]]) -> Figure:
        return Figure(title, x_label, "mean daily F1", list(x), series)

    figures = [
        figure("Figure 1a: strawman", "T, labels a day", list(by_size), {"strawman": list(by_size.values())}),
        figure("Figure 1b: sliding window", "W, days", spans, {"window": by_window}),
        figure("Figure 2a: TIX", "L, past models", spans, {"tix": by_models["tix"]} | references),
        figure(
            "Figure 2b: TIX with hindsight", "L, past models", spans, {"hindsight": by_models["hindsight"]} | references
        ),
    ]
    on_step("themes")
    themes = find_themes(days, topics[0], np.random.default_rng(seed))
    stories = sum(len(day.texts) for day in days)
    setup = (
        f"{stories:,} stories on {len(days)} days: the first {STORIES_PER_DAY} of each at most, T = {size} of them "
        "labelled. Hindsight sees every label of past days, and the oracle also today's."
    )
    return PaperResults(summary, figures, [setup, themes.describe()], themes)
