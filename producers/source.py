"""What every source of messages looks like."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.messages.checking import Decoded, events_from_objects
from priorflow.pipeline.messages.json_codec import decode_events, encode
from priorflow.pipeline.messages.wire import WireMessage


@dataclass(frozen=True)
class Chunk:
    """Consecutive messages, with the truth beside them so that it cannot reach the worker."""

    messages: Sequence[bytes] | Sequence[WireMessage]  # lines of JSON, or put together by the source; unchecked
    truth: Sequence[str | None] | None = None  # each message's class, where known
    true_priors: Floats | None = None  # (message, class of Source.classes), where known
    lines: Sequence[int] | None = None  # each message's line in its file

    @cached_property
    def encoded(self) -> list[bytes]:
        """For Kafka or a file."""
        return [message if isinstance(message, bytes) else encode(message) for message in self.messages]

    @cached_property
    def decoded(self) -> Decoded:
        """For the engine."""
        messages: Any = self.messages
        return decode_events(messages) if messages and isinstance(messages[0], bytes) else events_from_objects(messages)


@dataclass(frozen=True)
class Source:
    name: str
    chunks: Callable[[], Iterator[Chunk]]
    total: int | None = None  # messages, where known beforehand
    holdout: Callable[[], Chunk] | None = None  # labelled messages that the stream's model is fitted on
    classes: tuple[str, ...] = ()
