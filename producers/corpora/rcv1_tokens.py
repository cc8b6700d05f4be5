"""RCV1-v2 as LYRL2004's token files: stems without dates, and the topics in a qrels file."""

import functools
import heapq
import itertools
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.limits import MAX_MESSAGE_BYTES
from priorflow.pipeline.messages.spelling import unix_seconds
from priorflow.producers.choices import DAY, Sampling
from priorflow.producers.files.opening import Lines, read_blocks, split_lines
from priorflow.producers.source import Source
from priorflow.producers.stories import Story, chosen_topics, daily_source

FIRST_DAY = 840_499_200  # 1996-08-20
DAYS = 365
MAX_STORY_ID = 5_000_000  # the highest is 810,935; tables are indexed by id

_QREL = re.compile(rb"^[ \t]*(\w+)[ \t]+(\d{1,9})[ \t]+1[ \t]*$", re.MULTILINE)
_DATED = re.compile(rb'^"?(\d{1,9})"?[,;\t ]+"?(\d{4}-?\d\d-?\d\d)', re.MULTILINE)
_RECORD = re.compile(rb"\s*(\d{1,9})\s+\.W\b(.*)", re.DOTALL)
_NO_STORY = -1
_story_id = operator.itemgetter(0)


def token_source(
    files: Sequence[Path],
    qrels: Path,
    dates: Path | None,
    topics: Sequence[str],
    sampling: Sampling,
    say: Callable[[str], None],
) -> Source:
    classes = read_qrels(qrels, topics)
    if dates:
        times = read_dates(dates)
    else:
        say(f"Token files have no dates, so the ids are cut into {DAYS} equal days. --dates gives real ones.")
        times = equal_days(np.flatnonzero(classes != _NO_STORY))
    topic_lists = [*([topic] for topic in topics), []]

    def stories() -> Iterator[Story]:
        left_out = 0
        merged = heapq.merge(*map(_records, files), key=_story_id)
        for number, copies in itertools.groupby(merged, _story_id):  # a file may be there both packed and unpacked
            text = next(copies)[1]
            if number >= min(len(classes), len(times)) or classes[number] == _NO_STORY or np.isnan(times[number]):
                left_out += 1
            else:
                yield Story(number, float(times[number]), text.decode(errors="replace"), topic_lists[classes[number]])
        if left_out:
            say(f"{left_out:,} stories had no topic in {qrels}{f' or no date in {dates}' if dates else ''}: left out.")

    return daily_source("rcv1", lambda: _by_day(stories(), times), topics, sampling)


def read_qrels(path: Path, topics: Sequence[str]) -> Ints:
    """Return each story id's class: its first place in `topics`, len(topics) for other, or -1 for no such story."""
    places = {topic.encode(): place for place, topic in enumerate(topics)}
    first = np.full(0, len(topics) + 1)
    known: set[bytes] = set()
    for codes, ids in _pairs(path, _QREL, "GCAT 2286 1", header=False):
        known.update(codes)
        first, numbers = _grown(first, ids, len(topics) + 1, path)
        np.minimum.at(first, numbers, list(map(places.get, codes, itertools.repeat(len(topics)))))
    chosen_topics(topics, sorted(map(bytes.decode, known)))
    return np.where(first > len(topics), _NO_STORY, first)


def read_dates(path: Path) -> Floats:
    """Return each story id's midnight, or NaN."""
    midnight = functools.lru_cache(maxsize=4096)(lambda date: unix_seconds(date.decode()))
    times = np.full(0, np.nan)
    for ids, days in _pairs(path, _DATED, "2286,1996-08-20", header=True):
        times, numbers = _grown(times, ids, np.nan, path)
        times[numbers] = list(map(midnight, days))
    return times


def equal_days(ids: Ints) -> Floats:
    times = np.full(ids.max() + 1, np.nan)
    times[ids] = FIRST_DAY + np.arange(len(ids)) * DAYS // len(ids) * DAY
    return times


def _by_day(stories: Iterator[Story], times: Floats) -> Iterator[Story]:
    """Ids are only nearly in time order, so hold each day until the last id that it can have has gone by."""
    dated = np.flatnonzero(~np.isnan(times))
    days, from_end = np.unique(times[dated][::-1], return_index=True)
    closing = list(zip(days.tolist(), dated[::-1][from_end].tolist(), strict=True))[::-1]
    held: dict[float, list[Story]] = {}
    for story in stories:
        while closing[-1][1] < story.id:
            yield from held.pop(closing.pop()[0], ())
        held.setdefault(story.time, []).append(story)
    for day in sorted(held):
        yield from held[day]


def _lines(path: Path) -> Iterator[Lines]:
    def stop(line: int, cause: str) -> None:
        raise PriorflowError(f"{path}, line {line}: {cause}")

    return split_lines(read_blocks(path), str(path), stop)


def _pairs(path: Path, pattern: re.Pattern[bytes], example: str, header: bool) -> Iterator[tuple[Sequence[bytes], ...]]:
    """Yield the pattern's two columns, block by block."""
    empty = True
    for first, lines in _lines(path):
        found = pattern.findall(b"\n".join(lines))
        if len(found) < len(lines):
            for number, line in enumerate(lines, first):
                if line.strip(b" \t,;") and not pattern.match(line) and not (header and number == 1):
                    raise PriorflowError(
                        f"{path}, line {number}: {line[:40].decode('latin-1')!r} is not like {example!r}"
                    )
        if found:
            empty = False
            yield [pair[0] for pair in found], [pair[1] for pair in found]
    if empty:
        raise PriorflowError(f"{path} has no lines of the form {example!r}")


def _grown(table: NDArray[Any], ids: Sequence[bytes], fill: float, path: Path) -> tuple[NDArray[Any], Ints]:
    """Return the table, long enough for the ids, and the ids as numbers."""
    numbers = np.array(list(map(int, ids)))
    if numbers.max() > MAX_STORY_ID:
        raise PriorflowError(f"{path} has the id {numbers.max():,}; the limit is {MAX_STORY_ID:,}")
    return np.append(table, np.full(max(numbers.max() + 1 - len(table), 0), fill)), numbers


def _records(path: Path) -> Iterator[tuple[int, bytes]]:
    """Yield each story's id and its stems."""
    unfinished, previous = b"", -1
    blocks = (b"\n" + b"\n".join(block.lines) for block in _lines(path))
    for block in itertools.chain(blocks, [b"\n.I "]):
        *records, unfinished = (unfinished + block).split(b"\n.I ")
        if len(unfinished) > MAX_MESSAGE_BYTES:
            raise PriorflowError(f"{path} has a story over the limit of {MAX_MESSAGE_BYTES:,} bytes; is it tokens?")
        for record in filter(bytes.strip, records):
            if not (found := _RECORD.match(record)):
                raise PriorflowError(f"{path} has {record.strip()[:40]!r} where `.I ID` and `.W` should start a story")
            if int(found[1]) <= previous:
                raise PriorflowError(f"{path} has story {int(found[1])} after {previous}; ids must rise within a file")
            previous = int(found[1])
            yield previous, found[2].strip()
