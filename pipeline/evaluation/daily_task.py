"""The Daily Classification Task: each day, learn from T random stories and classify the rest."""

import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from priorflow.pipeline.arrays import Ints
from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.learning.classifiers.linear import margins, number_classes
from priorflow.pipeline.learning.clock import SECONDS_PER_DAY
from priorflow.pipeline.learning.encoders.text import TextEncoder
from priorflow.pipeline.learning.learners.tix import History, PaperLearner, fit_present_classes
from priorflow.pipeline.messages.checking import events_from_objects
from priorflow.pipeline.messages.wire import WireMessage
from priorflow.pipeline.settings import Settings


class StoryDay(NamedTuple):
    number: int  # days since 1970
    texts: list[str]
    labels: list[str]


class DailyTask:
    """`offline` and `live` yield one array a day: the class predicted for each story outside the sample."""

    def __init__(self, days: Sequence[StoryDay], topics: Sequence[str], most_models: int, seed: int) -> None:
        self._days = days
        self.classes, self._labels = number_classes([label for day in days for label in day.labels])
        self._topics = [self.classes.index(topic) for topic in topics if topic in self.classes]
        self._firsts = np.cumsum([0, *(len(day.texts) for day in days)])
        random = np.random.default_rng(seed)
        # A sample is the start of its day's one shuffle, so a larger sample holds every smaller one.
        self._shuffled: list[Ints] = [
            self._firsts[at] + random.permutation(len(day.texts)) for at, day in enumerate(days)
        ]
        # One vocabulary serves all days. That leaks nothing: a word outside its training set gets no weight.
        _, rows = TextEncoder.fit([text for day in days for text in day.texts], binary=True, most=sys.maxsize)
        self._history = History(rows, self._labels, self._shuffled, most_models)
        self.sample = self._history.sample

    def rest(self, day: int, size: int | None) -> Ints:
        return np.setdiff1d(self._shuffled[day], self.sample(day, size))

    def offline(self, learner: PaperLearner) -> Iterator[Ints]:
        """Train without the engine, so that a sweep cuts each story into words only once."""
        for today in range(len(self._days)):
            classes, weights = fit_present_classes(*self._history.examples(learner, today))
            test = self._history.features(learner, today, self.rest(today, learner.labels_per_day))
            yield classes[margins(test, weights).argmax(axis=1)]

    def live(self, settings: Settings) -> Iterator[Ints]:
        """Send each day's sample and then its other stories through the engine, as a worker would get them."""
        engine = Engine(Setup(settings))
        columns: dict[str | None, int] = {name: column for column, name in enumerate(self.classes)}
        for today, (day, first) in enumerate(zip(self._days, self._firsts, strict=False)):
            stories = [WireMessage(time=day.number * SECONDS_PER_DAY, text=text) for text in day.texts]
            sample = self.sample(today, settings.labels_per_day) - first
            messages = [stories[row].with_label(day.labels[row]) for row in sample]
            messages += [stories[row] for row in self.rest(today, settings.labels_per_day) - first]
            predictions = engine.process_and_train(events_from_objects(messages)[0])
            guesses = np.full(len(messages), -1)
            guesses[predictions.rows] = [columns.get(label, -1) for label in predictions.column(lambda own: own.labels)]
            yield guesses[len(sample) :]

    def mean_daily_f1(self, guesses: Iterator[Ints], size: int) -> float | None:
        """The mean over days of the mean F1 of the topics among the day's test stories. None if there are none."""
        daily = []
        for day, guessed in enumerate(guesses):
            truth = self._labels[self.rest(day, size)]
            pairs = [(truth == topic, guessed == topic) for topic in self._topics if topic in truth]
            if pairs:
                daily.append(np.mean([2 * (real & said).sum() / (real.sum() + said.sum()) for real, said in pairs]))
        return float(np.mean(daily)) if daily else None
