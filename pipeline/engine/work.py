"""The messages of a batch that are scored alike, from their scores to their tallies and predictions."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.engine.batch import Answer, Batch, grouped
from priorflow.pipeline.engine.encoding import encode_predictions
from priorflow.pipeline.engine.scoring import Scored
from priorflow.pipeline.engine.stream import Stream
from priorflow.pipeline.priors.trackers import Tracked

Share = tuple[Stream, Ints]  # a stream, and its rows of a batch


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
        streams, parts = [stream for stream, _ in shares], [rows for _, rows in shares]
        owned = np.concatenate(parts)
        first = owned.min()
        owners = np.full(owned.max() + 1 - first, -1)
        owners[owned - first] = np.arange(len(parts)).repeat(list(map(len, parts)))
        rows, scored = batch.score(np.flatnonzero(owners >= 0) + first, classes, classifier)
        return cls(classes, streams, owners[rows - first], rows, scored) if len(rows) else None

    def track(self) -> Tracked:
        """Advance each stream over its messages."""
        streams, (_, scores, times, labels) = self.streams, self.scored
        if len(streams) == 1:
            return streams[0].track(scores, times, labels)
        order, ends = grouped(self.owners, len(streams))
        scores, times, labels = scores.take(order, axis=0), times[order], labels[order]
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
        scored, rows, owners = self.scored, self.rows, self.owners
        unadjusted = scored.scores.argmax(axis=1)
        if scored.labels.max() >= 0:
            self._count_labels(tracked.chosen, unadjusted)
            kept = np.flatnonzero(scored.labels < 0)
            scored, rows, owners, unadjusted = scored.take(kept), rows[kept], owners[kept], unadjusted[kept]
            tracked = Tracked._make(part.take(kept, axis=0) for part in tracked)
        self._count_events(owners, scored.times, tracked.chosen != unadjusted)
        streams, models = [stream.name for stream in self.streams], [stream.model_name for stream in self.streams]
        lines = encode_predictions(scored, streams, models, owners, tracked, unadjusted, self.classes)
        return Answer(rows, streams, owners, lines)

    def _count_labels(self, chosen: Ints, unadjusted: Ints) -> None:
        examples, classes = np.flatnonzero(self.scored.labels >= 0), self.classes
        columns = (
            part[examples].tolist() for part in (self.owners, self.scored.times, self.scored.labels, chosen, unadjusted)
        )
        for owner, time, label, adjusted, plain in zip(*columns, strict=True):
            self.streams[owner].tally.count_label(_given(time), classes[label], classes[adjusted], classes[plain])

    def _count_events(self, owners: Ints, times: Floats, changed: NDArray[np.bool_]) -> None:
        latest = np.zeros(len(self.streams), np.int64)
        np.maximum.at(latest, owners, np.arange(len(owners)))
        events = np.bincount(owners, minlength=len(latest)).tolist()
        changes = np.bincount(owners[changed], minlength=len(latest)).tolist()
        for stream, count, own_changes, last in zip(self.streams, events, changes, latest.tolist(), strict=True):
            if count:
                stream.tally.count_events(count, _given(times.item(last)))
                stream.tally.changed += own_changes


def _given(time: float) -> float | None:
    return None if math.isnan(time) else time
