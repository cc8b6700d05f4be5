"""Why a message cannot be used."""

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.limits import MAX_EARLY_LABELS, MAX_MESSAGE_BYTES

REASONS = ("json", "schema", "time", "scores", "class", "input", "id", "limit")


class BadMessage(PriorflowError):
    """`reason` is one of REASONS."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


type Refusals = dict[int, BadMessage]  # by row


def as_bad_input(error: PriorflowError) -> BadMessage:
    return error if isinstance(error, BadMessage) else BadMessage("input", str(error))


def too_large(size: int, limit: int = MAX_MESSAGE_BYTES) -> BadMessage:
    return BadMessage("limit", f"the message has {size:,} bytes; the limit is {limit:,}")


def unmatched_label() -> BadMessage:
    return BadMessage("id", "no waiting event can take this label: its id is unknown, or its --label-wait has expired")


def no_room_for_label() -> BadMessage:
    return BadMessage("limit", f"{MAX_EARLY_LABELS:,} labels already wait for their events, which is the limit")
