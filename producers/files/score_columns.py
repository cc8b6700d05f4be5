"""Finding a classifier's outputs among a table's columns, and never training on them."""

import itertools
import math
import re
from collections.abc import Sequence

import numpy as np

from priorflow.producers.files import cells, names
from priorflow.producers.files.column import FEWEST_ROWS, Column, Unclear, is_share, option

_OUTPUT_WORDS = names.PROBABILITY | names.PREDICTION
_ANY_WORD = "|".join(sorted(_OUTPUT_WORDS | {"y", "class", "label", "of"}))
_AROUND_CLASS = re.compile(rf"^\.?(?:(?:{_ANY_WORD})(?:[\s._:(\[=]+|-|(?=\d)))+|[\s._-](?:{_ANY_WORD})$|[)\]]$", re.I)
NO_SCORES = "--scores-field '' (to train on the columns as features)"


def class_of(column: Column, classes: Sequence[str] = ()) -> str:
    """The one of `classes` that the column is named after, or else its name without `p_` and the like."""
    spellings = {known.lower(): known for known in classes} | {known: known for known in classes}
    for text in (column.name, _AROUND_CLASS.sub("", column.name)):
        name = cells.label(text) or text
        if found := spellings.get(name) or spellings.get(name.lower()):
            return found
    rest = column.words - _OUTPUT_WORDS - {"is"}
    return next((known for known in classes if known.isalpha() and rest == {known.lower()}), name)


def find(free: Sequence[Column], classes: Sequence[str]) -> list[Column]:
    """Columns that add up to 1, or one that is named as a probability."""
    shares = [column for column in free if column.holds_shares]
    plain = [column for column in shares if column.kind == "number"]
    of_classes = [column for column in plain if class_of(column, classes) in classes]
    families: dict[frozenset[str], list[Column]] = {}
    for column in plain:
        families.setdefault(frozenset(column.words & _OUTPUT_WORDS), []).append(column)
    groups = [of_classes, *(group for words, group in families.items() if words)]
    # Features can add up to 1 as well, so other names count only where they might be those of classes.
    if of_classes or not classes or not any(column.name for column in plain):
        fractions = [column for column in plain if column.holds_fractions]
        groups += [plain, fractions] if fractions[1:] else []
    groups = list(filter(add_up, groups))
    if groups := groups[:1] + [group for group in groups if set(group).isdisjoint(groups[0])]:
        if groups[1:]:
            raise Unclear("there are several sets of scores", [option("scores", *group) for group in groups])
        return groups[0]
    single = [c for c in shares if (c.is_output or c in of_classes) and (c.holds_fractions or c.kind == "packed")]
    single = [column for column in single if column.part == "scores"] or single
    if len(single) != 1:
        return []
    # Among other numbers, `rain_probability` may well be a feature.
    telling = single[0].words <= _OUTPUT_WORDS | names.LABEL | {"model", "positive", "pos"} or single[0] in of_classes
    return single if telling or not any(c.holds_fractions for c in free if c not in single) else []


def refuse_outputs(columns: Sequence[Column], label: Sequence[Column], wanted: bool) -> None:
    """No scores were found. Stop if the model wants them, or before a classifier is trained on another's outputs."""
    shares = [c for c in columns if c.holds_shares and (c.holds_fractions or (c.kind == "packed" and c.is_output))]
    numbers = [column for column in columns if column.kind == "number"]
    outputs = [c for c in columns if c.is_output or (label and c in shares and _forecasts(c, label[0]))]
    if add_up(shares) or (len(numbers) == 1 and shares == numbers):
        outputs += shares
    if all(column.part == "scores" for column in columns):
        outputs += columns
    if outputs or wanted:
        usable = sorted(shares, key=lambda column: column not in outputs)
        choices = [option("scores", *usable)] if add_up(usable) else [option("scores", column) for column in usable]
        cause = f"{outputs[0]} looks like a classifier's output" if outputs else "the model only calibrates scores"
        lack = "the scores must be named" if choices else "no column has probabilities from 0 to 1 for --scores-field"
        raise Unclear(f"{cause}, and {lack}", [*choices[:4], NO_SCORES])


def _forecasts(column: Column, label: Column) -> bool:
    """Whether, taken as it stands for one class's probability, it has a Brier score well under a constant's."""
    rows = [(share, name) for share, name in zip(column.first, label.labels, strict=False) if name and is_share(share)]
    if len(rows) < FEWEST_ROWS or len(label.classes) != 2:
        return False
    shares, hits = np.array([(share, name == label.classes[0]) for share, name in rows]).T
    return bool(min(np.mean((shares - hits) ** 2), np.mean((1 - shares - hits) ** 2)) < 0.8 * hits.var())


def add_up(columns: Sequence[Column]) -> bool:
    rows = [row for row in zip(*(column.first[:50] for column in columns), strict=True) if all(map(is_share, row))]
    whole = sum(math.isclose(sum(row), 1, abs_tol=0.03) for row in rows)
    return len(columns) > 1 and any(column.holds_fractions for column in columns) and whole > 0.8 * len(rows)


def decide(scores: Sequence[Column], column: Column) -> list[str]:
    """If the scores alone decide the column, as they do a prediction, return its classes, from low scores to high."""
    rows = zip(column.labels, *(score.first for score in scores), strict=False)
    ranks: dict[str, list[float]] = {}
    for label, *row in rows if scores else ():
        if label and all(map(is_share, row)):
            ranks.setdefault(label, []).append(row.index(max(row)) if row[1:] else row[0])
    order = sorted(ranks, key=lambda label: (min(ranks[label]), max(ranks[label])))
    apart = all(max(ranks[low]) + len(scores[1:2]) <= min(ranks[high]) for low, high in itertools.pairwise(order))
    return order if apart and order[1:] and sum(map(len, ranks.values())) >= FEWEST_ROWS else []
