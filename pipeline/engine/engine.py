"""The engine that `worker`, `predict` and `evaluate` all run."""

from collections import deque
from collections.abc import Iterable, MutableMapping

import numpy as np

from priorflow.pipeline.engine.answering import Positions, answer
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.engine.streams.daily_stream import DAILY_PARTS, DailyStream
from priorflow.pipeline.engine.streams.kinds import new_stream
from priorflow.pipeline.engine.streams.stream import Stream
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.labels.saving import LazyParts, restore_waiting, waiting_parts
from priorflow.pipeline.labels.waiting import Waiting
from priorflow.pipeline.limits import MAX_STREAMS, MAX_WAITING_BYTES
from priorflow.pipeline.messages.events import UNSENT, Events
from priorflow.pipeline.messages.predictions import Predictions
from priorflow.pipeline.messages.refusals import BadMessage, Refusals, as_bad_input
from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.messages.summary import Summary

_NEEDS_JOIN = "it is a label with no scores, features or text; give --label-wait to join it to its event by id"


class Engine:
    """A stream's messages, in order, determine its predictions, however they are split into batches."""

    def __init__(self, setup: Setup, streams: MutableMapping[str, Stream] | None = None) -> None:
        self.setup = setup
        self.streams = {} if streams is None else streams
        self.to_train: deque[DailyStream] = deque()  # whoever trains one takes it off
        self.waiting: dict[str, Waiting] = {}  # by stream: what a LabelJoin keeps of events, and what they were served

    def process(self, events: Events) -> Predictions:
        """Answer all that needs no training. What is left `waiting` must return before its streams' later events."""
        predictions, waiting = Predictions(), []
        pending = self._by_stream(events, predictions.refused)
        while pending:
            now, later = {}, {}
            for stream, positions in pending.items():
                if stream.training_due:
                    waiting.append(positions)
                else:
                    now[stream], taken = stream.step(events, positions, predictions.refused)
                    if taken < len(positions):
                        later[stream] = positions[taken:]
            answer(events, now, self.waiting, predictions)
            for stream in now:
                stream.end_step()
                if stream.training_due and isinstance(stream, DailyStream):
                    self.to_train.append(stream)
            pending = later
        predictions.refused.pop(UNSENT, None)
        if waiting:
            predictions.waiting = events.take(np.sort(np.concatenate(waiting)))
        return predictions

    def process_and_train(self, events: Events) -> Predictions:
        """Answer everything, and train on this thread wherever that falls due."""
        predictions = self.process(events)
        while self.to_train:
            while self.to_train:
                stream = self.to_train.popleft()
                stream.train()
                stream.end_training()
            if predictions.waiting:
                rest = self.process(predictions.waiting)
                predictions = Predictions(
                    predictions.answers + rest.answers, predictions.refused | rest.refused, rest.waiting
                )
        return predictions

    def reports(self, names: Iterable[str] | None = None) -> list[StreamReport]:
        return [
            self.streams[name].report(self._join_notice(name)) for name in (self.streams if names is None else names)
        ]

    def revised_summaries(self, names: Iterable[str] | None = None) -> list[Summary]:
        """Those that have changed since the last call."""
        return [*self.streams[name].summariser.revised() for name in (self.streams if names is None else names)]

    def save(self, name: str) -> LazyParts:
        parts: LazyParts = dict(self.streams[name].save())
        return parts | waiting_parts(self.waiting[name]) if name in self.waiting else parts

    def restore(self, name: str, parts: dict[str, bytes]) -> str | None:
        """Take over a saved stream, using up its parts. Return what had to be reset, if anything."""
        if self.setup.settings.label_wait:  # or else they stay as they are, for a later start that joins again
            self.waiting[name] = restore_waiting(parts)
        brings_scores = not any(part.startswith(DAILY_PARTS) for part in parts)
        stream = self.streams[name] = new_stream(name, self.setup, brings_scores)
        return stream.restore(parts)

    def _join_notice(self, name: str) -> str | None:
        if not (name in self.waiting and self.waiting[name].cut_short):
            return None
        return (
            f"{self.waiting[name].cut_short:,} events were forgotten before their labels were due, at the limit of "
            f"{MAX_WAITING_BYTES:,} bytes; shorten --label-wait or add workers"
        )

    def _by_stream(self, events: Events, refused: Refusals) -> Positions:
        found, unjoined = {}, events.only_labels
        refused |= dict.fromkeys(events.rows[unjoined].tolist(), BadMessage("schema", _NEEDS_JOIN))
        for name, positions in events.streams.groups():
            if refused:
                positions = positions[~unjoined[positions]]
            stream = self.streams.get(name)
            while len(positions) and not (stream and stream.begun):
                try:
                    stream = self.streams[name] = self._begin(name, events.take(positions[:1]), stream)
                except PriorflowError as error:
                    refused[int(events.rows[positions[0]])], positions = as_bad_input(error), positions[1:]
            if stream and len(positions):
                found[stream] = positions
        return found

    def _begin(self, name: str, first: Events, saved: Stream | None) -> Stream:
        """A stream's first usable message decides its kind. So it does for a saved one whose model is gone."""
        if not saved and len(self.streams) >= MAX_STREAMS:
            raise BadMessage("limit", f"the stream {name!r} is past the limit of {MAX_STREAMS:,} streams")
        stream = new_stream(name, self.setup, brings_scores=first.layouts[0] is not None)
        stream.begin(first)
        if saved:
            stream.tally, stream.summariser, stream.kept = saved.tally, saved.summariser, saved.kept
            stream.summariser.learns = stream.learns_classes
        return stream
