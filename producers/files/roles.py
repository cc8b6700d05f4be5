"""Which column of a table is what: as the options say, or else as its name and its first rows suggest."""

import itertools
import math
import re
import reprlib
from collections.abc import Sequence
from typing import Any

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.spelling import class_names
from priorflow.producers.files import cells
from priorflow.producers.files.column import Column, is_share, key_of
from priorflow.producers.files.reading import USUAL_NAMES, Reading

_PARTS = ("id", "stream", "time", "label", "scores", "features", "text")
_SCORE_PREFIX = re.compile(r"(?:p|prob|proba|probability|probabilities|scores?|pred)[\s._:(\[-]+(.+?)[)\]]?", re.I)
_NUMBERED_SCORE = re.compile(r"(?:p|prob|proba|score|pred)(\d+)", re.IGNORECASE)
_ID_ENDING = re.compile(r".*(?:[\s._-][iI][dD]|[a-z]I[dD])")
_SHORTEST_COUNT = 30  # rows


class Roles(dict[str, list[Column]]):
    """The columns of each part of a message. A time has one, or a date and a clock."""

    def __init__(self, columns: Sequence[Column], reading: Reading) -> None:
        self._columns, self._reading = columns, reading
        self.headed = any(column.name for column in columns)
        self.label_guessed = False
        self._given = {part: getattr(reading.fields, f"{part}_field") for part in _PARTS}
        super().__init__({part: self._find(part, given) if given else [] for part, given in self._given.items()})
        if shared := [column for column in self.inputs if column in self["label"]]:
            raise PriorflowError(f"{shared[0]} is the label, so it cannot also be an input")
        self._choose()

    @property
    def inputs(self) -> list[Column]:
        return self["scores"] + self["features"] + self["text"]

    def free(self, *kinds: str) -> list[Column]:
        taken = {*columns for columns in self.values()}
        free = [column for column in self._columns if column not in taken and (column.name or column.classes)]
        return [column for column in free if not kinds or column.kind in kinds]

    def score_classes(self) -> tuple[str, ...]:
        """Name the scores; nothing leaves that to the model."""
        scores, given = self["scores"], self._reading.fields.classes
        if len(scores) > 1 and given and len(given) != len(scores):
            raise PriorflowError(f"--classes has {len(given)} names for {len(scores)} columns of scores")
        if given or not (self.headed and scores):
            return given
        names = list(map(self._class_of, scores))
        if len(scores) > 1:
            return class_names(names)
        others = [name for name in self._classes if name != names[0]]
        return (others[0], names[0]) if len(others) == 1 and len(self._classes) == 2 else ()

    def _find(self, part: str, given: str) -> list[Column]:
        """Take a name as it is, then in any letter case, then as a column's number from 1."""
        known = {str(column.number + 1): column for column in self._columns}
        known |= {column.name.lower(): column for column in reversed(self._columns) if column.name}
        known |= {column.name: column for column in reversed(self._columns) if column.name}
        several = part in ("scores", "features", "text", "time") and given not in known
        names = [name.strip() for name in (given.split(",") if several else [given])]
        if unknown := [name for name in names if name not in known and name.lower() not in known]:
            there = ", ".join(map(str, self._columns[:40]))
            raise PriorflowError(f"--{part}-field names {unknown[0]!r}, which is no column; there are {there}")
        return [known.get(name) or known[name.lower()] for name in names]

    def _named(self, part: str) -> list[Column]:
        free = self.free()
        return [column for name in USUAL_NAMES[part] for column in free if column.key == name]

    def _offer(self, part: str, columns: list[Column]) -> None:
        if self._given[part] is None and not self[part]:
            self[part] = columns

    def _choose(self) -> None:
        reading, keys = self._reading, {column.key for column in self._columns}
        if reading.model_features and self.headed and not self["text"] and "features" not in keys:
            self._offer("features", self._trained_on())
        self._offer("label", [column for column in self._named("label") if column.key != "y" or "x" not in keys][:1])
        self._offer("stream", self._named("stream")[:1])
        self._offer("id", self._named("id")[:1] or self._row_names())
        self._offer("time", self._time())
        if not (self.inputs or reading.model_check):
            self._offer("scores", self._scores())
        if not self["label"] and self._given["label"] is None:
            self._guess_label()
        self._offer("id", self._running_number())
        if not self.inputs:
            self._offer("features", [column for column in self._named("features") if column.kind == "packed"][:1])
        if not self.inputs:
            self._offer("text", self._text())
        if not self.inputs:
            self._offer("features", [c for c in self.free("number", "word", "prose", "empty") if not self._is_label(c)])

    def _trained_on(self) -> list[Column]:
        """Find the model's features, whatever their letter case, and give the columns the model's spelling."""
        known = {column.key or f"column_{column.number + 1}": column for column in self._columns}
        known |= {column.name: column for column in self._columns}
        found = {name: known.get(name) or known.get(key_of(name)) for name in self._reading.model_features}
        missing = [name for name, column in found.items() if not column]
        if missing and self._given["features"] is None:
            raise PriorflowError(
                f"the model was trained on {reprlib.repr(missing)}, and no column has such a name; "
                "add them, or list the columns to use with --features-field"
            )
        for name, column in found.items():
            if column:
                column.name = name
        wanted = set(found.values()) - set(self["label"])
        return [column for column in self._columns if column in wanted]

    def _row_names(self) -> list[Column]:
        first = self._columns[0]
        named = self.headed and first in self.free() and (not first.name or _ID_ENDING.fullmatch(first.name))
        return [first] if named and len(set(map(str, first.first))) == len(first.first) else []

    def _running_number(self) -> list[Column]:
        """A first column that counts up. As a feature it would outgrow all that a classifier was trained on."""
        first, numbers = self._columns[0], self._columns[0].values
        wanted_by_model = self._reading.model_check and not self._reading.model_features
        if not self.headed or first not in self.free() or wanted_by_model or self.free() + self.inputs == [first]:
            return []
        if len(numbers) < _SHORTEST_COUNT or not all(isinstance(n, int | float) and n % 1 == 0 for n in numbers):
            return []
        rising = all(earlier < later for earlier, later in itertools.pairwise(numbers))
        return [first] if rising and numbers[-1] - numbers[0] < 2 * len(numbers) else []

    def _time(self) -> list[Column]:
        # One that merely has such a name and holds words, such as Lunch and Dinner, is a feature.
        named = [column for column in self._named("time") if re.search(r"\d", str(column.values[:1]))]
        clocks = [column for column in named if column.kind == "clock"]
        dates = [column for column in named if column.kind == "date"] or self.free("date")
        if dates:
            return dates[:1] if ":" in str(dates[0].values[0]) else dates[:1] + clocks[:1]
        return [column for column in named if column not in clocks][:1]

    @property
    def _classes(self) -> Sequence[str]:
        return self._reading.model_classes or (self["label"][0].classes if self["label"] else ())

    def _class_of(self, column: Column) -> str:
        name = cells.label(column.name) or column.name
        numbered = _NUMBERED_SCORE.fullmatch(name)
        if numbered and numbered[1] in self._classes and name not in self._classes:
            return numbered[1]
        spellings = {known.lower(): known for known in self._classes}
        if (prefixed := _SCORE_PREFIX.fullmatch(name)) and name.lower() not in spellings:
            name = cells.label(prefixed[1]) or prefixed[1]
        return name if name in self._classes else spellings.get(name.lower(), name)

    def _scores(self) -> list[Column]:
        """Columns that add up to 1, or one with a probability's name."""
        shares = [column for column in self.free() if column.holds_shares]
        prefixed = [column for column in shares if _SCORE_PREFIX.fullmatch(column.name)]
        of_classes = [column for column in shares if self._class_of(column) in self._classes]
        fractions = [column for column in shares if column.holds_fractions]
        # Features can add up to 1 as well, so plain names count only where nothing else is known of the classes.
        unnamed = not (self.headed and self._classes) or self._reading.fields.classes or {*of_classes} & {*fractions}
        for columns in (prefixed, of_classes, *([shares, fractions] if unnamed else [])):
            if len(set(columns) & set(fractions)) > (columns is not of_classes) and _add_up(columns):
                return columns
        single = [column for column in self._named("scores") if column in fractions or column.kind == "packed"]
        return (single or [column for column in prefixed if column in of_classes and len(self._classes) == 2])[:1]

    def _guess_label(self) -> None:
        reading, free, candidates = self._reading, self.free(), self.free("number", "word", "empty")
        if not candidates:
            return
        last = candidates[-1]
        like_labels = len(set(map(str, last.first))) <= max(len(last.first) * 0.7, 10)
        if reading.needs_labels and not like_labels:
            raise PriorflowError(
                f"no column is named label, and the last, {last}, has too many values to be it; "
                "name the label with --label-field"
            )
        wanted = reading.needs_labels or reading.labels in ("after", "teach")
        learnable = reading.learns and like_labels and len(free) > 1 and not self["scores"]
        spare = not self._takes_columns(free) and self._takes_columns(free[:-1])
        known = self["features"] and last.classes and set(last.classes) <= set(reading.model_classes)
        if wanted or learnable or spare or known:
            self["label"], self.label_guessed = [last], True

    def _takes_columns(self, columns: Sequence[Column]) -> bool:
        row = {column.name or column.number: next(iter(column.values), None) for column in columns}
        return bool(row) and self._model_takes(row if self.headed else list(row.values()))

    def _model_takes(self, example: Any) -> bool:
        if not self._reading.model_check:
            return False
        try:
            self._reading.model_check(example)
        except PriorflowError:
            return False
        return True

    def _text(self) -> list[Column]:
        model, free, prose, named = self._reading.model_check, self.free(), self.free("prose"), self._named("text")
        if model and not self._model_takes("some text"):
            return []
        if named and (named[0].key == "text" or named == free):
            return named[:1]
        if model and not self._model_takes({"some": 1.0}):
            return prose or named[:1] or free[:1]
        return prose if not self.free("number") or set(named) & set(prose) else []

    def _is_label(self, column: Column) -> bool:
        """Whether it is the label under another name."""
        if column.key == "label" or not self["label"]:
            return column.key == "label"
        label = self["label"][0]
        if not (re.search("label|target|class", column.key) or (len(label.key) > 2 and label.key in column.key)):
            return column.sample == label.sample and len(label.sample) > 20
        pairs = set(zip(map(str, column.sample), map(str, label.sample), strict=True))
        return 1 < len(pairs) == len({own for own, _ in pairs}) == len({other for _, other in pairs})


def _add_up(columns: Sequence[Column]) -> bool:
    rows = [row for row in zip(*(column.first[:50] for column in columns), strict=True) if all(map(is_share, row))]
    return sum(math.isclose(sum(row), 1, abs_tol=0.03) for row in rows) > 0.8 * len(rows)
