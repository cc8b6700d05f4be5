"""The Daily Classification Task: each day, learn from T random stories and classify the rest.

The learners are those of `pipeline.daily.paper`, put together here from the same parts, so that a sweep cuts each
story into words once and trains each past model once.
"""

import sys
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from priorflow.pipeline.arrays import Ints
from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.learning.classifiers.linear import cast_votes, number_classes, with_votes
from priorflow.pipeline.learning.clock import SECONDS_PER_DAY
from priorflow.pipeline.learning.encoders.sparse_rows import Rows
from priorflow.pipeline.learning.encoders.text import TextEncoder
from priorflow.pipeline.learning.learners.svm import margins, one_against_rest
from priorflow.pipeline.messages.checking import events_from_objects
from priorflow.pipeline.messages.wire import WireMessage
from priorflow.pipeline.settings import Settings


class StoryDay(NamedTuple):
    number: int  # days since 1970
    texts: list[str]
    labels: list[str]


class DailyTask:
    """Each learner's method yields one array a day: the class predicted for each story outside the sample."""

    def __init__(self, days: Sequence[StoryDay], topics: Sequence[str], most_models: int, seed: int) -> None:
        self._days, self._most_models = days, most_models
        self.classes, self._labels = number_classes([label for day in days for label in day.labels])
        self._topics = [self.classes.index(topic) for topic in topics if topic in self.classes]
        self._rows = _binary_words(days)
        self._firsts = np.cumsum([0, *(len(day.texts) for day in days)])
        random = np.random.default_rng(seed)
        # A sample is the start of its day's one shuffle, so a larger sample holds every smaller one.
        self._shuffled: list[Ints] = [
            self._firsts[at] + random.permutation(len(day.texts)) for at, day in enumerate(days)
        ]
        self._voter = cache(self._train_voter)

    def sample(self, day: int, size: int | None) -> Ints:
        return np.sort(self._shuffled[day][:size])

    def rest(self, day: int, size: int) -> Ints:
        return np.sort(self._shuffled[day][size:])

    def window(self, size: int, days: int) -> Iterator[Ints]:
        """Train on the samples of the last `days` days. One day is the strawman."""
        for today in range(len(self._days)):
            train = np.concatenate([self.sample(day, size) for day in range(today, max(today - days, -1), -1)])
            yield self._classify(self._rows.take(train), self._labels[train], self._rows.take(self.rest(today, size)))

    def tix(self, size: int, models: int, hindsight: bool = False, oracle: bool = False) -> Iterator[Ints]:
        """Add the predictions of the last `models` days' strawmen as features.

        With hindsight those were trained on all of their days' stories. So are the oracle's, which begin with today's.
        """
        for today, first in enumerate(self._firsts[:-1]):
            rows = self._rows.take(np.arange(first, self._firsts[today + 1]))
            if days := range(today + oracle)[::-1][:models]:
                voters = [self._voter(day, None if hindsight or oracle else size) for day in days]
                votes = [
                    voter[first - self._firsts[day] :][: rows.height]
                    for day, (voter, _) in zip(days, voters, strict=True)
                ]
                rows = with_votes(rows, np.stack(votes, axis=1), [classes for _, classes in voters])
            train = self.sample(today, size)
            yield self._classify(
                rows.take(train - first), self._labels[train], rows.take(self.rest(today, size) - first)
            )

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

    def _train_voter(self, day: int, size: int | None) -> tuple[Ints, int]:
        """A day's strawman's votes on its own and the following days' stories, and its number of classes."""
        train = self.sample(day, size)
        present, labels = np.unique(self._labels[train], return_inverse=True)
        weights = one_against_rest(self._rows.take(train), labels, len(present))
        end = self._firsts[min(day + 1 + self._most_models, len(self._days))]
        reach = self._rows._replace(starts=self._rows.starts[self._firsts[day] : end + 1])
        return cast_votes(reach, weights, [len(present)])[:, 0].astype(np.int16), len(present)

    @staticmethod
    def _classify(train: Rows, labels: Ints, test: Rows) -> Ints:
        present, labels = np.unique(labels, return_inverse=True)
        guesses: Ints = present[margins(test, one_against_rest(train, labels, len(present))).argmax(axis=1)]
        return guesses


def _binary_words(days: Sequence[StoryDay]) -> Rows:
    """One vocabulary serves all days. That leaks nothing: a word outside its training set gets no weight."""
    return TextEncoder.fit([text for day in days for text in day.texts], binary=True, most=sys.maxsize)[1]
