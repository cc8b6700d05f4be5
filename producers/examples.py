"""A source's labelled examples, as many as fit in memory."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.messages.msgpack_codec import pack_events
from priorflow.producers.source import Source

MAX_EXAMPLES = 500_000
MAX_EXAMPLE_BYTES = 100_000_000


def read_examples(source: Source, say: Callable[[str], None]) -> Events:
    """Their rows are their lines. Past a limit, each is kept with the same chance."""
    rng, chance = np.random.default_rng(0), 1.0
    kept: list[Events] = []
    found = count = size = 0
    for chunk in source.chunks():
        (events, refused), lines = chunk.decoded, np.array(chunk.lines or range(1, len(chunk.messages) + 1))
        if refused:
            raise PriorflowError(f"line {lines[min(refused)]}: {refused[min(refused)]}")
        found += int(events.labelled.sum())
        kept.append(replace(events, rows=lines).where(events.labelled & (rng.random(len(events)) < chance)))
        count, size = count + len(kept[-1]), size + len(pack_events(kept[-1]))
        while count > MAX_EXAMPLES or size > MAX_EXAMPLE_BYTES:
            kept, chance = [part.where(rng.random(len(part)) < 0.75) for part in kept], chance * 0.75
            count, size = sum(map(len, kept)), sum(len(pack_events(part)) for part in kept)
    if not count:
        raise PriorflowError(f"{source.name} has no labelled rows; if it has labels, name them with --label-field")
    if count < found:
        say(f"Using a random {count:,} of the {found:,} examples, to keep memory bounded.")
    return Events.joined(kept)
