"""The classifier that every method here produces: encoded input times a matrix of weights."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
lazy from scipy import sparse

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.learning.encoders.features import FeatureEncoder
from priorflow.pipeline.learning.encoders.sparse_rows import RowArrays, Rows, Singles, from_table, product, with_values
from priorflow.pipeline.learning.encoders.text import TextEncoder
from priorflow.pipeline.messages.wire import Input

Encoder = TextEncoder | FeatureEncoder

MOST_TERMS = 50_000  # as in the paper
MOST_WEIGHTS = 2_000_000  # fewer terms are kept where many classes would pass this
TINY = 1e-12
_ROWS_AT_ONCE = 256  # keeps the encoder's working arrays in the processor's cache


class LinearClassifier(msgspec.Struct, frozen=True, tag="linear"):
    """softmax(x W + b). Matrices are little-endian float32, one row per column of x and the bias last.

    Of two classes, the first may have no column, and then has the margin 0.
    """

    classes: tuple[str, ...]
    encoder: Encoder
    weights: bytes
    squares: bool = False  # x is followed by its squares, as Gaussian naive Bayes needs
    emphasis: bytes = b""  # E, as the adaptive learner needs: x W is divided by sqrt(x^2 E)
    voter_weights: bytes = b""  # x is followed by the votes of these models, side by side, as TIX needs
    voter_classes: tuple[int, ...] = ()  # how many classes each of them has

    @property
    def feature_names(self) -> tuple[str, ...]:
        return (self.encoder.names or ()) if isinstance(self.encoder, FeatureEncoder) else ()

    def check(self, input: Input) -> None:
        self.encoder.check(input)

    def scores(self, inputs: Sequence[Input]) -> Floats:
        scores = np.empty((len(inputs), len(self.classes)))
        for start in range(0, len(inputs), _ROWS_AT_ONCE):
            rows = self.encoder.encode(inputs[start : start + _ROWS_AT_ONCE])
            scores[start : start + _ROWS_AT_ONCE] = class_scores(self._margins(rows), len(self.classes))
        return scores

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def _margins(self, rows: Rows) -> Floats:
        if self.squares:
            rows = with_squares(rows)
        if self.voter_classes:
            outputs = margins(rows, _unpack(self.voter_weights).reshape(rows.shape[1] + 1, -1))
            by_voter = np.split(outputs, np.cumsum(self.voter_classes)[:-1], axis=1)
            rows = with_votes(rows, [output.argmax(axis=1) for output in by_voter], self.voter_classes)
        weights = _unpack(self.weights).reshape(rows.shape[1] + 1, -1)
        return margins(rows, weights, _unpack(self.emphasis).reshape(weights[1:].shape) if self.emphasis else None)


def margins(rows: Rows, weights: Singles, emphasis: Singles | None = None) -> Floats:
    """x W + b, or with an emphasis E, x W / sqrt(x^2 E) + b."""
    arrays = RowArrays.of(rows)
    result = product(arrays, weights)
    if emphasis is not None:
        result /= np.sqrt(product(arrays._replace(values=arrays.values**2), emphasis) + TINY)
    result += weights[-1]
    return result


def class_scores(outputs: Floats, classes: int) -> Floats:
    return softmax(outputs if outputs.shape[1] == classes else np.hstack([np.zeros_like(outputs), outputs]))


def softmax(outputs: Floats) -> Floats:
    odds: Floats = np.exp(outputs - outputs.max(axis=1, keepdims=True))
    return odds / odds.cumsum(axis=1)[:, -1:]  # unlike `sum`, it adds in one order whatever the array's shape


def fit_encoder(inputs: Sequence[Any], outputs: int, binary: bool = False) -> tuple[Encoder, Rows]:
    """Choose the columns for a model with this many outputs, and encode the inputs."""
    most = min(MOST_TERMS, MOST_WEIGHTS // outputs)
    return TextEncoder.fit(inputs, binary, most) if isinstance(inputs[0], str) else FeatureEncoder.fit(inputs, most)


def number_classes(labels: Sequence[str]) -> tuple[tuple[str, ...], Ints]:
    classes = tuple(sorted(set(labels)))
    columns = {name: column for column, name in enumerate(classes)}
    return classes, np.array([columns[label] for label in labels], np.int64)


def deal_folds(labels: Ints, folds: int) -> Ints:
    """Deal each class's rows into folds in turn."""
    dealt = np.empty(len(labels), np.int64)
    dealt[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % folds
    return dealt


def with_squares(rows: Rows) -> Rows:
    return sparse.hstack([rows, with_values(rows, rows.data**2)])


def with_votes(rows: Rows, votes: Sequence[Ints], classes: Sequence[int]) -> Rows:
    """Add each model's predictions as binary features: one for two classes, else one per class."""
    table, firsts = np.stack(votes, axis=1), np.cumsum([0, *classes])
    values = (table > 0) | (np.array(classes) > 2)
    return sparse.hstack([rows, from_table(table + firsts[:-1], values.astype(float), int(firsts[-1]))])


def pack(weights: Floats | Singles) -> bytes:
    return weights.astype("<f4").tobytes()


def _unpack(data: bytes) -> Singles:
    return np.frombuffer(data, "<f4")
