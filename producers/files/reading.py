"""What a command wants of a file, and what each format's reader gives."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.fields import Fields
from priorflow.producers.choices import Spelling

MAX_COLUMNS = 20_000
SAMPLE_CELLS = 200_000


def check_width(columns: int, name: str) -> None:
    if columns > MAX_COLUMNS:
        raise PriorflowError(f"{name} has over {MAX_COLUMNS:,} columns, which is the limit; keep those that matter")


def stop_at(line: int, cause: str) -> None:
    raise PriorflowError(f"line {line}: {cause}")


def summary(parts: dict[str, list[str]], notes: dict[str, str | None]) -> str:
    """Say which columns or fields have each part."""
    shown = {
        part: ", ".join(names[:3]) + f" and {len(names) - 3:,} more" * (len(names) > 3) for part, names in parts.items()
    }
    return "; ".join(
        f"{part} {names}" + (f" ({notes[part]})" if notes.get(part) else "") for part, names in shown.items() if names
    )


def peek[Item](items: Iterator[Item], share: Callable[[Item], float]) -> tuple[list[Item], Iterator[Item]]:
    """Return the first items, until their shares come to 1, and then all the items again."""
    head, total = [], 0.0
    while total < 1 and (item := next(items, None)) is not None:
        head.append(item)
        total += share(item)
    return head, itertools.chain(head, items)


@dataclass(frozen=True)
class Reading:
    fields: Fields = dataclasses.field(default_factory=Fields)
    spelling: Spelling = dataclasses.field(default_factory=Spelling)
    # One of choices.LABEL_USES. Unset, messages keep their meaning (`teach`) and a table's rows are all predicted.
    labels: str | None = None
    needs_labels: bool = False
    only_labels: bool = False  # it has ids, labels and perhaps times, and any other column is left out
    learns: bool = False  # there is no model, so a table's labels are all there is to learn from
    model_classes: tuple[str, ...] = ()
    model_features: Sequence[str] = ()  # the names that its classifier was trained on
    model_check: Callable[[Any], None] | None = None  # raises on input that the model's classifier cannot take
    model_names_scores: bool = False  # the order of its classes is that of unnamed scores
    say: Callable[[str], None] = lambda notice: None  # is told each choice made for the user
    refuse: Callable[[int, str], None] = stop_at


class Rows(NamedTuple):
    lines: Sequence[int]
    cells: Sequence[Sequence[Any]]  # row by row, each as wide as the table


class Table(NamedTuple):
    file: str
    names: Sequence[str]  # all empty without a header
    batches: Iterable[Rows]
    as_text: bool = False  # every cell is a string, whatever it holds
