"""What a stream would have been answered without daily learning."""

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.messages.events import Events


class FrozenLearner:
    """Learns as a worker does, but only up to the end of the day on which it gets its first model."""

    def __init__(self, setup: Setup) -> None:
        self._engine = Engine(setup)

    def labels(self, day: Events) -> dict[int, str | None]:
        """Take one day's messages, and return each event's unadjusted label by its row."""
        if any(stream.model for stream in self._engine.streams.values()):
            day = day.where(~day.labelled)
        predictions = self._engine.process_and_train(day)
        self._engine.revised_summaries()  # or its streams would hold on to every finished period
        chosen = predictions.column(lambda answers: answers.unadjusted_labels)
        return dict(zip(predictions.rows.tolist(), chosen.tolist(), strict=True))
