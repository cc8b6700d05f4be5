"""The classifier that every method here produces: encoded input times a matrix of weights."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.learning.encoders.features import FeatureEncoder
from priorflow.pipeline.learning.encoders.sparse_rows import Rows, Singles, even_rows, softmax
from priorflow.pipeline.learning.encoders.text import TextEncoder
from priorflow.pipeline.learning.learners.svm import margins
from priorflow.pipeline.messages.wire import Input

Encoder = TextEncoder | FeatureEncoder

MOST_TERMS = 50_000  # as in the paper
MOST_WEIGHTS = 2_000_000  # fewer terms are kept where many classes would pass this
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
            if self.squares:
                rows = with_squares(rows)
            if self.voter_classes:
                voters = _singles(self.voter_weights).reshape(rows.width + 1, sum(self.voter_classes))
                votes = cast_votes(rows, voters, self.voter_classes)
                rows = with_votes(rows, votes, self.voter_classes)
            scores[start : start + _ROWS_AT_ONCE] = class_scores(self._margins(rows), len(self.classes))
        return scores

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def _margins(self, rows: Rows) -> Floats:
        weights = _singles(self.weights).reshape(rows.width + 1, -1)
        return margins(rows, weights, _singles(self.emphasis).reshape(weights[1:].shape) if self.emphasis else None)


def class_scores(outputs: Floats, classes: int) -> Floats:
    return softmax(outputs if outputs.shape[1] == classes else np.hstack([np.zeros_like(outputs), outputs]))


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
    return rows.beside(rows._replace(values=rows.values**2))


def cast_votes(rows: Rows, weights: Singles, classes: Sequence[int]) -> Ints:
    """The (row, model) predictions of models whose weights stand side by side, with this many classes each."""
    outputs = np.split(margins(rows, weights), np.cumsum(classes)[:-1], axis=1)
    return np.stack([output.argmax(axis=1) for output in outputs], axis=1)


def with_votes(rows: Rows, votes: Ints, classes: Sequence[int]) -> Rows:
    """Add each model's prediction as binary features: one for two classes, else one per class."""
    firsts = np.cumsum([0, *classes])
    values = (votes > 0) | (np.array(classes) > 2)
    return rows.beside(even_rows(votes + firsts[:-1], values.astype(float), int(firsts[-1])))


def pack(weights: Floats | Singles) -> bytes:
    return weights.astype("<f4").tobytes()


def _singles(data: bytes) -> Singles:
    return np.frombuffer(data, "<f4")
