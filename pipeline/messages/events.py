"""Events and labelled examples as typed columns. Every Kafka record and every row of a file ends as these."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from priorflow.pipeline.arrays import Flags, Floats, Ints, Objects
from priorflow.pipeline.messages.coded import Coded
from priorflow.pipeline.messages.layouts import Layout, width_of

UNSENT = -1  # the row of an example that no message at hand stands for, so that none is refused for it


@dataclass(frozen=True, slots=True)
class Events:
    rows: Ints  # where each one was among the messages that it came with. Predictions and refusals refer to these
    ids: Objects
    streams: Coded[str]
    times: Floats  # Unix seconds; NaN where there is none
    labels: Coded[str | None]  # None for an event
    layouts: Coded[Layout]
    scores: Floats  # (event, position in its layout), padded with zeros
    inputs: Objects  # text or features; None where there is neither
    entries: Ints  # its number among its stream's events that wait for labels; -1 if it is none of them
    retractions: Flags  # whether it takes back a label that was given earlier

    @staticmethod
    def joined(parts: Sequence[Events]) -> Events:
        if len(parts) == 1:
            return parts[0]
        scores, start = np.zeros((sum(map(len, parts)), max(part.scores.shape[1] for part in parts))), 0
        for part in parts:
            scores[start : start + len(part), : part.scores.shape[1]] = part.scores
            start += len(part)
        return Events(
            rows=np.concatenate([part.rows for part in parts]),
            ids=np.concatenate([part.ids for part in parts]),
            streams=Coded.joined([part.streams for part in parts]),
            times=np.concatenate([part.times for part in parts]),
            labels=Coded.joined([part.labels for part in parts]),
            layouts=Coded.joined([part.layouts for part in parts]),
            scores=scores,
            inputs=np.concatenate([part.inputs for part in parts]),
            entries=np.concatenate([part.entries for part in parts]),
            retractions=np.concatenate([part.retractions for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def labelled(self) -> Flags:
        return np.array([label is not None for label in self.labels.values], bool)[self.labels.codes]

    @property
    def only_labels(self) -> Flags:
        """Labels by id: they have no scores and no input, and must be joined to their events."""
        found = np.array([layout is None for layout in self.layouts.values], bool)[self.layouts.codes]
        found &= self.labelled
        found[found] = [given is None for given in self.inputs[found].tolist()]
        return found

    def take(self, positions: Ints) -> Events:
        layouts = self.layouts.take(positions).compacted()
        return Events(
            rows=self.rows[positions],
            ids=self.ids[positions],
            streams=self.streams.take(positions).compacted(),
            times=self.times[positions],
            labels=self.labels.take(positions).compacted(),
            layouts=layouts,
            scores=self.scores.take(positions, axis=0)[:, : max(map(width_of, layouts.values), default=0)],
            inputs=self.inputs[positions],
            entries=self.entries[positions],
            retractions=self.retractions[positions],
        )

    def where(self, kept: Flags) -> Events:
        return self if kept.all() else self.take(np.flatnonzero(kept))
