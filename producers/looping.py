"""A source that starts again at its end, with ids and times that go on."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterator

import msgspec
import numpy as np

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.json_codec import encode, parse_object
from priorflow.producers.choices import DAY
from priorflow.producers.source import Chunk, Source


def looped(source: Source) -> Source:
    """Lap n adds `-n` to ids, and whole days to times so that each event keeps its hour."""

    def chunks() -> Iterator[Chunk]:
        first, last, count = math.inf, -math.inf, 0
        for chunk in source.chunks():
            times = chunk.decoded[0].times
            first, last = np.fmin.reduce(times, initial=first), np.fmax.reduce(times, initial=last)
            count += len(chunk.messages)
            yield chunk
        if not count:
            raise PriorflowError(f"{source.name} has no messages to loop over")
        span = float(last // DAY - first // DAY + 1) * DAY if last >= first else 0.0
        for lap in itertools.count(2):
            for chunk in source.chunks():
                yield dataclasses.replace(chunk, messages=_moved(chunk, lap, (lap - 1) * span))

    return dataclasses.replace(source, chunks=chunks, total=None)


def _moved(chunk: Chunk, lap: int, seconds: float) -> list[bytes]:
    """A message that cannot be read stays as it is, and the worker will say what is wrong with it."""
    messages, (events, _) = list(chunk.encoded), chunk.decoded
    for row, id, time in zip(events.rows.tolist(), events.ids, events.times.tolist(), strict=True):
        changes = ({} if id is None else {"id": f"{id}-{lap}"}) | ({} if math.isnan(time) else {"time": time + seconds})
        with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):  # in a field that the worker ignores
            messages[row] = encode(parse_object(messages[row]) | changes)
    return messages
