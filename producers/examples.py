"""A source's labelled examples, as many as fit in memory."""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.wire import BadMessage, Message, class_name, decode
from priorflow.producers.source import Source

MAX_EXAMPLES = 500_000
MAX_EXAMPLE_BYTES = 100_000_000
_ENOUGH_TO_JUDGE = 5_000


def read_examples(source: Source, say: Callable[[str], None]) -> tuple[list[int], list[Message]]:
    """Return line numbers and examples, in order. Past a limit, each is kept with the same chance."""
    rng, chance = random.Random(0), 1.0
    kept: list[tuple[int, int, Message]] = []  # line, bytes, example
    found = size = 0
    for chunk in source.chunks():
        for line, raw in zip(chunk.lines or range(1, len(chunk.messages) + 1), chunk.messages, strict=True):
            try:
                message = decode(raw)
            except BadMessage as error:
                raise PriorflowError(f"line {line}: {error}") from None
            if message.label is not None:
                found += 1
                if rng.random() < chance:
                    kept.append((line, len(raw), message))
                    size += len(raw)
        while len(kept) > MAX_EXAMPLES or size > MAX_EXAMPLE_BYTES:
            kept = [example for example in kept if rng.random() < 0.75]
            chance, size = chance * 0.75, sum(length for _, length, _ in kept)
    if len(kept) < found:
        say(f"Using a random {len(kept):,} of the {found:,} examples, to keep memory bounded.")
    return [line for line, _, _ in kept], [message for _, _, message in kept]


def point_away_from_labels(examples: Sequence[Message]) -> bool:
    """Whether classes score lower on their own examples than on the others, as when their names are swapped."""
    own: dict[str | None, list[float]] = defaultdict(list)
    other: dict[str | None, list[float]] = defaultdict(list)
    for example in random.Random(0).sample(examples, min(len(examples), _ENOUGH_TO_JUDGE)):
        for spelling, score in example.scores_by_name.items():
            name = class_name(spelling)
            (own if name == example.label else other)[name].append(score)
    return sum(fmean(own[name]) - fmean(other[name]) for name in own if name in other) < 0
