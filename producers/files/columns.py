"""Which column of a table is what: as the options say, or else as its name and its first rows suggest."""

import dataclasses
import functools
import itertools
import math
import re
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.limits import MAX_CLASSES
from priorflow.pipeline.messages.fields import Fields
from priorflow.pipeline.messages.spelling import class_names
from priorflow.producers.files import cells, times
from priorflow.producers.files.cells import Column
from priorflow.producers.files.reading import USUAL_LABELS, Reading

USUAL_NAMES = {
    "label": USUAL_LABELS,
    "id": ("id", "event_id", "row_id", "uuid", "index", "unnamed:_0", "__index_level_0__"),
    "stream": ("stream",),
    "time": ("timestamp", "datetime", "date_time", "event_time", "date", "time", "ts", "created_at"),
    "scores": ("scores", "probabilities", "probability", "proba", "prob", "y_score", "y_prob", "y_proba", "score"),
    "features": ("features",),
    "text": ("text",),
}
_PROSE_NAMES = ("body", "content", "message", "review", "comment", "tweet", "sentence", "document")
_SCORE_PREFIX = re.compile(r"(?:p|prob|proba|probability|probabilities|scores?|pred)[\s._:(\[-]+(.+?)[)\]]?", re.I)
_NUMBERED_SCORE = re.compile(r"(?:p|prob|proba|score|pred)(\d+)", re.IGNORECASE)
_ID_ENDING = re.compile(r".*(?:[\s._-][iI][dD]|[a-z]I[dD])")
_LABEL_WORD = re.compile(r"label|target|class", re.IGNORECASE)
_LOOKED_AT = 500  # rows
_SHORTEST_COUNT = 30  # rows


@dataclass
class Roles:
    """Each holds column numbers."""

    id: list[int] = dataclasses.field(default_factory=list)
    stream: list[int] = dataclasses.field(default_factory=list)
    time: list[int] = dataclasses.field(default_factory=list)  # one, or a date and a clock
    label: list[int] = dataclasses.field(default_factory=list)
    scores: list[int] = dataclasses.field(default_factory=list)
    features: list[int] = dataclasses.field(default_factory=list)
    text: list[int] = dataclasses.field(default_factory=list)


def known_names(fields: Fields) -> set[str]:
    given = {name.strip().lower() for path in fields.paths.values() for name in path.split(",")}
    return {name for name in given.union(_PROSE_NAMES, *USUAL_NAMES.values()) if not name.isdigit()}


