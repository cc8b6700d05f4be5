"""The messages of a batch that are scored alike, from their scores to their tallies and predictions."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from pipeline.arrays import Ints
from pipeline.engine.batch import Answer, Batch, Rows
from pipeline.engine.encoding import encode_predictions
from pipeline.engine.scoring import Scored, score
from pipeline.engine.stream import Stream
from pipeline.priors.trackers import Tracked

Share = tuple[Stream, Rows]  # a stream, and its rows of a batch


def answer(batch: Batch, shares: list[Share]) -> None:
    """Streams can be many and short, so those that are scored alike are also written out together."""
    alike: defaultdict[tuple[tuple[str, ...], int], list[Share]] = defaultdict(list)
    for share in shares:
        classes, classifier = share[0].scoring
        alike[classes, id(classifier)].append(share)
    for group in alike.values():
        if work := _Work.of(batch, group):
            batch.answers.append(work.conclude(work.track()))


@dataclass
class _Work:
    """Message n is row `rows[n]` of the batch, and belongs to `streams[owners[n]]`."""

    classes: tuple[str, ...]
    streams: list[Stream]
    owners: Ints
    rows: Ints
    scored: Scored

    @classmethod
    def of(cls, batch: Batch, shares: list[Share]) -> Self | None:
        """Score the shares' messages, and reject those that give no usable scores. None if that leaves none."""
        classes, classifier = shares[0][0].scoring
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

    def track(self) -> Tracked:
        """Advance each stream over its messages."""
        streams, (_, scores, times, labels) = self.streams, self.scored
        if len(streams) == 1:
            return streams[0].track(scores, times, labels)
        order = self.owners.astype(np.min_scalar_type(len(streams))).argsort(kind="stable")  # small types sort by radix
        scores, times, labels = scores.take(order, axis=0), times[order], labels[order]
        ends = np.bincount(self.owners, minlength=len(streams)).cumsum().tolist()
        first = streams[0].predictor
        if first and all(stream.predictor and stream.predictor.model is first.model for stream in streams):
            tracked = first.tracker.run_each([stream.state for stream in streams], ends, scores, times, labels)
        else:
            pieces = [
                stream.track(scores[own], times[own], labels[own])
                for stream, own in zip(streams, map(slice, [0, *ends], ends), strict=True)
            ]
            tracked = Tracked(*map(np.concatenate, zip(*pieces, strict=True)))
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        return Tracked._make(part.take(back, axis=0) for part in tracked)

    def conclude(self, tracked: Tracked) -> Answer:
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
        streams, models = [stream.name for stream in self.streams], [stream.model_name for stream in self.streams]
        lines = encode_predictions(messages, streams, models, owners, tracked, unadjusted, self.classes)
        return Answer(rows, streams, owners, lines)
