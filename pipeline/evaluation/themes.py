"""Recurring themes: each week's most predictive words, and how often one that drops out comes back."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from priorflow.pipeline.arrays import Ints
from priorflow.pipeline.evaluation.daily_task import StoryDay
from priorflow.pipeline.monitoring.page import Table

TOP_WORDS = 100
WORDS_SHOWN = 8
DAYS_PER_PERIOD = 7


class Recurrence(NamedTuple):
    left: int  # words that were in a week's top and missing from a later one
    returns: Counter[int]  # of each word that came back, how many times it did

    @property
    def share(self) -> float:
        return len(self.returns) / max(self.left, 1)


class Themes(NamedTuple):
    topic: str
    top_words: dict[date, list[str]]  # of each week, the most predictive first
    left: int
    returns: dict[str, int]  # the most often first
    share_by_chance: float  # that come back when the stories are dealt to weeks at random

    def table(self) -> Table:
        weeks = [[str(week), " ".join(words[:WORDS_SHOWN])] for week, words in self.top_words.items()]
        return Table(f"Recurring themes of {self.topic}", ["week of", "most predictive words"], weeks, self.describe())

    def describe(self) -> str:
        if not self.left:
            return f"No word left the weekly top {TOP_WORDS} for {self.topic}, so none could come back."
        returning = ", ".join(f"{word} ({count})" for word, count in list(self.returns.items())[:10])
        return (
            f"Over {len(self.top_words)} weeks, {self.left:,} words left the weekly top {TOP_WORDS} for {self.topic}, "
            f"and {len(self.returns) / self.left:.0%} of them came back ({self.share_by_chance:.0%} with the stories "
            f"shuffled among weeks). Most often: {returning or 'none'}."
        )


def find_themes(days: Sequence[StoryDay], topic: str, random: np.random.Generator) -> Themes:
    """Rank words by their correlation with the topic within each week, which is the signed root of chi-squared."""
    vectorizer = CountVectorizer(binary=True, token_pattern=r"[^\W\d_]+", dtype=np.int32)
    try:
        uses = vectorizer.fit_transform(text for day in days for text in day.texts)
    except ValueError:  # no story has a word
        return Themes(topic, {}, 0, {}, 0.0)
    words, first = vectorizer.get_feature_names_out(), min(day.number for day in days)
    members = np.array([label == topic for day in days for label in day.labels])
    weeks = np.repeat([(day.number - first) // DAYS_PER_PERIOD for day in days], [len(day.texts) for day in days])
    tops = _weekly_tops(uses, members, weeks)
    found = count_returns(list(tops.values()))
    by_chance = count_returns(list(_weekly_tops(uses, members, random.permutation(weeks)).values()))
    start = date(1970, 1, 1) + timedelta(first)
    return Themes(
        topic,
        {start + timedelta(DAYS_PER_PERIOD * week): words[top].tolist() for week, top in tops.items()},
        found.left,
        {words[word]: count for word, count in found.returns.most_common()},
        by_chance.share,
    )


def count_returns(tops: Sequence[Sequence[int]]) -> Recurrence:
    """
    >>> count_returns([[1, 2], [1, 3], [1, 2]])
    Recurrence(left=2, returns=Counter({2: 1}))
    """
    left: set[int] = set()
    returns: Counter[int] = Counter()
    before: set[int] = set()
    for top in tops:
        returns.update(word for word in top if word in left and word not in before)
        left |= before.difference(top)
        before = set(top)
    return Recurrence(len(left), returns)


def _weekly_tops(uses: sparse.csr_matrix, members: NDArray[np.bool_], weeks: Ints) -> dict[int, list[int]]:
    tops = {}
    for week in np.unique(weeks).tolist():
        own, stories = members[weeks == week], uses[weeks == week]
        if own.any() and not own.all():
            users = stories.T @ np.ones(len(own))
            correlation = (stories.T @ (own - own.mean())) / np.sqrt(users * (1 - users / len(own)) + 1e-9)
            best = np.argsort(-correlation, kind="stable")[:TOP_WORDS]
            tops[week] = best[correlation[best] > 0.01].tolist()
    return tops
