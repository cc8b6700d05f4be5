"""RCV1 as licensed: a folder or a zip for each day, with an XML file for each story."""

import functools
import io
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.limits import MAX_MESSAGE_BYTES
from priorflow.pipeline.messages.spelling import unix_seconds
from priorflow.producers.choices import Sampling
from priorflow.producers.source import Source
from priorflow.producers.stories import Story, daily_source

_STORY_FILE = re.compile(r"(?:.*/)?(\d{1,18})newsML\.xml", re.IGNORECASE)
_DAY_NAME = re.compile(r"\d{8}(\.zip)?", re.IGNORECASE)
_TOPIC_CODE = re.compile(r"[CEGM][A-Z0-9]{1,5}")
_TOPICS = "metadata/codes[@class='bip:topics:1.0']/code"
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError)


def find_days(path: Path) -> list[list[Path]]:
    """Return each day's folders and zips, day by day. The corpus came on two discs, so they may lie deeper."""
    places: dict[str, list[Path]] = defaultdict(list)

    def search(place: Path) -> None:
        if _DAY_NAME.fullmatch(place.name):
            places[place.name[:8]].append(place)
        elif place.is_dir():
            for inner in sorted(place.iterdir()):
                if not inner.name.startswith(".") and not (inner.is_symlink() and not _DAY_NAME.fullmatch(inner.name)):
                    search(inner)

    search(path.resolve())
    return [places[day] for day in sorted(places)]


def xml_source(days: list[list[Path]], topics: Sequence[str], sampling: Sampling) -> Source:
    for topic in topics:
        if not _TOPIC_CODE.fullmatch(topic):
            raise PriorflowError(f"{topic!r} is not a topic code of RCV1; give --topic one such as GCAT or C15")

    def stories() -> Iterator[Story]:
        for places in days:
            yield from _day_stories(places, sampling.stories_per_day)

    return daily_source("rcv1", stories, topics, sampling)


def _day_stories(places: list[Path], most: int | None) -> list[Story]:
    """Read the day's first stories that have a topic, in the order of their ids, and open no others."""
    stories: list[Story] = []
    with ExitStack() as stack:
        name = str(places[0])
        try:
            files = {
                int(found[1]): (member, opener)
                for place in places
                for member, opener in _members(place, stack)
                if (found := _STORY_FILE.fullmatch(member))
            }
            for number in sorted(files):
                name, open_story = files[number]
                with open_story() as file:
                    story = _story(number, file.read(MAX_MESSAGE_BYTES + 1))
                if story.topics:
                    stories.append(story)
                if len(stories) == most:
                    break
        except (*_ZIP_ERRORS, ElementTree.ParseError, LookupError) as error:
            raise PriorflowError(f"{name} cannot be read as RCV1: {error}; copy it again") from None
    return stories


def _members(place: Path, stack: ExitStack) -> Iterable[tuple[str, Callable[[], IO[bytes]]]]:
    if place.is_dir():
        return ((str(file), functools.partial(io.FileIO, file)) for file in place.rglob("*"))
    archive = stack.enter_context(zipfile.ZipFile(place))
    return ((f"{place}/{member}", functools.partial(archive.open, member)) for member in archive.namelist())


def _story(number: int, content: bytes) -> Story:
    if len(content) > MAX_MESSAGE_BYTES:
        raise ValueError(f"it is over the limit of {MAX_MESSAGE_BYTES:,} bytes")
    if b"<!ENTITY" in content:
        raise ValueError("it declares entities, which could expand without bound")
    item = ElementTree.fromstring(content)
    # The title is the headline with a place name before it.
    heading = item.findtext("headline") or item.findtext("title") or ""
    paragraphs = ["".join(paragraph.itertext()) for paragraph in item.iterfind("text/p")]
    topics = [code.get("code", "") for code in item.iterfind(_TOPICS)]
    return Story(number, unix_seconds(item.get("date", "")), "\n".join([heading, *paragraphs]).strip(), topics)
