"""What each learner learns."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.svm import LinearSVC

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.learning.days import Sample
from priorflow.pipeline.learning.learners.adaptive_learner import fit_adaptive
from priorflow.pipeline.settings import LEARNERS, Settings
from priorflow.producers.choices import Sampling
from priorflow.producers.corpora.reuters import reuters
from tests.learning.made_up_stories import (
    DAY,
    START,
    TOPICS,
    accuracy,
    day_of_stories,
    new_learner,
    predict,
    story,
    teach,
)
from tests.made_up import answered


def run_engine(settings, messages):
    outcome = answered(Engine(Setup(settings)), [json.dumps(message).encode() for message in messages])
    assert not outcome.rejected
    return dict(zip(outcome.rows, outcome.predictions, strict=True))


@pytest.mark.parametrize("kind", ["strawman", "window", "tix"])
def test_the_papers_learners_predict_as_scikit_learns_svm(kind):
    random = np.random.default_rng(0)
    days = [day_of_stories(random, 100) for _ in range(4)]
    tests, _ = day_of_stories(random, 500)
    words = CountVectorizer(binary=True, dtype=float).fit(tests).transform

    def svm(rows, labels):
        return LinearSVC(loss="hinge", max_iter=20_000, random_state=0).fit(rows, labels)

    def features(texts):
        past = [svm(words(old), labels).predict(words(texts))[:, None] == "yes" for old, labels in days[1:3]]
        return sparse.hstack([words(texts), *past]) if kind == "tix" else words(texts)

    train = days[-3:] if kind == "window" else days[-1:]
    texts, labels = (np.concatenate(part) for part in zip(*train, strict=True))
    expected = svm(features(texts), labels).predict(features(tests))

    messages = [
        {"time": (START + day) * DAY, "text": text, "label": label}
        for day, examples in enumerate(days)
        for text, label in zip(*examples, strict=True)
    ]
    messages += [{"time": (START + 3) * DAY, "text": text} for text in tests]
    predictions = run_engine(Settings(tracker="none", learner=kind, window_days=3, past_models=2), messages)
    assert np.sum(expected != [json.loads(raw)["label"] for raw in predictions.values()]) <= 1


@pytest.mark.parametrize("kind", LEARNERS)
def test_no_prediction_uses_its_own_label_or_a_later_one(kind):
    random, messages = np.random.default_rng(0), []
    for day in range(4):
        for text, label in zip(*day_of_stories(random, 40), strict=True):
            event = {"time": (START + day) * DAY, "text": text}
            messages += [event, event | {"label": label}]
    settings, flip = Settings(learner=kind, labels_per_day=10), {"yes": "no", "no": "yes"}
    honest = run_engine(settings, messages)
    for cut in (98, 118, 158, 240):  # events whose own label sets off a training, ends a day, or begins one
        flipped = [
            m | {"label": flip[m["label"]]} if row > cut and "label" in m else m for row, m in enumerate(messages)
        ]
        changed = run_engine(settings, flipped)
        assert all(changed[row] == honest[row] for row in honest if row <= cut)
        assert changed != honest


def mean_accuracy(kind, wanted_by_day, seed=0):
    random, learner, scores = np.random.default_rng(seed), new_learner(kind, window_days=99, labels_per_day=60), []
    for day, wanted in enumerate(wanted_by_day):
        teach(learner, START + day, *day_of_stories(random, 60, wanted))
        scores.append(accuracy(learner.model.classifier, *day_of_stories(random, 200, wanted)))
    return np.mean(scores[6:])


@pytest.mark.parametrize(
    ("wanted_by_day", "most"),
    [
        ([["oil"]] * 16, 1.0),
        (([["oil"]] * 3 + [["corn"]] * 3) * 3, 0.6),
        (([["oil", "gold"]] * 3 + [["corn", "gold"]] * 3) * 3, 0.6),
    ],
    ids=["steady", "fickle", "partly fickle"],
)
def test_adaptive_errs_less_than_every_baseline(wanted_by_day, most):
    best = max(mean_accuracy(kind, wanted_by_day) for kind in ("strawman", "window", "tix"))
    assert 1 - mean_accuracy("adaptive", wanted_by_day) < most * (1 - best)


def test_adaptive_follows_a_boundary_that_moves_a_little_every_day():
    random, learner, scores = np.random.default_rng(0), new_learner(), []
    for day in range(12):
        numbers = random.normal(size=(400, 2))
        labels = np.where(numbers[:, 0] > 0.4 * np.sin(2.0 * day), "up", "down").tolist()
        teach(learner, START + day, numbers[:100].tolist(), labels[:100])
        scores.append(accuracy(learner.model.classifier, numbers[100:].tolist(), labels[100:]))
    assert np.mean(scores) > 0.95  # the best fixed boundary is right 90% of the time


def test_adaptive_is_calibrated_out_of_sample():
    random = np.random.default_rng(0)
    classifier, calibration = fit_adaptive([Sample(*day_of_stories(random, 100)) for _ in range(3)])
    texts, labels = day_of_stories(random, 3000)
    odds = calibration.ratios(classifier.scores(texts)) * calibration.training_prior
    right = np.array(classifier.classes)[odds.argmax(axis=1)] == labels
    assert (odds.max(axis=1) / odds.sum(axis=1)).mean() == pytest.approx(right.mean(), abs=0.02)


def test_a_class_that_splits_off_another_is_learnt_on_its_first_day():
    random, learner = np.random.default_rng(0), new_learner()

    def examples(count, named):
        topics = random.choice(TOPICS, count).tolist()
        return [story(random, topic) for topic in topics], [topic if topic in named else "other" for topic in topics]

    for day in range(8):
        teach(learner, START + day, *examples(100, ["oil"]))
    teach(learner, START + 8, *examples(100, ["oil", "corn"]))
    assert learner.model.classifier.classes == ("corn", "oil", "other")
    assert accuracy(learner.model.classifier, *examples(500, ["oil", "corn"])) > 0.88


@pytest.mark.parametrize("kind", LEARNERS)
def test_text_without_spaces_is_learnt(kind):
    learner = new_learner(kind, labels_per_day=4)
    teach(
        learner,
        START,
        ["原油価格が上昇", "今日の原油は下落", "小麦価格が上昇", "今日の小麦は下落"],
        ["oil", "oil", "corn", "corn"],
    )
    assert predict(learner.model.classifier, ["米国の原油在庫", "豪州の小麦輸出"]) == ["oil", "corn"]


@pytest.mark.parametrize("kind", LEARNERS)
def test_streams_that_train_at_once_do_not_disturb_each_other(kind):
    def models(seed):
        random, learner, saved = np.random.default_rng(seed), new_learner(kind), []
        for day in range(6):
            teach(learner, START + day, *day_of_stories(random, 100))
            saved.append(learner.parts()["model"])
        return saved

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(models, [0, 1])) == [models(0), models(1)]


CELLS = st.one_of(st.none(), st.booleans(), st.floats(), st.sampled_from(["", "a", "1e5", "nan", "true", "two words"]))
SHAPES = [
    st.text(max_size=12),
    st.just(""),
    st.just([]),
    st.lists(CELLS, min_size=2, max_size=2),
    st.dictionaries(st.sampled_from("xyz"), CELLS),
]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.data(), st.sampled_from(LEARNERS), st.sampled_from(SHAPES), st.integers(1, 6))
def test_odd_examples_still_give_a_usable_model(data, kind, shape, copies):
    learner = new_learner(kind)
    for day in range(data.draw(st.integers(1, 4))):
        examples = data.draw(st.lists(st.tuples(shape, st.sampled_from("abc")), min_size=1, max_size=5))
        teach(learner, START + day, *zip(*examples * copies, strict=True))
    learner.train()
    inputs, classifier = data.draw(st.lists(shape, min_size=1, max_size=5)), learner.model.classifier
    scores = classifier.scores(inputs)
    assert scores.sum(axis=1) == pytest.approx(1)
    assert np.isfinite(learner.model.calibration.ratios(scores)).all()
    assert np.array_equal(np.vstack([classifier.scores([input]) for input in inputs]), scores)


def test_on_reuters_with_eight_classes_tracking_keeps_the_accuracy(shared_data):
    chunks = list(reuters(shared_data / "reuters21578", [], Sampling(days=20), print).chunks())
    messages = [json.loads(raw) for chunk in chunks for raw in chunk.encoded]
    truth = [label for chunk in chunks for label in chunk.truth]

    def share_right(tracker):
        predictions = run_engine(Settings(tracker=tracker), messages)
        return np.mean([json.loads(raw)["label"] == truth[row] for row, raw in predictions.items()])

    untracked = share_right("none")
    assert untracked > 0.91
    assert share_right("adaptive") > untracked - 0.002  # seeds differ by about half of this
