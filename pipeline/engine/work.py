"""The messages of a batch that one model answers, from their scores to their tallies and predictions."""

from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Self

import numpy as np

from pipeline.arrays import Ints
from pipeline.engine.batch import Answer, Batch, Rows
from pipeline.engine.encoding import encode_predictions
from pipeline.engine.scoring import Scored, score
from pipeline.engine.stream import Stream
from pipeline.priors.trackers import Tracked

if TYPE_CHECKING:
    from pipeline.daily.classifiers import Classifier

Share = tuple[Stream, Rows]  # a stream, and its rows of a batch


@dataclass
class Work:
    """Message n is row `rows[n]` of the batch, and belongs to `streams[owners[n]]`."""

    classes: tuple[str, ...]
    streams: list[Stream]
    owners: Ints
    rows: Ints
    scored: Scored

    @classmethod
    def of(
        cls, batch: Batch, shares: list[Share], classes: tuple[str, ...], classifier: "Classifier | None" = None
    ) -> Self | None:
        """Score the shares' messages, and reject those that give no usable scores. None if that leaves none."""
        owners = np.full(len(batch.messages), -1)
        if len(shares) == 1 and len(shares[0][1]) == len(owners):
            owners[:] = 0
        else:
            owned = np.fromiter(chain.from_iterable(rows for _, rows in shares), np.int64)
            owners[owned] = np.arange(len(shares)).repeat([len(rows) for _, rows in shares])
        rows = np.flatnonzero(owners >= 0)
        scored, problems = score(batch.at(rows), classes, classifier)
        if problems:
            for position, problem in problems.items():
                batch.reject(int(rows[position]), problem)
            rows = np.delete(rows, list(problems))
        return cls(classes, [stream for stream, _ in shares], owners[rows], rows, scored) if len(rows) else None

    def conclude(self, tracked: Tracked, model: str) -> Answer:
        """Add the messages to their streams' tallies, and write out the events' predictions."""
        messages, scores, _, labels = self.scored
        rows, owners, unadjusted = self.rows, self.owners, scores.argmax(axis=1)
        if labels.max() >= 0:
            is_event = labels < 0
            examples = np.flatnonzero(~is_event)
            for place, *columns in np.c_[
                examples, labels[examples], tracked.chosen[examples], unadjusted[examples]
            ].tolist():
                names = (self.classes[column] for column in columns)
                self.streams[owners[place]].tally.count_label(messages[place].time, *names)
            messages = [message for message in messages if message.label is None]
            rows, owners, unadjusted = rows[is_event], owners[is_event], unadjusted[is_event]
            tracked = Tracked(tracked.probabilities[is_event], tracked.priors[is_event], tracked.chosen[is_event])

        latest = np.zeros(len(self.streams), np.int64)
        np.maximum.at(latest, owners, np.arange(len(owners)))
        events = np.bincount(owners, minlength=len(latest)).tolist()
        changed = np.bincount(owners[tracked.chosen != unadjusted], minlength=len(latest)).tolist()
        for stream, count, changes, last in zip(self.streams, events, changed, latest.tolist(), strict=True):
            if count:
                stream.tally.count_events(count, messages[last].time)
                stream.tally.changed += changes
        streams = [stream.name for stream in self.streams]
        lines = encode_predictions(messages, streams, owners, tracked, unadjusted, self.classes, model)
        return Answer(rows, streams, owners, lines)
