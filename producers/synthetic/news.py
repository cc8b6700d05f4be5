"""Synthetic news with the three kinds of drift in Forman's paper on temporal inductive transfer.

A story belongs to one theme of one topic. Most of its words are common to all stories; a few are its topic's, a few
its theme's, and a few another theme's, which keeps the task hard with 100 labels.

- priors: the topics' shares follow the week and wander.
- themes: each topic runs on two of its six themes at a time, and themes return.
- fickle: sport and markets trade a third of their themes every five days, so the same story gets another label.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.errors import PriorflowError
from priorflow.producers.choices import DAY, FIRST_MIDNIGHT, NEWS_DRIFTS, Sampling
from priorflow.producers.source import Source
from priorflow.producers.stories import OTHER, Story, chosen_topics, daily_source

TOPICS = ("sport", "markets", "politics", OTHER)
DAYS, STORIES_PER_DAY = 20, 400
MAX_STORIES_PER_DAY = 100_000  # a day is held in memory, to be sampled

_THEMES = 6  # of each topic
_THEME_DAYS = 3
_FICKLE_DAYS = 5
_COMMON_WORDS, _OWN_WORDS = 3_000, 40
_STORY_WORDS = 40
_WORD_ORIGINS = (0.79, 0.04, 0.11, 0.06)  # common, own topic, own theme, another theme
_WEEKEND = np.array([3.0, 0.25, 0.8, 1.0])


def news(drift: str, topics: Sequence[str], sampling: Sampling) -> Source:
    if drift not in NEWS_DRIFTS:
        raise PriorflowError(f"news has no drift {drift!r}; choose among {', '.join(NEWS_DRIFTS)}")
    days, size = sampling.days or DAYS, sampling.stories_per_day or STORIES_PER_DAY
    if size > MAX_STORIES_PER_DAY:
        raise PriorflowError(f"--stories-per-day {size:,} is over the limit of {MAX_STORIES_PER_DAY:,}")
    kinds = set(NEWS_DRIFTS if drift == "all" else [drift])
    topics = chosen_topics(topics, TOPICS[:-1]) or TOPICS[:-1]
    return daily_source(
        "news", lambda: _stories(kinds, days, size, sampling.seed), topics, sampling, itertools.repeat(size, days)
    )


def _stories(kinds: set[str], days: int, size: int, seed: int) -> Iterator[Story]:
    rng = np.random.default_rng(seed)
    themes = len(TOPICS) * _THEMES
    words = _vocabulary(_COMMON_WORDS + (len(TOPICS) + themes) * _OWN_WORDS)
    for day, shares in zip(range(days), _theme_shares(kinds, rng), strict=False):
        theme = rng.choice(themes, (size, 1), p=shares)
        shape = size, _STORY_WORDS
        origin = rng.choice(len(_WORD_ORIGINS), shape, p=_WORD_ORIGINS)
        owner = np.select(
            [origin == 1, origin == 2], [themes + theme // _THEMES, theme], rng.integers(themes, size=shape)
        )
        # Zipf's law, near enough: the logarithm of a word's rank is uniform.
        rank = (np.where(origin == 0, _COMMON_WORDS, _OWN_WORDS) ** rng.random(shape)).astype(int) - 1
        texts = words[np.where(origin == 0, rank, _COMMON_WORDS + owner * _OWN_WORDS + rank)].tolist()
        topic = theme[:, 0] // _THEMES
        if "fickle" in kinds and day // _FICKLE_DAYS % 2:
            topic = np.where((theme[:, 0] % _THEMES % 3 == 0) & (topic < 2), 1 - topic, topic)
        times = FIRST_MIDNIGHT + day * DAY + np.sort(rng.integers(DAY, size=size)).astype(float)
        for number, (time, text, label) in enumerate(zip(times.tolist(), texts, topic.tolist(), strict=True)):
            yield Story(day * size + number + 1, time, " ".join(text), (TOPICS[label],))


def _theme_shares(kinds: set[str], rng: np.random.Generator) -> Iterator[Floats]:
    mood = np.zeros(len(TOPICS))
    running = np.ones((len(TOPICS), _THEMES))
    for day in itertools.count():
        weights = np.ones(len(TOPICS))
        if "priors" in kinds:
            mood = 0.8 * mood + 0.3 * rng.standard_normal(len(TOPICS))
            weekday = (FIRST_MIDNIGHT // DAY + day + 3) % 7  # Unix time began on a Thursday
            weights = np.exp(mood) * (_WEEKEND if weekday >= 5 else 1)
        if "themes" in kinds and day % _THEME_DAYS == 0:
            running = rng.permuted(np.tile([1.0, 1.0] + [0.02] * (_THEMES - 2), (len(TOPICS), 1)), axis=1)
        shares = (weights[:, None] * running).ravel()
        yield shares / shares.sum()


def _vocabulary(count: int) -> np.ndarray[tuple[int], np.dtype[np.object_]]:
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    words = np.array([first + second for first in syllables for second in syllables], object)
    return np.random.default_rng(0).permutation(words)[:count]
