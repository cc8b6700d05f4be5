"""Streams of Gaussian classes whose true priors are known.

Class k is a unit Gaussian around d / sqrt(2) on axis k, so that any two means are d apart. Its exact posterior under
a uniform prior, softmax(x d / sqrt(2)), stands for the scores of a classifier that was trained on a balanced set.
"""

import bisect
import itertools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.wire import WireMessage
from priorflow.producers.choices import DAY, FIRST_MIDNIGHT, Traffic
from priorflow.producers.source import Chunk, Source
from priorflow.producers.synthetic.drifts import Drift

_CELLS_PER_CHUNK = 16_384
_MOST_CELLS = 10_000_000  # streams times classes: one step of all streams is drawn at once
_DIGITS = 6
_position = operator.itemgetter(0)


def synthetic(traffic: Traffic) -> Source:
    if len(traffic.classes) < 2:
        raise PriorflowError("synthetic needs two or more classes: give --classes their names, or their number")
    if traffic.streams * len(traffic.classes) > _MOST_CELLS:
        raise PriorflowError(f"streams times classes is over the limit of {_MOST_CELLS:,}; ask for fewer")
    steps, rest = divmod(traffic.events, traffic.streams)
    share = traffic.late_labels
    late = int(steps * share) * traffic.streams + rest * (int((steps + 1) * share) - int(steps * share))
    return Source(
        "synthetic",
        lambda: _with_late_labels(_events(traffic), traffic) if share else _events(traffic),
        traffic.events + late,
        lambda: _holdout(traffic),
        traffic.classes,
    )


def _events(traffic: Traffic) -> Iterator[Chunk]:
    drift_rng, rng = np.random.default_rng([traffic.seed, 0]).spawn(2)
    count, streams = len(traffic.classes), traffic.streams
    total_steps = -(-traffic.events // streams)
    drift = Drift(traffic.drift, count, streams, traffic.period, total_steps, drift_rng)
    gates = [f"gate-{number + 1}" for number in range(streams)]
    names = np.array(traffic.classes, object)
    rows = max(_CELLS_PER_CHUNK // count, 1)
    stride = max(rows // streams, 1)
    for first_step in range(0, total_steps, stride):
        first = first_step * streams
        block = drift.priors(np.arange(first_step, first_step + stride)).reshape(-1, count)[: traffic.events - first]
        for start in range(0, len(block), rows):
            priors = block[start : start + rows]
            numbers = first + start + np.arange(len(priors))
            labels = (priors.cumsum(axis=1)[:, :-1] < rng.random((len(priors), 1))).sum(axis=1)
            messages = map(
                WireMessage,
                [f"e{number}" for number in (numbers + 1).tolist()],
                map(gates.__getitem__, (numbers % streams).tolist()),
                (FIRST_MIDNIGHT + numbers // streams * (DAY / traffic.period)).round(3).tolist(),
                itertools.repeat(None),
                *_scores_and_features(labels, traffic, rng),
            )
            yield Chunk(list(messages), names[labels].tolist(), priors)


def _holdout(traffic: Traffic) -> Chunk:
    size = traffic.holdout_size or max(5_000, 50 * len(traffic.classes))
    rng = np.random.default_rng([traffic.seed, 1])
    labels = rng.permutation(size) % len(traffic.classes)
    inputs = zip(labels.tolist(), *_scores_and_features(labels, traffic, rng), strict=False)
    return Chunk(
        [
            WireMessage(f"h{number}", label=traffic.classes[label], scores=scores, features=features)
            for number, (label, scores, features) in enumerate(inputs, 1)
        ]
    )


def _scores_and_features(labels: Ints, traffic: Traffic, rng: np.random.Generator) -> tuple[Any, Any]:
    offset = traffic.separation / np.sqrt(2)
    points: Floats = rng.standard_normal((len(labels), len(traffic.classes)))
    points[np.arange(len(labels)), labels] += offset
    if traffic.emit == "features":
        return itertools.repeat(None), points.round(_DIGITS).tolist()
    likelihoods = np.exp(offset * (points - points.max(axis=1, keepdims=True)))
    scores = (likelihoods / likelihoods.sum(axis=1, keepdims=True)).round(_DIGITS).tolist()
    return map(dict, map(zip, itertools.repeat(traffic.classes), scores)), itertools.repeat(None)


def _with_late_labels(chunks: Iterator[Chunk], traffic: Traffic) -> Iterator[Chunk]:
    """Repeat evenly spaced events with their labels, each after its delay or else at the end."""
    waiting: list[tuple[float, WireMessage, Any, Floats]] = []  # (position, message, truth, true prior)
    sent = 0
    for chunk in chunks:
        numbers = sent + np.arange(len(chunk.messages))
        sent += len(numbers)
        rows: list[Any] = list(
            zip(numbers.tolist(), chunk.messages, chunk.truth or (), np.asarray(chunk.true_priors), strict=True)
        )
        steps = numbers // traffic.streams
        chosen = np.floor((steps + 1) * traffic.late_labels) > np.floor(steps * traffic.late_labels)
        waiting += [
            (number + traffic.label_delay * traffic.streams + 0.5, event.with_label(label), label, prior.copy())
            for number, event, label, prior in itertools.compress(rows, chosen)
        ]
        due = len(waiting) if sent == traffic.events else bisect.bisect(waiting, sent, key=_position)
        _, messages, truth, priors = zip(*sorted(rows + waiting[:due], key=_position), strict=True)
        del waiting[:due]
        yield Chunk(list(messages), truth, np.array(priors))
