"""When a learner trains, what it keeps, and how it is restored."""

import math

import numpy as np
import pytest

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.learning import daily_learner as learners
from priorflow.pipeline.learning.daily_learner import MOST_CLASSES, MOST_DAYS, make_learner
from priorflow.pipeline.settings import LEARNERS, Settings
from tests.learning.made_up_stories import START, accuracy, day_of_stories, hear, kept_days, new_learner, predict, teach

YEAR_2099 = 47_200


@pytest.fixture
def random():
    return np.random.default_rng(0)


def trained_for(days, random, kind="adaptive"):
    learner = new_learner(kind, labels_per_day=40)
    for day in range(days):
        teach(learner, START + day, *day_of_stories(random, 40))
    return learner


def test_it_trains_at_the_quota_as_it_doubles_and_at_the_days_end():
    learner = new_learner(labels_per_day=5)
    assert [count for count in range(1, 43) if hear(learner, START, "up", "ab"[count % 2])] == [5, 10, 20, 40]
    assert learner.labels_today == 42
    assert [hear(learner, START + day) for day in (0, 1, 1, 2, 3)] == [0, 1, 0, 0, 0]
    assert (learner.day, learner.labels_today) == (START + 3, 0)


def test_without_times_a_day_is_a_quota_of_labels(random):
    learner = new_learner(labels_per_day=20)
    assert teach(learner, math.nan, *day_of_stories(random, 110)) == 5
    assert (learner.day, learner.labels_today, len(kept_days(learner))) == (None, 10, 6)
    assert learner.model.trained_at is None


@pytest.mark.parametrize("kind", LEARNERS)
def test_a_first_day_with_one_class_gives_a_model(kind):
    learner = new_learner(kind)
    teach(learner, START, ["up", "down", "flat"], "aaa")
    assert hear(learner, START + 1)
    assert predict(learner.model.classifier, ["anything"]) == ["a"]


@pytest.mark.parametrize("count", [3, 40])
def test_a_day_with_one_class_does_not_unlearn_the_other(random, count):
    learner = trained_for(8, random)
    texts, labels = day_of_stories(random, 200)
    teach(
        learner, START + 8, [t for t, label in zip(texts, labels, strict=True) if label == "no"][:count], ["no"] * count
    )
    hear(learner, START + 9)
    assert accuracy(learner.model.classifier, *day_of_stories(random, 500)) > 0.9


@pytest.mark.parametrize("stray", [YEAR_2099, 0, START + 6])
@pytest.mark.parametrize("burst", [1, 50])
@pytest.mark.parametrize("label", [None, "yes"])
@pytest.mark.parametrize("days_before", [0, 3])
def test_stray_dates_neither_wipe_nor_stall(random, stray, burst, label, days_before):
    learner = trained_for(days_before, random, "strawman")
    for _ in range(burst):
        hear(learner, stray, "stray", label)
    for day in range(START + 3, START + 5):
        assert teach(learner, day, *day_of_stories(random, 40)) >= 1
        for _ in range(40):
            hear(learner, day)
        assert (learner.day, learner.labels_today) == (day, 40)
        assert learner.model.classifier.classes == ("no", "yes")
    assert {*range(START, START + days_before), START + 3, START + 4} <= set(kept_days(learner))


def test_one_far_date_changes_no_model(random):
    learner = trained_for(3, random)
    model = learner.model
    assert [hear(learner, day) for day in (YEAR_2099, START + 2, YEAR_2099, START + 2)] == [0] * 4
    assert (learner.model, learner.day) == (model, START + 2)


def test_a_gap_of_months_loses_no_label_and_no_day(random):
    learner = trained_for(3, random)
    teach(learner, START + 200, *day_of_stories(random, 40))
    assert (learner.day, learner.labels_today) == (START + 200, 40)
    assert learner.model.trained_at == (START + 200) * 86_400
    assert kept_days(learner) == [START, START + 1, START + 2, START + 200]


def test_shuffled_dates_do_not_retrain_at_every_turn(random):
    learner = new_learner("strawman")
    days = START + random.integers(365, size=5000)
    assert sum(hear(learner, day, "up", "a" if row % 4 == 0 else None) for row, day in enumerate(days.tolist())) < 20


