"""Made-up stories, and ways to feed them to a learner."""

import numpy as np

from priorflow.pipeline.learning.daily_learner import make_learner
from priorflow.pipeline.settings import Settings

DAY = 86_400.0
START = 20_000  # a day number in 2024
TOPICS = ("oil", "corn", "gold", "ship")


def story(random, topic, words=12):
    """A third of its words are its topic's. Each topic has 40, so one day's sample cannot show them all well."""
    stems = np.where(random.random(words) < 1 / 3, topic, "any")
    return " ".join(
        f"{stem}{chr(97 + n % 8)}{chr(97 + n // 8)}"
        for stem, n in zip(stems, random.integers(40, size=words), strict=True)
    )


def day_of_stories(random, count, wanted=("oil",)):
    topics = random.choice(TOPICS, count).tolist()
    return [story(random, topic) for topic in topics], ["yes" if topic in wanted else "no" for topic in topics]


def new_learner(kind="adaptive", **settings):
    return make_learner(Settings(learner=kind, **settings))


def hear(learner, day, input=None, label=None):
    """Treat one message as the engine does, and return how many trainings it set off."""
    trainings = 0
    if learner.advance(day * DAY):
        learner.train()
        trainings += 1
    if label is not None and learner.add(day * DAY, input, label):
        learner.train()
        trainings += 1
    return trainings


def teach(learner, day, inputs, labels):
    return sum(hear(learner, day, input, label) for input, label in zip(inputs, labels, strict=True))


def predict(classifier, inputs):
    return [classifier.classes[column] for column in classifier.scores(inputs).argmax(axis=1)]


def accuracy(classifier, inputs, labels):
    return np.mean(np.array(predict(classifier, inputs)) == labels)


def kept_days(learner):
    return sorted(int(name[4:]) for name in learner.parts() if name.startswith("day/"))
