"""What a command wants of a file."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.fields import Fields
from priorflow.producers.choices import Spelling

MAX_COLUMNS = 20_000
BATCH_CELLS = 50_000
USUAL_LABELS = ("label", "true_label", "labels", "target", "y_true", "truth", "ground_truth", "actual", "class")


def check_width(columns: int, name: str) -> None:
    if columns > MAX_COLUMNS:
        raise PriorflowError(f"{name} has over {MAX_COLUMNS:,} columns, which is the limit; keep those that matter")


def stop_at(line: int, cause: str) -> None:
    raise PriorflowError(f"line {line}: {cause}")


@dataclass(frozen=True)
class Reading:
    fields: Fields = dataclasses.field(default_factory=Fields)
    spelling: Spelling = dataclasses.field(default_factory=Spelling)
    # One of choices.LABEL_USES. Unset, messages keep their meaning (`teach`) and a table's rows are all predicted.
    labels: str | None = None
    needs_labels: bool = False  # then a table's last column is the label, failing a better one
    learns: bool = False  # there is no model, so a table's labels are all there is to learn from
    model_classes: tuple[str, ...] = ()
    model_features: Sequence[str] = ()  # the names that its classifier was trained on
    model_check: Callable[[Any], None] | None = None  # raises on input that the model's classifier cannot take
    say: Callable[[str], None] = lambda notice: None  # is told each choice made for the user
    refuse: Callable[[int, str], None] = stop_at
    model_names_scores: bool = False  # the order of its classes is that of unnamed scores


class Rows(NamedTuple):
    lines: Sequence[int]
    cells: Sequence[Sequence[Any]]  # row by row, each as wide as the table


@dataclass(frozen=True)
class Table:
    file: str
    names: Sequence[str] | None  # None without a header
    batches: Iterable[Rows]  # none is empty
    as_text: bool = False  # every cell is a string, whatever it holds
