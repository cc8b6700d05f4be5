"""Reuters-21578, Distribution 1.0 (Reuters, Carnegie Group and David Lewis; for research only)."""

import functools
import html
import re
import tarfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from priorflow.pipeline.errors import PriorflowError
from priorflow.producers.choices import DAY, Sampling
from priorflow.producers.source import Source
from priorflow.producers.stories import Story, chosen_topics, daily_source
lazy from priorflow.producers.corpora.download import cached_download

URL = "https://archive.ics.uci.edu/ml/machine-learning-databases/reuters21578-mld/reuters21578.tar.gz"
SHA256 = "3bae43c9b14e387f76a61b6d82bf98a4fb5d3ef99ef7e7075ff2ccbcf59f9d30"
# The commonest topics, commonest first. `grain` is left out, since nearly all its stories have other topics as well.
DEFAULT_TOPICS = ("earn", "acq", "money-fx", "crude", "trade", "interest", "money-supply")
MAX_CORPUS_BYTES = 100_000_000  # it has 28 MB

_SGML_NAME = "[!.]*.[sS][gG][mM]"
_ATTRIBUTE = re.compile(r'(\w+)="([^"]*)"')
_DATE = re.compile(r"\s*(\d{1,2}-[A-Za-z]{3}-\d{4})(?:\s+([01]?\d|2[0-3]):([0-5]\d):([0-5]\d(?:\.\d+)?))?")
_TOPIC = re.compile(r"<D>([^<]*)</D>")
_CONTROL_ENTITY = re.compile(r"&#(?:[12]?\d|3[01]|127);")


class Article(NamedTuple):
    story: Story
    kind: str  # NORM, BRIEF (a title alone) or UNPROC (no tags within its text)
    attributes: dict[str, str]  # TOPICS and LEWISSPLIT define the published splits


def reuters(
    path: Path | None, topics: Sequence[str], sampling: Sampling, say: Callable[[str], None] = lambda notice: None
) -> Source:
    """The stories that have a topic, in time order. Without `path`, the corpus is downloaded once."""
    if path is None:
        path = cached_download(URL, SHA256, say)
    stories = sorted(
        (article.story for article in read_articles(path, with_topic_only=True)),
        key=lambda story: (story.time, story.id),
    )
    if not stories:
        raise PriorflowError(f"{path} has no stories with a topic; give the folder of reut2-*.sgm, or its tar.gz")
    known = dict.fromkeys(topic for story in stories for topic in story.topics)
    topics = chosen_topics(topics, known) or tuple(topic for topic in DEFAULT_TOPICS if topic in known)
    day_sizes = Counter(story.time // DAY for story in stories).values()
    return daily_source("reuters", lambda: stories, topics, sampling, day_sizes)


def read_articles(path: Path, with_topic_only: bool = False) -> Iterator[Article]:
    """Yield articles in the files' order."""
    seen, previous_time = set(), 0.0
    for name, content in _sgml_files(path):
        *records, rest = content.decode("latin-1").replace("\r\n", "\n").split("</REUTERS>")
        if "<REUTERS" in rest:
            raise PriorflowError(f"{name} ends in the middle of a story; copy it again")
        for record in records:
            try:
                previous_time = _time(_inside(record, "DATE"), previous_time)
                topics = list(dict.fromkeys(_TOPIC.findall(_inside(record, "TOPICS"))))  # some are given twice
                if with_topic_only and not topics:
                    continue
                article = _article(record, previous_time, topics)
            except (ValueError, KeyError) as error:
                raise PriorflowError(f"{name} has a damaged story ({error}); copy it again") from None
            if article.story.id not in seen:  # a folder may hold a second copy of a file
                seen.add(article.story.id)
                yield article


def _sgml_files(path: Path) -> Iterator[tuple[str, bytes]]:
    budget = MAX_CORPUS_BYTES

    def spend(size: int) -> None:
        nonlocal budget
        if (budget := budget - size) < 0:
            raise PriorflowError(f"{path} holds over {MAX_CORPUS_BYTES:,} bytes, so it is not Reuters-21578")

    if path.is_dir() or path.match(_SGML_NAME):
        for file in sorted(path.rglob(_SGML_NAME)) if path.is_dir() else [path]:
            spend(file.stat().st_size)
            yield str(file), file.read_bytes()
        return
    try:
        with tarfile.open(path) as archive:  # read in memory; nothing is extracted
            for member in archive:
                spend(member.size + tarfile.BLOCKSIZE)
                if member.isfile() and Path(member.name).match(_SGML_NAME) and (entry := archive.extractfile(member)):
                    yield member.name, entry.read()
    except tarfile.TarError, EOFError, zlib.error, OSError:
        raise PriorflowError(f"{path} is not a folder of reut2-*.sgm or a whole reuters21578.tar.gz") from None


def _article(record: str, time: float, topics: list[str]) -> Article:
    attributes = dict(_ATTRIBUTE.findall(record.partition("<REUTERS")[2].partition(">")[0]))
    tag, _, inner = record.partition("<TEXT")[2].partition("</TEXT>")[0].partition(">")
    kind = dict(_ATTRIBUTE.findall(tag)).get("TYPE", "NORM")
    text = inner if kind == "UNPROC" else _inside(inner, "TITLE").strip() + "\n" + _inside(inner, "BODY")
    text = html.unescape(_CONTROL_ENTITY.sub("", text)).strip()
    return Article(Story(int(attributes["NEWID"]), time, text, topics), kind, attributes)


def _inside(text: str, tag: str) -> str:
    start = text.find(f"<{tag}>")
    return text[start + len(tag) + 2 : text.index(f"</{tag}>", start)] if start >= 0 else ""


def _time(stamp: str, previous: float) -> float:
    """Times are taken as UTC. A story whose clock is garbled gets the time of the one before it."""
    found = _DATE.match(stamp)
    if not found:
        raise ValueError(f"the date {stamp[:40]!r}")
    midnight = _midnight(found[1])
    if found[2]:
        return midnight + 3600 * int(found[2]) + 60 * int(found[3]) + float(found[4])
    return previous if 0 <= previous - midnight < DAY else midnight


@functools.lru_cache(maxsize=128)
def _midnight(date: str) -> float:
    return datetime.strptime(date, "%d-%b-%Y").replace(tzinfo=UTC).timestamp()
