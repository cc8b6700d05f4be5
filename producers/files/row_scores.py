"""From a table's cells to each row's scores."""

import contextlib
import math
import reprlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from priorflow.pipeline.messages.layouts import named_scores
from priorflow.pipeline.messages.refusals import BadMessage
from priorflow.producers.files import cells
from priorflow.producers.files.cells import Cells
from priorflow.producers.files.column import Column, is_share


class Scoring(NamedTuple):
    columns: Sequence[Column]
    classes: tuple[str, ...]  # none leaves it to the model
    prediction: Column | None = None  # the class that the one column's confidence is in

    def note(self) -> str | None:
        if self.prediction:
            return f"the confidence in {self.prediction}; the other classes share the rest evenly"
        if [column.kind for column in self.columns] == ["number"] and len(self.classes) in (0, 2):
            return f"the probability of {reprlib.repr(self.classes[1] if self.classes else '1')}"
        return None

    def read(self, numbers: list[Cells], table: Sequence[Cells]) -> tuple[Iterable[Any], dict[int, str]]:
        """Return the scores, and what is wrong with some rows. The engine could not name their cells."""
        faults = {
            row: f"the score {reprlib.repr(table[column.number][row])} in {column} is not a number"
            for column, values in zip(self.columns, numbers, strict=True)
            for row in _not_numbers(values)
        }
        if len(numbers) > 1:
            return cells.maps(self.classes, numbers), faults
        if not self.prediction:
            return map(self._named, numbers[0]), faults
        spellings = {name.lower(): name for name in self.classes} | {name: name for name in self.classes}
        labels = cells.labels(table[self.prediction.number])
        faults |= {row: f"{self.prediction} is empty" for row, name in enumerate(labels) if name is None}
        predicted = [name and spellings.get(name, spellings.get(name.lower(), name)) for name in labels]
        return map(self._spread, numbers[0], predicted), faults

    def _spread(self, confidence: Any, predicted: str | None) -> dict[Any, Any]:
        if not is_share(confidence):
            return dict.fromkeys(self.classes, math.nan) | {predicted: confidence}  # for the engine to refuse
        top = min(max(confidence, 1.000001 / len(self.classes)), 1)  # the prediction stays the likeliest
        return dict.fromkeys(self.classes, (1 - top) / (len(self.classes) - 1)) | {predicted: top}

    def _named(self, scores: Any) -> Any:
        """What does not fit is passed on, and refused later."""
        if type(scores) is not float:
            scores = cells.unpacked(scores)
        elif not 0 <= scores <= 1 and is_share(scores):
            scores = float(round(scores))
        try:
            return named_scores(scores, self.classes) if self.classes and not isinstance(scores, dict) else scores
        except BadMessage, TypeError:
            return scores


def _not_numbers(column: Cells) -> list[int]:
    """Return the rows that hold neither a finite number nor a list or map."""
    with contextlib.suppress(TypeError, OverflowError):
        if math.isfinite(sum(column)):
            return []
    return [row for row, cell in enumerate(cells.finite(column)) if isinstance(cells.unpacked(cell), str | None)]
