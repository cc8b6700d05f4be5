"""The paper's experiments."""

import gzip
import re

import numpy as np
import pytest

from priorflow.pipeline.evaluation.daily_task import DailyTask, StoryDay
from priorflow.pipeline.evaluation.paper_experiments import run_paper
from priorflow.pipeline.evaluation.themes import find_themes
from priorflow.pipeline.learning.learners.tix import PaperLearner
from priorflow.pipeline.settings import Settings
from tests.learning.made_up_stories import START, day_of_stories
from tests.support import run


@pytest.fixture(scope="module")
def days():
    random = np.random.default_rng(0)
    return [StoryDay(START + day, *day_of_stories(random, 160)) for day in range(8)]


@pytest.mark.parametrize("kind", ["strawman", "window", "tix"])
def test_the_sweeps_learners_are_the_workers(days, kind):
    task = DailyTask(days, ["yes"], 4, seed=0)
    spans = {"strawman": {}, "window": {"window": 3}, "tix": {"past_models": 4}}[kind]
    swept = task.offline(PaperLearner(40, **spans))
    live = task.live(Settings(tracker="none", learner=kind, labels_per_day=40, window_days=3, past_models=4))
    assert np.array_equal(np.concatenate(list(swept)), np.concatenate(list(live)))


def test_only_the_oracle_sees_todays_test_labels(days):
    def last_guesses(days, **variant):
        return list(DailyTask(days, ["yes"], 4, seed=0).offline(PaperLearner(40, past_models=4, **variant)))[
            -1
        ].tolist()

    def with_wrong_test_labels(day):
        rest = DailyTask(days, ["yes"], 4, seed=0).rest(day, 40) - 160 * day
        labels = [
            {"yes": "no", "no": "yes"}[label] if row in rest else label for row, label in enumerate(days[day].labels)
        ]
        return [*days[:day], days[day]._replace(labels=labels), *days[day + 1 :]]

    def sees(day, **variant):
        return last_guesses(with_wrong_test_labels(day), **variant) != last_guesses(days, **variant)

    assert (sees(7), sees(7, hindsight=True), sees(7, oracle=True)) == (False, False, True)
    assert (sees(6), sees(6, hindsight=True)) == (False, True)


def test_the_four_figures(days):
    results = run_paper(days, ["yes"], Settings(labels_per_day=40))
    by_size, by_window, tix, hindsight = results.figures
    strawman = results.summary["strawman"]
    assert by_size.x == [5, 10, 20, 40, 80]
    assert by_size.series["strawman"][3] == by_window.series["window"][0] == strawman
    assert by_size.series["strawman"] == sorted(by_size.series["strawman"])
    assert strawman < tix.series["tix"][-1] < hindsight.series["hindsight"][-1] < tix.series["oracle"][-1]
    assert results.summary["adaptive"] > results.summary["tix, L = 16"]


def test_a_theme_that_returns_is_found():
    weeks = ["snow", "tax", "snow", "heat", "snow"]
    days = [
        StoryDay(START + 7 * n, [f"the {word}", "the rest"] * 20, ["yes", "no"] * 20) for n, word in enumerate(weeks)
    ]
    themes = find_themes(days, "yes", np.random.default_rng(0))
    assert list(themes.top_words.values()) == [[word] for word in weeks]
    assert (themes.left, themes.returns) == (3, {"snow": 2})


def test_one_command_runs_the_papers_set_up_on_rcv1(tmp_path):
    texts, labels = day_of_stories(np.random.default_rng(0), 1000)
    ids = range(2286, 3286)
    tokens = "".join(f".I {story}\n.W\n{text}\n\n" for story, text in zip(ids, texts, strict=True))
    (tmp_path / "lyrl2004_tokens_train.dat.gz").write_bytes(gzip.compress(tokens.encode()))
    qrels = (f"{'GCAT' if label == 'yes' else 'CCAT'} {story} 1\n" for story, label in zip(ids, labels, strict=True))
    (tmp_path / "rcv1-v2.topics.qrels").write_text("".join(qrels))
    (tmp_path / "dates.csv").write_text("id,date\n" + "".join(f"{s},1996-08-{20 + (s >= 2786)}\n" for s in ids))
    shown = run("evaluate", "rcv1", tmp_path, "--dates", tmp_path / "dates.csv", "--topic", "GCAT", "--paper").stdout
    shown = " ".join(shown.split())
    assert "800 stories on 2 days" in shown
    ours = re.search(r"strawman (\d+\.\d%)", shown)[1]
    assert f"76.1% on all 365 days with T = 100; ours has {ours}" in shown


def test_too_few_stories_are_explained():
    result = run("evaluate", "news", "--paper", "--stories-per-day", 50, "--days", 2, check=False)
    assert result.returncode
    assert "lower --labels-per-day" in result.stderr