class Columns:
    """Chooses `roles` from the names and a sample, and notes what the user should hear of."""

    def __init__(self, names: Sequence[str] | None, sample: Sequence[Column], as_text: bool, reading: Reading) -> None:
        self.headed = names is not None
        self.names = list(names or [""] * len(sample))
        self.roles = Roles()
        self.label_guessed = False
        self._keys = list(map(_key, self.names))
        self._sample, self._as_text, self._reading = sample, as_text, reading
        self.values = functools.cache(self._values)
        self._given = {part: getattr(reading.fields, f"{part}_field") for part in USUAL_NAMES}
        for part, given in self._given.items():
            setattr(self.roles, part, self._find(part, given) if given else [])
        if shared := set(self.roles.label) & {*self.roles.features, *self.roles.text, *self.roles.scores}:
            raise PriorflowError(f"{self.shown(min(shared))} is the label, so it cannot also be an input")
        self._choose()

    def shown(self, column: int) -> str:
        return reprlib.repr(self.names[column]) if self.names[column] else f"column {column + 1}"

    def free(self) -> list[int]:
        taken = {column for role in vars(self.roles).values() for column in role}
        return [
            column
            for column, name in enumerate(self.names)
            if column not in taken and (name or any(cell not in (None, "") for cell in self._sample[column]))
        ]

    def score_classes(self) -> tuple[str, ...]:
        """Name the scores; nothing leaves that to the model."""
        scores, given = self.roles.scores, self._reading.fields.classes
        if len(scores) > 1 and given and len(given) != len(scores):
            raise PriorflowError(f"--classes has {len(given)} names for {len(scores)} columns of scores")
        if given or not self.headed:
            return given
        names = [self._class_of(column) for column in scores]
        if len(scores) > 1:
            return class_names(names)
        others = [name for name in self._classes if name != names[0]]
        return (others[0], names[0]) if len(others) == 1 and len(self._classes) == 2 else ()

    def _values(self, column: int) -> list[Any]:
        """The column's first cells that are not empty. Only their kind counts, so either decimal mark will do."""
        first = self._sample[column][:_LOOKED_AT]
        if self._as_text:
            first = cells.values(first, cells.decimal_mark(first) or "point")
        return [value for value in first if value is not None and value == value]

    def _mostly(self, column: int, test: Callable[[Any], Any]) -> bool:
        first = self.values(column)[:20]
        return sum(bool(test(value)) for value in first) > len(first) / 2

    def _find(self, part: str, given: str) -> list[int]:
        """Take a name as it is, then in any letter case, then as a column's number from 1."""
        several = part in ("scores", "features", "text", "time") and given not in self.names
        found = []
        for name in map(str.strip, given.split(",") if several else [given]):
            folded = [column for column, other in enumerate(self.names) if name and other.lower() == name.lower()]
            if folded:
                found.append(self.names.index(name) if name in self.names else folded[0])
            elif name.isdecimal() and len(name) < 9 and 1 <= int(name) <= len(self.names):
                found.append(int(name) - 1)
            else:
                there = ", ".join(map(self.shown, range(min(len(self.names), 40))))
                there = f"there are {there}" if self.headed else f"with no header, give 1 to {len(self.names)}"
                raise PriorflowError(f"--{part}-field names {name!r}, which is no column; {there}")
        return found

    def _named(self, names: Sequence[str]) -> list[int]:
        free = self.free()
        return [column for name in names for column in free if self._keys[column] == name]

    def _offer(self, part: str, columns: Sequence[int]) -> None:
        if self._given[part] is None and not getattr(self.roles, part):
            setattr(self.roles, part, list(columns))

    def _choose(self) -> None:
        roles, reading = self.roles, self._reading
        if reading.model_features and self.headed and not roles.text and "features" not in self._keys:
            self._offer("features", self._trained_on())
        self._offer("label", self._named(USUAL_NAMES["label"])[:1])
        self._offer("label", self._named(["y"]) if "x" not in self._keys else [])
        self._offer("stream", self._named(USUAL_NAMES["stream"])[:1])
        self._offer("id", self._named(USUAL_NAMES["id"])[:1] or self._row_names())
        self._offer("time", self._time())
        if not (roles.scores or roles.features or roles.text or reading.model_check):
            self._offer("scores", self._scores())
        if not roles.label and self._given["label"] is None:
            self._guess_label()
        self._offer("id", self._running_number())
        if not (roles.scores or roles.features or roles.text):
            self._offer("features", [c for c in self._named(["features"]) if self._mostly(c, _is_packed)][:1])
        if not (roles.scores or roles.features):
            self._offer("text", self._text())
        if not (roles.scores or roles.text):
            self._offer("features", self._features())

    def _trained_on(self) -> list[int]:
        """Find the model's features, whatever their letter case, and give the columns the model's spelling."""
        columns = {_key(name): column for column, name in enumerate(self.names)}
        columns |= {f"column_{column + 1}": column for column, name in enumerate(self.names) if not name}
        exact = {name: column for column, name in enumerate(self.names)}
        found = {name: exact.get(name, columns.get(_key(name))) for name in self._reading.model_features}
        missing = [name for name, column in found.items() if column is None]
        if missing and self._given["features"] is None:
            raise PriorflowError(
                f"the model was trained on {reprlib.repr(missing)}, and no column has such a name; "
                "add them, or list the columns to use with --features-field"
            )
        for name, column in found.items():
            if column is not None:
                self.names[column] = name
        return sorted({column for column in found.values() if column is not None} - set(self.roles.label))

    def _row_names(self) -> list[int]:
        first = self._sample[0][:_LOOKED_AT]
        named = self.headed and (not self.names[0] or _ID_ENDING.fullmatch(self.names[0]))
        return [0] if named and 0 in self.free() and len(set(map(str, first))) == len(first) else []

    def _running_number(self) -> list[int]:
        """A first column that counts up. As a feature it would outgrow all that a classifier was trained on."""
        free, reading = self.free(), self._reading
        wanted_by_model = reading.model_check and not reading.model_features
        alone = free == [0] and not (self.roles.scores or self.roles.features or self.roles.text)
        if not self.headed or 0 not in free or wanted_by_model or alone:
            return []
        numbers = self.values(0)
        if len(numbers) < _SHORTEST_COUNT or not all(isinstance(n, int | float) and n % 1 == 0 for n in numbers):
            return []
        rising = all(earlier < later for earlier, later in itertools.pairwise(numbers))
        return [0] if rising and numbers[-1] - numbers[0] < 2 * len(numbers) else []

    def _time(self) -> list[int]:
        dated = [column for column in self.free() if self._mostly(column, times.is_date)]
        named = self._named(USUAL_NAMES["time"])
        clocks = [column for column in named if self._mostly(column, times.is_clock)]
        # One that merely has such a name and holds words, such as Lunch and Dinner, is a feature.
        counted = [c for c in named if c not in clocks and self._mostly(c, lambda value: re.search(r"\d", str(value)))]
        found = ([column for column in named if column in dated] or dated or counted)[:1]
        whole = found and self._mostly(found[0], lambda value: ":" in str(value) or not times.is_date(value))
        return found + clocks[:1] if found and not whole else found

    @functools.cached_property
    def _classes(self) -> list[str]:
        spellings = dict.fromkeys(str(cell) for c in self.roles.label for cell in self._sample[c] if cell is not None)
        labels = map(cells.label, itertools.islice(spellings, MAX_CLASSES))
        return list(self._reading.model_classes or filter(None, dict.fromkeys(labels)))

    def _class_of(self, column: int) -> str:
        name = cells.label(self.names[column]) or self.names[column]
        prefixed = _SCORE_PREFIX.fullmatch(name)
        numbered = _NUMBERED_SCORE.fullmatch(name)
        if numbered and numbered[1] in self._classes and name not in self._classes:
            return numbered[1]
        spellings = {known.lower(): known for known in self._classes}
        if prefixed and name.lower() not in spellings:
            name = cells.label(prefixed[1]) or prefixed[1]
        return name if name in self._classes else spellings.get(name.lower(), name)

    def _scores(self) -> list[int]:
        """Columns that add up to 1, or one with a probability's name."""
        shares = [column for column in self.free() if self._mostly(column, _is_share)]
        classes, named = self._classes, self._named(USUAL_NAMES["scores"])
        prefixed = [column for column in shares if _SCORE_PREFIX.fullmatch(self.names[column])]
        of_classes = [column for column in shares if self.headed and self._class_of(column) in classes]
        fractions = [column for column in shares if not all(value in (0, 1) for value in self.values(column))]
        # Features can add up to 1 as well, so plain names count only where nothing else is known of the classes.
        unnamed = not (self.headed and classes) or self._reading.fields.classes or set(of_classes) & set(fractions)
        for columns in (prefixed, of_classes, *([shares, fractions] if unnamed else [])):
            if len(set(columns) & set(fractions)) > (columns is not of_classes) and self._add_up(columns):
                return columns
        single = [column for column in named if column in fractions or self._mostly(column, _is_packed)]
        return (single or [column for column in prefixed if column in of_classes and len(classes) == 2])[:1]

    def _add_up(self, columns: Sequence[int]) -> bool:
        first = [self._sample[column][:50] for column in columns]
        if self._as_text:
            first = [cells.values(column, cells.decimal_mark(column) or "point") for column in first]
        rows = [row for row in zip(*first, strict=True) if all(map(_is_share, row))]
        return sum(math.isclose(sum(row), 1, abs_tol=0.03) for row in rows) > 0.8 * len(rows)

    def _guess_label(self) -> None:
        reading, free = self._reading, self.free()
        last = [c for c in free if not self._is_prose(c) and not self._mostly(c, times.is_date)][-1:]
        if not last:
            return
        labels = [cells.label(cell) for cell in self._sample[last[0]][:_LOOKED_AT]]
        like_labels = len(set(labels)) <= max(len(labels) * 0.7, 10)
        if reading.needs_labels and not like_labels:
            raise PriorflowError(
                f"no column is named label, and the last, {self.shown(last[0])}, has too many values to be it; "
                "name the label with --label-field"
            )
        wanted = reading.needs_labels or reading.labels in ("after", "teach")
        learnable = reading.learns and like_labels and len(free) > 1 and not self.roles.scores
        spare = not self._takes_columns(free) and self._takes_columns(free[:-1])
        known = self.roles.features and set(labels) <= {None, *reading.model_classes} and any(labels)
        if wanted or learnable or spare or known:
            self.roles.label, self.label_guessed = last, True

    def _takes_columns(self, columns: Sequence[int]) -> bool:
        row = [next(iter(self.values(column)), None) for column in columns]
        names = [self.names[column] for column in columns]
        return bool(row) and self._model_takes(dict(zip(names, row, strict=True)) if self.headed else row)

    def _model_takes(self, example: Any) -> bool:
        if not self._reading.model_check:
            return False
        try:
            self._reading.model_check(example)
        except PriorflowError:
            return False
        return True

    def _is_prose(self, column: int) -> bool:
        texts = [value for value in self.values(column) if isinstance(value, str)]
        wordy = self._mostly(column, lambda v: isinstance(v, str) and (len(v.split()) > 3 or len(v.encode()) > 40))
        return wordy and len(set(texts)) > len(texts) / 2 and not self._mostly(column, times.is_date)

    def _text(self) -> list[int]:
        if self._reading.model_check and not self._model_takes("some text"):
            return []
        free = self.free()
        prose = [column for column in free if self._is_prose(column)]
        no_numbers = not any(self._mostly(column, lambda value: isinstance(value, int | float)) for column in free)
        named = self._named(_PROSE_NAMES)
        if self._reading.model_check and not self._model_takes({"some": 1.0}):
            return self._named(["text"])[:1] or prose or named[:1] or free[:1]
        alone = named if free == named else []
        return self._named(["text"])[:1] or (prose if no_numbers or set(named) & set(prose) else []) or alone

    def _features(self) -> list[int]:
        """All the rest, but for times, nested values, and the label under another name."""
        unfit = [_is_packed, times.is_date, times.is_clock]
        return [
            column
            for column in self.free()
            if self._keys[column] != "label"
            and not any(self._mostly(column, test) for test in unfit)
            and not self._mirrors_label(column)
        ]

    def _mirrors_label(self, column: int) -> bool:
        if not self.roles.label:
            return False
        own, labels = self._sample[column], self._sample[self.roles.label[0]]
        label_name = self._keys[self.roles.label[0]]
        if not (_LABEL_WORD.search(self.names[column]) or (len(label_name) > 2 and label_name in self._keys[column])):
            return own == labels and len(own) > 20
        pairs = set(zip(map(str, own), map(str, labels), strict=True))
        return 1 < len(pairs) == len(set(map(str, own))) == len(set(map(str, labels)))


def _key(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _is_share(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= 1.001


def _is_packed(value: Any) -> bool:
    return isinstance(cells.unpacked(value), list | dict)
