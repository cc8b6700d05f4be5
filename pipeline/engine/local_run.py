"""All that a worker does to messages, for one ordered run of them that needs no Kafka."""

from collections.abc import Callable

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.labels.join import LabelJoin
from priorflow.pipeline.labels.matching import Joined
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.messages.predictions import Predictions
from priorflow.pipeline.messages.refusals import BadMessage, no_room_for_label, unmatched_label
from priorflow.pipeline.messages.summary import Summary

type Place = tuple[str, int]  # a file and a line
type Refused = tuple[Place, BadMessage]


class LocalRun:
    def __init__(self, setup: Setup) -> None:
        self.engine = Engine(setup)
        self.join = LabelJoin(setup.join_rules, self.engine.waiting) if setup.join_rules else None
        self._summaries: dict[tuple[str, float | None], Summary] = {}

    def process(self, events: Events, place_of: Callable[[int], Place]) -> tuple[Predictions, list[Refused]]:
        """`place_of` says where a row came from, since a label may be refused long after its batch."""
        joined = self.join.join(events, place_of) if self.join else Joined(events)
        predictions = self.engine.process_and_train(joined.events)
        if self.join:
            self.join.release()
        if self.engine.setup.publishes:
            self._summaries |= {(own.stream, own.start): own for own in self.engine.revised_summaries()}
        refused = [(place_of(row), refusal) for row, refusal in predictions.refused.items()]
        return predictions, refused + [(place, no_room_for_label()) for place in joined.no_room]

    def unmatched_labels(self) -> list[Refused]:
        """Once there are no more events."""
        return [(label.ticket, unmatched_label()) for label in self.join.early] if self.join else []

    def summaries(self) -> list[Summary]:
        """The last word on each period, by stream and then by time."""
        return sorted(self._summaries.values(), key=lambda own: (own.stream, own.start is not None, own.start or 0))
