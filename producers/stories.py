"""Dated stories as the Daily Classification Task sends them: each day's random labelled sample, then the rest."""

import itertools
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.wire import WireMessage
from priorflow.producers.choices import DAY, Sampling
from priorflow.producers.source import Chunk, Source

OTHER = "other"


class Story(NamedTuple):
    id: int
    time: float
    text: str
    topics: Sequence[str]


def chosen_topics(wanted: Sequence[str], known: Collection[str]) -> tuple[str, ...]:
    """Return the topics as the corpus spells them, whatever their letter case."""
    spellings = {topic.lower(): topic for topic in known}
    for topic in wanted:
        if topic.lower() not in spellings:
            near = get_close_matches(topic.lower(), spellings, cutoff=0.3) or list(spellings)[:3]
            hint = ", ".join(spellings[name] for name in near)
            raise PriorflowError(f"no story has the topic {topic!r}; give --topic one such as {hint}")
    return tuple(dict.fromkeys(spellings[topic.lower()] for topic in wanted))


def class_of(story: Story, topics: Sequence[str]) -> str:
    """A story with several topics belongs to the one that was asked for first."""
    return next((topic for topic in topics if topic in story.topics), OTHER)


def daily_source(
    name: str,
    stories: Callable[[], Iterable[Story]],
    topics: Sequence[str],
    sampling: Sampling,
    day_sizes: Iterable[int] | None = None,
) -> Source:
    """`stories` come day after day. `day_sizes` counts each day's, where that is known without reading them."""

    def chunks() -> Iterator[Chunk]:
        days = itertools.groupby(stories(), lambda story: story.time // DAY)
        for _, day in itertools.islice(days, sampling.days):
            yield _day_chunk(name, list(itertools.islice(day, sampling.stories_per_day)), topics, sampling)

    total = None
    if day_sizes is not None:
        sizes = [min(size, sampling.stories_per_day or size) for size in itertools.islice(day_sizes, sampling.days)]
        total = sum(size + sampling.hindsight * max(size - sampling.labels_per_day, 0) for size in sizes)
    return Source(name, chunks, total, classes=(*topics, OTHER))


def _day_chunk(stream: str, day: list[Story], topics: Sequence[str], sampling: Sampling) -> Chunk:
    # Seeded by the day, and a prefix of one shuffle: a larger sample holds every smaller one.
    order = list(range(len(day)))
    random.Random(f"{sampling.seed}/{day[0].time // DAY:.0f}").shuffle(order)
    sample, rest = ([day[row] for row in sorted(rows)] for rows in _split(order, sampling.labels_per_day))
    labels, truth = ([class_of(story, topics) for story in part] for part in (sample, rest))
    # The sample bears the time of the day's first story, so that the stream's time never steps back for it.
    examples = [
        WireMessage(story.id, stream, day[0].time, label, text=story.text)
        for story, label in zip(sample, labels, strict=True)
    ]
    events = [WireMessage(story.id, stream, story.time, text=story.text) for story in rest]
    if sampling.hindsight:
        return Chunk([*examples, *events, *map(WireMessage.with_label, events, truth)], labels + truth + truth)
    return Chunk(examples + events, labels + truth)


def _split(rows: list[int], count: int) -> tuple[list[int], list[int]]:
    return rows[:count], rows[count:]
