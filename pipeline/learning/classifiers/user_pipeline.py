"""Serve a user's own scikit-learn classifier or pipeline."""

import contextlib
import importlib
import reprlib
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.learning.classifiers.linear import class_scores
from priorflow.pipeline.learning.classifiers.skops_file import open_classifier
from priorflow.pipeline.messages.spelling import class_name, class_names
from priorflow.pipeline.messages.wire import Cell, Input

# The rounding of a matrix product depends on its shape, so the pipeline always sees this many rows.
_BLOCK = 128


class SavedPipeline(msgspec.Struct, frozen=True, tag="scikit-learn"):
    archive: bytes  # the skops file
    names: tuple[str, ...] = ()  # of the columns, for an estimator that was fitted on an array and knows none


class UserPipeline:
    """Gives the estimator what it was fitted on: a DataFrame with its columns, an array, or texts or dicts."""

    def __init__(self, saved: SavedPipeline, origin: str, trusted: Sequence[str], trust_trees: bool) -> None:
        self._saved = saved
        self._estimator = estimator = open_classifier(saved.archive, origin, trusted, trust_trees)
        self.classes = class_names([class_name(name) or "" for name in np.asarray(estimator.classes_).tolist()])
        self._width: int | None = getattr(estimator, "n_features_in_", None)
        framed = hasattr(estimator, "feature_names_in_")
        own_names = saved.names if len(saved.names) == self._width else ()
        self.feature_names: tuple[str, ...] = tuple(estimator.feature_names_in_ if framed else own_names)
        self._spellings = dict(_numeric_categories(estimator, list(self.feature_names))) if framed else {}
        # Threads would add up a forest's trees in any order.
        estimator.set_params(**{name: None for name in estimator.get_params() if name.split("__")[-1] == "n_jobs"})
        try:
            self._pandas: Any = importlib.import_module("pandas") if framed else None
        except ImportError:
            raise PriorflowError(f"{origin} was fitted on a DataFrame; run: pip install pandas") from None

    def check(self, input: Input) -> None:
        if self._width is None:
            return
        if self.feature_names and isinstance(input, dict):
            if not any(name in input for name in self.feature_names):
                wanted = reprlib.repr(self.feature_names)
                raise PriorflowError(f"the message has none of the pipeline's features, {wanted}")
        elif (1 if isinstance(input, str) else len(input)) != self._width:
            given = "text" if isinstance(input, str) else f"{len(input)} features"
            raise PriorflowError(f"the message has {given}, but the pipeline takes {self._width} features")

    def scores(self, inputs: Sequence[Input]) -> Floats:
        """Raises PriorflowError if the pipeline fails on any of the inputs."""
        scores = np.empty((len(inputs), len(self.classes)))
        for start in range(0, len(inputs), _BLOCK):
            block = list(inputs[start : start + _BLOCK])
            filler = "" if self._width is None and isinstance(block[0], str) else block[0]
            try:
                with warnings.catch_warnings(action="ignore"):
                    padded = self._score_block(block + [filler] * (_BLOCK - len(block)))
                scores[start : start + _BLOCK] = padded[: len(block)]
            except Exception as error:  # the user's pipeline may raise anything
                cause = str(error).partition("\n")[0][:300]
                raise PriorflowError(f"the pipeline cannot score the message: {cause}") from None
        if not np.isfinite(scores).all():
            raise PriorflowError("the pipeline gave the message a score that is not a number")
        return scores

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(self._saved)

    def _score_block(self, block: list[Input]) -> Floats:
        if self._width is None:
            return self._predict(block)
        table = np.array([[np.nan if cell is None else cell for cell in self._cells(input)] for input in block], object)
        if not self._pandas:
            return self._predict(table if any(isinstance(cell, str) for cell in table.flat) else table.astype(float))
        frame = self._pandas.DataFrame(table, columns=list(self.feature_names), dtype=object)
        for column, spellings in self._spellings.items():
            frame[column] = self._pandas.Series([spellings.get(cell, cell) for cell in frame[column]], dtype=object)
        try:
            return self._predict(frame.infer_objects())
        except TypeError, ValueError:  # a column of text that is empty in this block was taken for numbers
            return self._predict(frame)

    def _cells(self, input: Input) -> list[Cell]:
        if isinstance(input, dict):
            return [input.get(name) for name in self.feature_names] if self.feature_names else list(input.values())
        return [input] if isinstance(input, str) else input

    def _predict(self, table: Any) -> Floats:
        if hasattr(self._estimator, "predict_proba"):
            return np.asarray(self._estimator.predict_proba(table), float)
        margins = np.asarray(self._estimator.decision_function(table), float)
        return class_scores(margins.reshape(len(margins), -1), len(self.classes))


def _numeric_categories(step: Any, columns: list[str]) -> Iterator[tuple[str, dict[Cell, str]]]:
    """Find encoders' categories such as the postcode '01234', which a CSV gives as the number 1234."""
    for _, inner in getattr(step, "steps", ()):
        yield from _numeric_categories(inner, columns)
    for _, inner, own in getattr(step, "transformers_", ()):
        if isinstance(own, list) and set(own) <= set(columns):
            yield from _numeric_categories(inner, own)
    if len(getattr(step, "categories_", ())) == len(columns):
        for column, categories in zip(columns, getattr(step, "categories_", ()), strict=True):
            spellings: dict[Cell, str] = {}
            for category in (category for category in categories if isinstance(category, str)):
                with contextlib.suppress(ValueError):
                    spellings[float(category)] = category
            if spellings:
                yield column, spellings
