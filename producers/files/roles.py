"""Which column of a table is what: as the options say, or else where there is only one sensible reading."""

import itertools
import re
import reprlib
from collections.abc import Sequence
from typing import Any

from priorflow.pipeline.errors import PriorflowError
from priorflow.producers.files import names, score_columns
from priorflow.producers.files.column import FEWEST_ROWS, Column, Unclear, option
from priorflow.producers.files.reading import Reading

_PARTS = ("id", "stream", "time", "label", "scores", "features", "text")
_ID_ENDING = re.compile(r".*(?:[\s._-][iI][dD]|[a-z]I[dD])")


class Roles(dict[str, list[Column]]):
    """The columns of each part of a message. A time has one, or a date and a clock."""

    def __init__(self, columns: Sequence[Column], reading: Reading) -> None:
        self._columns, self._reading = columns, reading
        self.headed = any(column.name for column in columns)
        self._given = {part: getattr(reading.fields, f"{part}_field") for part in _PARTS}
        if reading.only_labels:
            self._given |= dict.fromkeys(("stream", "scores", "features", "text"), "")
        super().__init__({part: self._find(part, given) if given else [] for part, given in self._given.items()})
        if shared := [column for column in self.inputs if column in self["label"]]:
            raise PriorflowError(f"{shared[0]} is the label, so it cannot also be an input")
        self._choose()
        self._check()

    @property
    def inputs(self) -> list[Column]:
        return self["scores"] + self["features"] + self["text"]

    @property
    def classes(self) -> Sequence[str]:
        labelled = self["label"][0].classes if self["label"] else ()
        return self._reading.fields.classes or self._reading.model_classes or labelled

    def free(self, *kinds: str) -> list[Column]:
        taken = {*columns for columns in self.values()}
        free = [column for column in self._columns if column not in taken and (column.name or column.classes)]
        return [column for column in free if not kinds or (column.kind in kinds and column not in self._indexes)]

    def _find(self, part: str, given: str) -> list[Column]:
        """Take a name as it is, then in any letter case, then as a column's number from 1."""
        known = {str(column.number + 1): column for column in self._columns}
        known |= {column.name.lower(): column for column in reversed(self._columns) if column.name}
        known |= {column.name: column for column in reversed(self._columns) if column.name}
        several = part in ("scores", "features", "text", "time") and given not in known
        wanted = [name.strip() for name in (given.split(",") if several else [given])]
        if unknown := [name for name in wanted if name not in known and name.lower() not in known]:
            raise PriorflowError(f"--{part}-field names {unknown[0]!r}, which is no column")
        return [known.get(name) or known[name.lower()] for name in wanted]

    def _named(self, part: str) -> list[Column]:
        free = self.free()
        return [column for name in names.USUAL[part] for column in free if column.key == name]

    def _is_open(self, part: str) -> bool:
        return self._given[part] is None and not self[part]

    def _offer(self, part: str, columns: list[Column]) -> None:
        if self._is_open(part):
            self[part] = columns

    def _choose(self) -> None:
        reading, first = self._reading, self._columns[0]
        self._indexes = {column for column in self._columns if column.key in names.ROW_NUMBERS and column.is_unique}
        self._indexes |= {first} if self.headed and not first.name and first.is_unique else set()
        if reading.model_features and self.headed and not self["text"] and not self._named("features"):
            self._offer("features", self._trained_on())
        self._offer("label", self._named_label())
        self._offer("stream", self._named("stream")[:1])
        self._offer("id", self._named("id")[:1] or self._row_names())
        if self._is_open("time"):
            self["time"] = self._time()
        if self._is_open("scores") and not (self.inputs or reading.model_check):
            self["scores"] = score_columns.find(self.free("number", "packed", "word"), self.classes)
        if self._given["label"] is None:
            self._settle_label()
        if not reading.only_labels:
            self._offer("id", [column for column in self.free() if column in self._indexes][:1] or self._counter())
        if not self.inputs:
            self._offer("features", [column for column in self._named("features") if column.kind == "packed"][:1])
        if not self.inputs:
            self._offer("text", self._text())
        if not self.inputs:
            self._offer("features", [c for c in self.free("number", "word", "prose", "empty") if not self._is_label(c)])

    def _check(self) -> None:
        reading, given = self._reading, self._given
        if self["label"] and self["label"][0].kind == "packed":
            raise PriorflowError(f"the label, {self['label'][0]}, holds lists; give each row one class")
        if not (self["scores"] or reading.model_check or given["features"] or given["text"] or given["scores"] == ""):
            rest = self.inputs + self.free("number", "packed", "word")
            score_columns.refuse_outputs(rest, self["label"], wanted=bool(reading.model_classes and self.inputs))
        if reading.only_labels and not self["id"]:
            raise Unclear("labels need their events' ids", [option("id", column) for column in self.free()])
        if not self.inputs and (reading.needs_labels or not (self["id"] and self["label"])):
            raise PriorflowError("no column is left as input; give --scores-field, --features-field or --text-field")

    def _trained_on(self) -> list[Column]:
        """Find the model's features, whatever their letter case, and give the columns the model's spelling."""
        known = {column.key or f"column_{column.number + 1}": column for column in self._columns}
        known |= {column.name: column for column in self._columns}
        found = {name: known.get(name) or known.get(names.key_of(name)) for name in self._reading.model_features}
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
        first = [column for column in self._columns if column not in self._indexes][:1]
        named = [column for column in first if column in self.free() and _ID_ENDING.fullmatch(column.name)]
        return [column for column in named if column.is_unique or self._reading.only_labels]

    def _counter(self) -> list[Column]:
        """A first column that counts up. As a feature it would outgrow all that a classifier was trained on."""
        first, numbers = self._columns[0], self._columns[0].values
        wanted_by_model = self._reading.model_check and not self._reading.model_features
        if not self.headed or first not in self.free() or wanted_by_model or self.free() + self.inputs == [first]:
            return []
        if len(numbers) < FEWEST_ROWS or not all(isinstance(n, int | float) and n % 1 == 0 for n in numbers):
            return []
        rising = all(earlier < later for earlier, later in itertools.pairwise(numbers))
        return [first] if rising and numbers[-1] - numbers[0] < 2 * len(numbers) else []

    def _time(self) -> list[Column]:
        # One that merely has such a name and holds words, such as Lunch and Dinner, is a feature.
        named = [column for column in self._named("time") if re.search(r"\d", str(column.values[:1]))]
        clocks = [column for column in named if column.kind == "clock"]
        dates = [column for column in named if column.kind == "date"][:1]
        found = dates or [column for column in named if column not in clocks][:1]
        dates = dates or [column for column in self.free() if column.kind == "date"]
        if len(found + dates) > 1 and found != dates:
            raise Unclear("several columns could be the time", [option("time", column) for column in found + dates])
        return dates + clocks[:1] if dates and ":" not in str(dates[0].values[0]) else dates or found

    def _named_label(self) -> list[Column]:
        """`true_label` comes before `label`, and `y` after both. Beside `x` it is a coordinate."""
        named = [column for column in self.free() if column.part == "label" and column.key != "y"]
        named = [column for column in named if column.words & names.TRUTH] or named
        named.sort(key=lambda column: "name" in column.words)
        if not named and all(column.key != "x" for column in self._columns):
            return [column for column in self.free() if column.key == "y"][:1]
        return named[:1] + [column for column in named[1:] if not column.mirrors(named[0])]

    def _settle_label(self) -> None:
        """Without a label's name, a column is the label only if no other can be."""
        reading, named = self._reading, self["label"]
        possible = [c for c in self.free("number", "word") if c.could_be_label and not c.is_output]
        possible = [column for column in possible if not score_columns.decide(self["scores"], column)]
        if predicted := {
            *map(str.lower, column.classes) for column in self.free("number", "word") if column.is_prediction
        }:
            possible = [column for column in possible if predicted.intersection(map(str.lower, column.classes))]
        known = set(self.classes or map(score_columns.class_of, self["scores"]))
        possible = [column for column in possible if set(column.classes) <= known] or possible
        needed = reading.needs_labels or reading.only_labels or reading.labels in ("after", "teach")
        if not (needed or (reading.learns and (named or not self["scores"])) or self._is_spare(possible[:1])):
            self["label"] = [] if named[1:] else named
            return
        if len(named) == 1 and not named[0].words & names.TRUTH and score_columns.decide(self["scores"], named[0]):
            named = named + [column for column in possible if len(column.classes) == len(named[0].classes)]
        found = named or sorted(possible, key=lambda column: (len(column.classes) < 2, len(column.classes)))
        if found[1:]:
            raise Unclear("several columns could be the label", [option("label", column) for column in found])
        if needed and not found:
            raise PriorflowError("no column looks like the true label; name it with --label-field")
        self["label"] = found

    def _is_spare(self, columns: list[Column]) -> bool:
        """Whether a model that takes its features by position needs these left out."""

        def taken_without(spare: list[Column]) -> bool:
            row = {c.name or c.number: next(iter(c.values), None) for c in self.free() if c not in spare}
            return bool(row) and self._model_takes(row if self.headed else list(row.values()))

        return not self.inputs and taken_without(columns) and not taken_without([])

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
        if column.key == "label" or (column.words & names.TRUTH and column.part == "label"):
            return True
        for label in self["label"]:
            if re.search("label|target|class", column.key) or (len(label.key) > 2 and label.key in column.key):
                return column.mirrors(label)
            return column.sample == label.sample and len(label.sample) > 20
        return False
