"""What every source of messages looks like."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from priorflow.pipeline.arrays import Floats


@dataclass(frozen=True)
class Chunk:
    """Consecutive messages, with the truth beside them so that it cannot reach the worker."""

    messages: list[bytes]  # wire format, one JSON object each, without a newline
    truth: Sequence[str | None] | None = None  # each message's class, where known
    true_priors: Floats | None = None  # (message, class of Source.classes), where known
    lines: Sequence[int] | None = None  # each message's line in its file


@dataclass(frozen=True)
class Source:
    name: str
    chunks: Callable[[], Iterator[Chunk]]
    total: int | None = None  # messages, where known beforehand
    holdout: Callable[[], list[bytes]] | None = None  # labelled messages that the stream's model is fitted on
    classes: tuple[str, ...] = ()
