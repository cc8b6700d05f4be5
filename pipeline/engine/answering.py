"""From several streams' messages to their scores, their trackers, their tallies and their answers."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints, objects
from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.engine.scoring import Scorer, score, unknown_labels
from priorflow.pipeline.engine.streams.stream import Stream
from priorflow.pipeline.labels.waiting import Waiting
from priorflow.pipeline.messages.coded import Coded
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.messages.predictions import Answers, Predictions
from priorflow.pipeline.priors.base import retraction_of
from priorflow.pipeline.priors.trackers import Tracked
from priorflow.pipeline.summaries.summary_input import Rows

type Positions = dict[Stream, Ints]  # each stream's, among some events


def answer(events: Events, positions: Positions, waiting: Mapping[str, Waiting], predictions: Predictions) -> None:
    """Streams can be many and short, so those that are scored alike are handled together."""
    alike: defaultdict[tuple[tuple[str, ...], int], Positions] = defaultdict(dict)
    for stream, own in positions.items():
        if len(own):
            classes, classifier = stream.scorer or Scorer(())
            alike[classes, id(classifier)][stream] = own
    for members in alike.values():
        owners = np.arange(len(members)).repeat(list(map(len, members.values())))
        group = _Group(list(members), owners, events.take(np.concatenate(list(members.values()))), waiting)
        scorer = group.streams[0].scorer
        predictions.answers.append(group.answer(scorer, predictions) if scorer else group.answer_without_model())


@dataclass
class _Group:
    """The events are sorted by stream, and event n is of `streams[owners[n]]`."""

    streams: list[Stream]
    owners: Ints
    events: Events
    waiting: Mapping[str, Waiting]

    def answer(self, scorer: Scorer, predictions: Predictions) -> Answers:
        scores, labels = self._usable(scorer, predictions)
        is_example = labels >= 0
        labels = np.where(self.events.retractions, retraction_of(labels), labels)
        tracked = self._track(scores, labels)
        rows = Rows(
            self.events.times,
            labels,
            scores,
            tracked.probabilities,
            tracked.chosen,
            scores.argmax(axis=1),
            tracked.priors,
            np.zeros(len(labels), bool),
        )
        for stream, own in self._slices():
            own_rows = Rows._make([column[own] for column in rows]) if len(self.streams) > 1 else rows
            if store := self.waiting.get(stream.name):
                store.exchange_served(self.events.entries[own], own_rows, scorer.classes)
            stream.summariser.add(own_rows, cast(Model, stream.model))
        unadjusted = rows.unadjusted
        if is_example.any():
            self._count_labels(scorer.classes, np.flatnonzero(is_example), rows)
            unlabelled = self._keep(np.flatnonzero(~is_example))
            tracked, unadjusted = Tracked._make(part[unlabelled] for part in tracked), unadjusted[unlabelled]
        self._count_events(self.owners[tracked.chosen != unadjusted])
        models = Coded.of([stream.model.name if stream.model else None for stream in self.streams]).take(self.owners)
        return Answers(self.events, models, scorer.classes, *tracked, unadjusted)

    def answer_without_model(self) -> Answers:
        self._count_events(self.owners[:0])
        quota = self.streams[0].setup.settings.labels_per_day
        reason = f"the stream has no model yet: it is trained at {quota} labelled examples, "
        return Answers.without_model(self.events, reason + "or when a day with labels ends")

    def _usable(self, scorer: Scorer, predictions: Predictions) -> tuple[Floats, Ints]:
        """Refuse the messages that cannot be scored. Return the others' scores and labels."""
        scores, labels, problems = score(self.events, scorer, self.streams[0].setup.naming)
        if len(scorer.classes) in labels:  # reported, but still counted: the model was wrong there
            for at, problem in unknown_labels(self.events, scorer.classes).items():
                if not self.streams[self.owners[at]].learns_classes:
                    predictions.refused[int(self.events.rows[at])] = problem
        if not problems:
            return scores, labels
        predictions.refused |= {int(self.events.rows[at]): problem for at, problem in problems.items()}
        usable = self._keep(np.delete(np.arange(len(labels)), list(problems)))
        return scores[usable], labels[usable]

    def _slices(self) -> Iterator[tuple[Stream, slice]]:
        ends = self._counts(self.owners).cumsum().tolist()
        return zip(self.streams, map(slice, [0, *ends], ends), strict=True)

    def _keep(self, positions: Ints) -> Ints:
        self.events, self.owners = self.events.take(positions), self.owners[positions]
        return positions

    def _counts(self, owners: Ints) -> Ints:
        return np.bincount(owners, minlength=len(self.streams))

    def _track(self, scores: Floats, labels: Ints) -> Tracked:
        times, ends, first = self.events.times, self._counts(self.owners).cumsum().tolist(), self.streams[0].predictor
        if first and all(stream.predictor is first for stream in self.streams):
            return first.tracker.run_each([stream.state for stream in self.streams], ends, scores, times, labels)
        pieces = [stream.track(scores[own], times[own], labels[own]) for stream, own in self._slices()]
        return Tracked._make(map(np.concatenate, zip(*pieces, strict=True)))

    def _count_labels(self, classes: tuple[str, ...], examples: Ints, rows: Rows) -> None:
        names, signs = objects(classes), np.where(self.events.retractions[examples], -1, 1)
        columns = self.owners[examples], rows.times[examples], self.events.labels.take(examples), signs
        choices = names[rows.chosen[examples]], names[rows.unadjusted[examples]]
        for owner, time, label, sign, *chosen in zip(
            *(column.tolist() for column in (*columns, *choices)), strict=True
        ):
            self.streams[owner].tally.count_label(_known(time), label, chosen[0], chosen[1], sign)

    def _count_events(self, owners_of_changed: Ints) -> None:
        counts = self._counts(self.owners)
        columns = counts.tolist(), counts.cumsum().tolist(), self._counts(owners_of_changed).tolist()
        for stream, count, end, changed in zip(self.streams, *columns, strict=True):
            if count:
                stream.tally.count_events(count, changed, _known(self.events.times.item(end - 1)))


def _known(time: float) -> float | None:
    return None if math.isnan(time) else time