def test_late_labels_join_their_own_day_as_hindsight_needs(random):
    days = [day_of_stories(random, 160) for _ in range(4)]
    late, prompt = (new_learner("tix", labels_per_day=40) for _ in range(2))
    for day, (texts, labels) in enumerate(days):
        teach(late, START + day, texts[:40], labels[:40])
        teach(prompt, START + day, *(part[: 40 if day == 3 else None] for part in (texts, labels)))
    for day, (texts, labels) in enumerate(days[:3]):
        assert teach(late, START + day, texts[40:], labels[40:]) == 2
        assert (late.day, late.labels_today) == (START + 3, 40)
    assert late.model.name == prompt.model.name


@pytest.mark.parametrize("kind", LEARNERS)
def test_restoring_at_any_message_changes_nothing(random, kind):
    settings = Settings(learner=kind, labels_per_day=8)
    steady, restored = make_learner(settings), make_learner(settings)
    days = START + np.arange(300) // 30 + random.choice([0, -1, -40, 9000], 300, p=[0.85, 0.05, 0.05, 0.05])
    for day, text, label in zip(days.tolist(), *day_of_stories(random, 300), strict=True):
        restored = make_learner(settings, restored.parts())
        label = label if random.random() < 0.5 else None
        assert hear(steady, day, text, label) == hear(restored, day, text, label)
    assert steady.parts() == restored.parts()
    assert steady.model is not None


def test_another_learner_takes_over_the_examples(random):
    strawman, adaptive = (trained_for(5, np.random.default_rng(0), kind) for kind in ("strawman", "adaptive"))
    heir = make_learner(Settings(), strawman.parts())
    assert heir.model == strawman.model
    heir.train()
    assert heir.model.name == adaptive.model.name


def test_only_changed_parts_are_new_objects(random):
    learner = trained_for(3, random)
    before = learner.parts()
    hear(learner, START + 2)
    assert all(part is before[name] for name, part in learner.parts().items())
    hear(learner, START + 1, "late", "no")
    assert {name for name, part in learner.parts().items() if part is not before[name]} == {"index", f"day/{START + 1}"}


def test_an_input_unlike_the_streams_is_refused_and_changes_nothing(random):
    learner = trained_for(1, random)
    before = learner.parts()
    with pytest.raises(PriorflowError, match="takes text"):
        learner.add(START * 86_400, [1.0], "yes")
    assert learner.parts() == before


def test_a_flood_of_labels_is_sampled_fairly():
    learner = new_learner()
    assert sum(hear(learner, START, f"word{'ab'[row % 2]}", "ab"[row % 2]) for row in range(100_000)) == 10
    assert learner.labels_today == 100_000
    assert sum(map(len, learner.parts().values())) < 50_000
    assert learner.model.calibration.training_prior == pytest.approx([0.5, 0.5], abs=0.05)


def test_long_texts_take_bounded_room(random):
    learner = new_learner("strawman", labels_per_day=400)
    for row in range(2400):
        hear(learner, START + row // 400, random.bytes(15_000).hex(), "ab"[row % 2])
    assert sum(len(part) for name, part in learner.parts().items() if name != "model") < 8e6


def test_a_model_keeps_the_commonest_classes():
    learner = new_learner("strawman", labels_per_day=400)
    teach(learner, START, ["down"] * 300 + ["up"] * 100, [*map(str, range(300)), *["usual"] * 100])
    assert len(learner.model.classifier.classes) == MOST_CLASSES
    assert predict(learner.model.classifier, ["up"]) == ["usual"]


def test_state_and_training_work_level_off_over_ten_years(random, monkeypatch):
    trained_on, fit = [], learners.fit_adaptive
    model = fit([learners.Sample(*day_of_stories(random, 10))])

    def counting_fit(samples):
        """Only one day in 50 really trains, to keep the test quick."""
        trained_on.append(sum(len(sample.labels) for sample in samples))
        return model if len(trained_on) % 50 else fit(samples)

    monkeypatch.setattr(learners, "fit_adaptive", counting_fit)
    learner, sizes = new_learner(labels_per_day=4), []
    for day in range(1, 3651):
        texts, labels = day_of_stories(random, 4)
        teach(learner, START + day, [f"{text} new{day}" for text in texts], labels)
        if day % 50 == 0:
            sizes.append(sum(map(len, learner.parts().values())))
    assert set(trained_on[MOST_DAYS:]) == {4 * MOST_DAYS}
    assert max(sizes[10:]) < 1.1 * min(sizes[10:])
    assert accuracy(learner.model.classifier, *day_of_stories(random, 300)) > 0.9
