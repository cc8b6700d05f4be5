"""From several streams' messages to their scores, their trackers, their tallies and their answers."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.engine.scoring import Scorer, score
from priorflow.pipeline.engine.streams.stream import Stream
from priorflow.pipeline.messages.coded import Coded
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.messages.predictions import Answers, Predictions
from priorflow.pipeline.priors.trackers import Tracked

type Positions = dict[Stream, Ints]  # each stream's, among some events


def answer(events: Events, positions: Positions, predictions: Predictions) -> None:
    """Streams can be many and short, so those that are scored alike are handled together."""
    alike: defaultdict[tuple[tuple[str, ...], int], Positions] = defaultdict(dict)
    for stream, own in positions.items():
        if len(own):
            classes, classifier = stream.scorer or Scorer(())
            alike[classes, id(classifier)][stream] = own
    for members in alike.values():
        owners = np.arange(len(members)).repeat(list(map(len, members.values())))
        group = _Group(list(members), owners, events.take(np.concatenate(list(members.values()))))
        scorer = group.streams[0].scorer
        predictions.answers.append(group.answer(scorer, predictions) if scorer else group.answer_without_model())


@dataclass
class _Group:
    """The events are sorted by stream, and event n is of `streams[owners[n]]`."""

    streams: list[Stream]
    owners: Ints
    events: Events

    def answer(self, scorer: Scorer, predictions: Predictions) -> Answers:
        scores, labels, problems = score(self.events, scorer, self.streams[0].setup.naming)
        if problems:
            predictions.refused |= {int(self.events.rows[at]): problem for at, problem in problems.items()}
            usable = self._keep(np.delete(np.arange(len(labels)), list(problems)))
            scores, labels = scores[usable], labels[usable]
        tracked, unadjusted = self._track(scores, labels), scores.argmax(axis=1)
        if (labels >= 0).any():
            self._count_labels(scorer.classes, labels, tracked.chosen, unadjusted)
            unlabelled = self._keep(np.flatnonzero(labels < 0))
            tracked, unadjusted = Tracked._make(part[unlabelled] for part in tracked), unadjusted[unlabelled]
        self._count_events(self.owners[tracked.chosen != unadjusted])
        models = Coded.of([stream.model_name for stream in self.streams]).take(self.owners)
        return Answers(self.events, models, scorer.classes, *tracked, unadjusted)

    def answer_without_model(self) -> Answers:
        self._count_events(self.owners[:0])
        quota = self.streams[0].setup.settings.labels_per_day
        reason = f"the stream has no model yet: it is trained at {quota} labelled examples, "
        return Answers.without_model(self.events, reason + "or when a day with labels ends")

    def _keep(self, positions: Ints) -> Ints:
        self.events, self.owners = self.events.take(positions), self.owners[positions]
        return positions

    def _counts(self, owners: Ints) -> Ints:
        return np.bincount(owners, minlength=len(self.streams))

    def _track(self, scores: Floats, labels: Ints) -> Tracked:
        times, ends, first = self.events.times, self._counts(self.owners).cumsum().tolist(), self.streams[0].predictor
        if first and all(stream.predictor is first for stream in self.streams):
            return first.tracker.run_each([stream.state for stream in self.streams], ends, scores, times, labels)
        pieces = [
            stream.track(scores[own], times[own], labels[own])
            for stream, own in zip(self.streams, map(slice, [0, *ends], ends), strict=True)
        ]
        return Tracked._make(map(np.concatenate, zip(*pieces, strict=True)))

    def _count_labels(self, classes: tuple[str, ...], labels: Ints, chosen: Ints, unadjusted: Ints) -> None:
        columns = (part[labels >= 0].tolist() for part in (self.owners, self.events.times, labels, chosen, unadjusted))
        for owner, time, label, adjusted, plain in zip(*columns, strict=True):
            self.streams[owner].tally.count_label(_known(time), classes[label], classes[adjusted], classes[plain])

    def _count_events(self, owners_of_changed: Ints) -> None:
        counts = self._counts(self.owners)
        columns = counts.tolist(), counts.cumsum().tolist(), self._counts(owners_of_changed).tolist()
        for stream, count, end, changed in zip(self.streams, *columns, strict=True):
            if count:
                stream.tally.count_events(count, changed, _known(self.events.times.item(end - 1)))


def _known(time: float) -> float | None:
    return None if math.isnan(time) else time
