"""A user's file as a source: find out what it holds, and put its labels to the use that was asked for."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.limits import MAX_MESSAGE_BYTES
from priorflow.pipeline.messages.fields import Fields
from priorflow.pipeline.messages.json_codec import encode
from priorflow.pipeline.messages.refusals import too_large
from priorflow.pipeline.messages.wire import WireMessage
from priorflow.producers.files import json_lines
from priorflow.producers.files.opening import as_utf8, is_pipe, name_of, read_blocks, split_lines
from priorflow.producers.files.reading import Reading
from priorflow.producers.source import Chunk, Source
lazy from priorflow.producers.files.delimited import delimited_table
lazy from priorflow.producers.files.parquet import parquet_as_json
lazy from priorflow.producers.files.table_messages import table_messages

_DOCUMENT_START = re.compile(rb"\[\s*(\{|$)|\{$")


def file_source(path: Path, reading: Reading | None = None) -> Source:
    if path.is_dir():
        raise PriorflowError(f"{path} is a folder; give one file")
    passes = itertools.count()

    def chunks() -> Iterator[Chunk]:
        if next(passes) and is_pipe(path):
            raise PriorflowError(f"{name_of(path)} can be read only once; save it to a file first")
        return _chunks(path, reading or Reading())

    return Source(name_of(path), chunks)


def _chunks(path: Path, reading: Reading) -> Iterator[Chunk]:
    name, content = name_of(path), read_blocks(path)
    start = next(content, b"")
    content, is_parquet = itertools.chain([start], content), start.startswith(b"PAR1")
    content = parquet_as_json(path, content) if is_parquet else as_utf8(content, reading.spelling.encoding, name)
    blocks = split_lines(content, name, reading.refuse)
    head = next((block for block in blocks if any(map(bytes.strip, block.lines))), None)
    if head is None:
        reading.say(f"{name} is empty.")
        return
    blocks = itertools.chain([head], blocks)
    sample, first = json_lines.sample_objects(head.lines, reading), next(filter(bytes.strip, head.lines)).strip()
    if _DOCUMENT_START.match(first) and len(sample) <= 1:
        raise PriorflowError(
            f"{name} is a JSON document, and JSON Lines has an object on each line; "
            "convert it with `jq -c '.[]'`, or pandas' to_json(orient='records', lines=True)"
        )
    if not (sample or first.startswith(b"{") or {".jsonl", ".ndjson"}.intersection(path.suffixes)):
        yield from _labelled(*table_messages(delimited_table(blocks, name, reading), reading), reading)
    elif is_parquet or not json_lines.holds_messages(sample, reading):
        yield from _labelled(*table_messages(json_lines.flat_table(sample, blocks, name, reading), reading), reading)
    else:
        reading.say(f"{name}: {json_lines.describe(sample, reading)}.")
        if reading.fields.paths == Fields().paths and not reading.fields.classes and reading.labels in (None, "teach"):
            yield from json_lines.raw_chunks(blocks)
        else:
            yield from _labelled(json_lines.parsed(blocks, reading), reading.labels or "teach", reading)


def _labelled(batches: Iterable[Iterable[tuple[int, WireMessage]]], use: str, reading: Reading) -> Iterator[Chunk]:
    for batch in batches:
        messages, lines = [], []
        truth: list[Any] = []
        for line, message in batch:
            # A row's column names and escapes add to its size. Scores alone cannot come near the limit.
            if message.scores is None and (size := len(encode(message))) > MAX_MESSAGE_BYTES:
                reading.refuse(line, str(too_large(size)))
                continue
            by_id = message.scores is None and json_lines.is_label_by_id(message)
            if by_id and use == "hide":
                continue
            messages.append(message)
            truth.append(label := message.label)
            lines.append(line)
            if use == "teach" or by_id or label is None:
                continue
            message.label = None
            if use == "after":
                messages.append(message.with_label(str(label)))
                truth.append(label)
                lines.append(line)
        if messages:
            yield Chunk(messages, truth, lines=lines)
