"""What every source of messages looks like."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.messages.checking import Decoded, events_from_objects, events_of
from priorflow.pipeline.messages.fields import Fields
from priorflow.pipeline.messages.json_codec import decode_events, encode
from priorflow.pipeline.messages.wire import WireMessage


class _Checked(WireMessage):
    """msgspec would take a WireMessage on trust, and checks the types of one that it must convert."""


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
        if messages and isinstance(messages[0], bytes):
            return decode_events(messages)
        try:
            return events_of(msgspec.convert(messages, list[_Checked], from_attributes=True), {}, Fields())
        except msgspec.ValidationError:
            return events_from_objects(messages)  # one by one, to find which


@dataclass(frozen=True)
class Source:
    name: str
    chunks: Callable[[], Iterator[Chunk]]
    total: int | None = None  # messages, where known beforehand
    holdout: Callable[[], Chunk] | None = None  # labelled messages that the stream's model is fitted on
    classes: tuple[str, ...] = ()
