"""A source that starts again at its end, with ids and times that go on."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Any

import msgspec

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.wire import BadMessage, decode
from priorflow.producers.choices import DAY
from priorflow.producers.source import Chunk, Source
from priorflow.producers.wire import encode

_parse_fields = msgspec.json.Decoder(dict[str, Any]).decode


def looped(source: Source) -> Source:
    """Lap n adds `-n` to ids, and whole days to times so that each event keeps its hour."""

    def chunks() -> Iterator[Chunk]:
        first, last, count = math.inf, -math.inf, 0
        for chunk in source.chunks():
            if times := [moment for moment in map(_time_of, chunk.messages) if moment is not None]:
                first, last = min(first, *times), max(last, *times)
            count += len(chunk.messages)
            yield chunk
        if not count:
            raise PriorflowError(f"{source.name} has no messages to loop over")
        span = (last // DAY - first // DAY + 1) * DAY if last >= first else 0.0
        for lap in itertools.count(2):
            for chunk in source.chunks():
                messages = [_moved(message, lap, (lap - 1) * span) for message in chunk.messages]
                yield dataclasses.replace(chunk, messages=messages)

    return dataclasses.replace(source, chunks=chunks, total=None)


def _time_of(raw: bytes) -> float | None:
    try:
        return decode(raw).time
    except BadMessage:
        return None


def _moved(raw: bytes, lap: int, seconds: float) -> bytes:
    try:
        message, fields = decode(raw), _parse_fields(raw)
    except BadMessage, msgspec.DecodeError, UnicodeDecodeError:
        return raw  # the worker will say what is wrong with it
    if message.id is not None:
        fields["id"] = f"{message.id}-{lap}"
    if message.time is not None:
        fields["time"] = message.time + seconds
    return encode(fields)
