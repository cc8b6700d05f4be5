"""A user's file as a source: find out what it holds, and put its labels to the use that was asked for."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.limits import MAX_MESSAGE_BYTES
from priorflow.pipeline.messages.json_codec import encode
from priorflow.pipeline.messages.refusals import too_large
from priorflow.pipeline.messages.wire import WireMessage
from priorflow.producers.files import json_lines
from priorflow.producers.files.opening import as_utf8, is_pipe, name_of, read_blocks, split_lines
from priorflow.producers.files.reading import Reading, Table
from priorflow.producers.source import Chunk, Source
lazy from priorflow.producers.files.delimited import delimited_table
lazy from priorflow.producers.files.parquet import parquet_table
lazy from priorflow.producers.files.table_messages import table_messages

_JSON_SUFFIXES = {".jsonl", ".ndjson"}
_DOCUMENT_START = re.compile(rb"\[\s*(\{|$)|\{$")


def file_source(path: Path, reading: Reading | None = None) -> Source:
    if path.is_dir():
        raise PriorflowError(f"{path} is a folder; give one file")
    if str(path) != "-" and not path.exists():
        raise PriorflowError(f"there is no file {path}")
    passes = itertools.count()

    def chunks() -> Iterator[Chunk]:
        if next(passes) and is_pipe(path):
            raise PriorflowError(f"{name_of(path)} can be read only once; save it to a file first")
        return _chunks(path, reading or Reading())

    return Source(name_of(path), chunks)


def _chunks(path: Path, reading: Reading) -> Iterator[Chunk]:
    name = name_of(path)
    content = read_blocks(path)
    start = next(content, b"")
    content = itertools.chain([start], content)
    if start.startswith(b"PAR1"):
        with parquet_table(path, content, reading) as table:
            yield from _table_chunks(table, reading)
        return

    blocks = split_lines(as_utf8(content, reading.spelling.encoding, name), name, reading.refuse)
    head = next((block for block in blocks if any(map(bytes.strip, block.lines))), None)
    if head is None:
        reading.say(f"{name} is empty.")
        return
    blocks = itertools.chain([head], blocks)
    sample = json_lines.sample_objects(head.lines)
    first = next(filter(bytes.strip, head.lines)).strip()
    _refuse_document(first, len(sample), name)
    if _JSON_SUFFIXES.isdisjoint(path.suffixes) and not sample and not first.startswith(b"{"):
        yield from _table_chunks(delimited_table(blocks, name, reading), reading)
    elif not json_lines.holds_messages(sample, reading):
        yield from _table_chunks(json_lines.flat_table(sample, blocks, name, reading), reading)
    elif json_lines.is_wire_format(reading.fields) and reading.labels in (None, "teach"):
        yield from json_lines.raw_chunks(blocks)
    else:
        json_lines.note_missing_fields(sample, name, reading)
        yield from _labelled(json_lines.parsed(blocks, reading), reading.labels or "teach", reading)


def _refuse_document(first: bytes, objects: int, name: str) -> None:
    if _DOCUMENT_START.match(first) and objects <= 1:
        raise PriorflowError(
            f"{name} is a JSON document, and JSON Lines has an object on each line; "
            "convert it with `jq -c '.[]'`, or pandas' to_json(orient='records', lines=True)"
        )


def _table_chunks(table: Table, reading: Reading) -> Iterator[Chunk]:
    use, batches = table_messages(table, reading)
    return _labelled(batches, use, reading)


def _labelled(
    batches: Iterable[tuple[Sequence[int], list[WireMessage]]], use: str, reading: Reading
) -> Iterator[Chunk]:
    for lines, messages in batches:
        rows: list[tuple[WireMessage, Any, int]] = []
        for line, message in zip(lines, messages, strict=True):
            # A row's column names and escapes add to its size. Scores alone cannot come near the limit.
            if message.scores is None and (size := len(encode(message))) > MAX_MESSAGE_BYTES:
                reading.refuse(line, str(too_large(size)))
                continue
            if use != "teach" and message.label is not None:
                rows.append((message.with_label(None), message.label, line))
            if use != "hide" or message.label is None:
                rows.append((message, message.label, line))
        if rows:
            yield Chunk([row[0] for row in rows], [row[1] for row in rows], lines=[row[2] for row in rows])
