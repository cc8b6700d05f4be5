"""One stream's summaries: which periods are kept, which have changed, and how they are saved."""

import math
from collections.abc import Mapping
from itertools import pairwise

import msgspec
import numpy as np

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.summary import Interval, Summary
from priorflow.pipeline.priors.curve import SEGMENTS
from priorflow.pipeline.summaries import ledger as at
from priorflow.pipeline.summaries.counting import CHANCES, MISFIT, count_rows
from priorflow.pipeline.summaries.describing import Period, Standard, Subject, describe, estimates, fall, named_shares
from priorflow.pipeline.summaries.estimating import forecast
from priorflow.pipeline.summaries.ledger import grown
from priorflow.pipeline.summaries.packing import pack, unpack
from priorflow.pipeline.summaries.summary_input import Model, Rows

FORMAT = 1
PERIODS, LABELLED_PERIODS = 24, 24 * 7  # kept at least, before and after a stream's first label
SPARE_PERIODS = 3  # for the period in progress and for stray dates
PAST_PERIODS = 3  # that join a period in the sign to retrain
REMEMBERED, MEMORY_PART = 2048, 128  # events
ENOUGH_EVENTS = 100  # for a period in progress to be shown as the latest
STRAY_AHEAD, STRAY_BEHIND = 30 * 86_400, 3_650 * 86_400  # seconds from the present
NO_PERIOD = np.full((1, 1), np.nan)


class OtherPeriod(PriorflowError):
    """The saved summaries have periods of another length."""


class Summariser:
    """A period's key is its start over its length. Periods rest as bytes, and are held as tables while they change."""

    def __init__(
        self, period_seconds: float, wait_seconds: float = 0.0, stream: str = "", publishes: bool = True
    ) -> None:
        """If it `publishes`, each change is held until `revised` is called."""
        if not 0 < period_seconds < math.inf:
            raise PriorflowError(f"The summary period is {period_seconds} seconds. Give a time above 0, such as 1h.")
        self._name, self._seconds, self._publishes = stream, float(period_seconds), publishes
        self.learns = False  # whether the stream retrains itself
        self._waited = math.ceil(wait_seconds / period_seconds)
        self._classes: list[str] = []  # of every model so far, in the order of the tables' columns
        self._cursor = np.array([period_seconds, 0, at.UNTIMED, 0, *[np.nan] * at.VOTERS])
        self._stream = np.zeros((at.EVENT_ROWS, at.CELLS))
        self._memory = np.zeros((1, CHANCES))
        self._periods: dict[float, bytes] = {}
        self._standards: dict[str, bytes] = {}
        self._expired = -math.inf  # the newest key that was dropped for its age
        self._changed: set[float] = set()
        self._final: dict[float, Summary] = {}  # of periods dropped before their last change was collected
        self._held: dict[float, Period] = {}
        self._open = self._labelled = NO_PERIOD  # the tables that events and labels go to; they may be the same
        self._model: Model | None = None

    def add(self, rows: Rows, model: Model) -> None:
        row, end = 0, len(rows.labels)
        if model is not self._model and end:
            self._adopt(model)
        while row < end:
            tables = self._cursor, self._stream, self._memory, self._open, self._labelled
            row = count_rows(*rows, row, self._places, self._curve, *tables)
            if row == MISFIT:
                raise PriorflowError(f"The rows do not fit model {model.name}, of {len(model.classes)} classes.")
            if row < end and rows.labels[row] == -1:
                self._turn_to_event(float(self._cursor[at.WANTED]), model.name)
            elif row < end:
                self._turn_to_label(float(self._cursor[at.WANTED]), rows.served[row], model.name)

    def revised(self) -> list[Summary]:
        """Return the periods that have changed since the last call, oldest first."""
        found = self._final | {key: self._describe(key) for key in self._changed if self._has_events(key)}
        self._final, self._changed = {}, set()
        self._put_away()
        return [found[key] for key in sorted(found)]

    def recent(self, count: int = LABELLED_PERIODS) -> list[Summary]:
        """Return the last periods up to the present, oldest first."""
        present = self._present()
        keys = sorted(key for key in self._periods if 0 <= (present - key) * self._seconds < STRAY_BEHIND)
        return [self._describe(key) for key in keys[-count:] if self._has_events(key)]

    def latest(self) -> Summary | None:
        """Return the present period or, while that has only just begun, the one before."""
        found = self.recent(2)
        if len(found) == 2 and found[1].events < min(ENOUGH_EVENTS, found[0].events / 2):
            return found[0]
        return found[-1] if found else None

    def current_shares(self) -> dict[str, Interval]:
        """Return the class mix behind the last few hundred events. It is empty before the first."""
        if not self._cursor[at.COUNT]:
            return {}
        table = self._stream[: at.PERIOD_ROWS].copy()
        if len(table) > at.EVENT_ROWS:
            forecast(self._stream, table)
        return named_shares(table, estimates(table, len(self._classes), drawn=True), self._classes)

    def parts(self) -> dict[str, bytes]:
        self._put_away()
        unsent = sorted(self._changed), msgspec.msgpack.encode(sorted(self._final.items()))
        parts = {"head": pack([FORMAT, self._classes, self._cursor, self._stream, self._expired, *unsent])}
        parts |= {f"period/{key:.0f}": data for key, data in self._periods.items()}
        parts |= {f"model/{name}": data for name, data in self._standards.items()}
        for row in range(0, len(self._memory) - 1, MEMORY_PART):
            parts[f"served/{row:05}"] = pack(self._memory[row : row + MEMORY_PART])
        return parts

    def restore(self, parts: Mapping[str, bytes]) -> None:
        """Carry on from `parts`, in a new summariser."""
        kinds: dict[str, dict[str, bytes]] = {"period": {}, "model": {}, "served": {}}
        for name in sorted(parts.keys() - {"head"}):
            kind, _, key = name.partition("/")
            kinds.setdefault(kind, {})[key] = parts[name]
        try:
            version, *head = unpack(parts["head"])
            if version != FORMAT:
                raise ValueError(f"their format is {version}, and this release reads {FORMAT}")
            self._classes, self._cursor, self._stream, self._expired, changed, final = head
            self._final = dict(msgspec.msgpack.decode(final, type=list[tuple[float, Summary]]))
            if served := [unpack(data) for data in kinds["served"].values()]:
                self._memory = grown(np.concatenate(served), REMEMBERED + 1, 0)
        except (KeyError, TypeError, ValueError) as error:
            raise PriorflowError(f"Cannot read the saved summaries: {error}. Upgrade, or start afresh.") from error
        if self._cursor[at.SECONDS] != self._seconds:
            raise OtherPeriod(
                f"The saved summaries have a period of {self._cursor[at.SECONDS]:g} seconds, not {self._seconds:g}. "
                "Keep that period, or start afresh."
            )
        self._periods = {float(key): data for key, data in kinds["period"].items()}
        self._changed, self._standards = set(changed), kinds["model"]

    def _adopt(self, model: Model) -> None:
        self._put_away()
        self._model, calibration = model, model.calibration
        known = {name: k for k, name in enumerate(dict.fromkeys([*self._classes, *model.classes]))}
        self._classes = list(known)
        columns = np.array([at.SHARES + 2 * (known[name] + 1) for name in model.classes])
        ranks = np.argsort(np.argsort(-calibration.training_prior, kind="stable"))
        self._places = np.column_stack([columns, np.minimum(ranks, at.GROUPS - 1)])
        self._curve = np.zeros((at.CURVE_ROWS, max(SEGMENTS, len(columns))))
        self._curve[at.SLOPES, :SEGMENTS] = calibration.slopes
        self._curve[at.SCALES, : len(columns)] = calibration.scales
        self._stream = grown(self._stream, 0, at.SHARES + 2 * (len(known) + 1))
        self._memory = grown(self._memory, 0, CHANCES + len(known) + 1)
        if model.name not in self._standards:
            self._standards = {name: self._standards[name] for name in {self._read(k).model for k in self._periods}}
            self._standards[model.name] = pack(Standard.of(calibration, columns))

    def _turn_to_event(self, key: float, model: str) -> None:
        is_new = self._begin(key, model)
        self._open = self._hold(key, min(len(self._stream), at.PERIOD_ROWS) if is_new else at.EVENT_ROWS, model)
        if is_new and len(self._open) > at.EVENT_ROWS:
            self._brief(self._open)

    def _begin(self, key: float, model: str) -> bool:
        if is_new := key not in self._periods and key > self._expired:
            self._make_room()
            self._periods[key], self._held[key] = b"", Period(np.array([[key]]), model, 0)
        return is_new

    def _turn_to_label(self, key: float, served: bool, model: str) -> None:
        if key not in self._periods and key > max(self._periods, default=-math.inf):
            self._begin(key, model)  # a day's examples often come before its events
        self._stream = grown(self._stream, at.STREAM_ROWS, 0)
        if not served:
            self._memory = grown(self._memory, REMEMBERED + 1, 0)
        self._labelled = table = self._hold(key, at.PERIOD_ROWS)
        if key in self._periods and not table[at.TOTALS, at.BRIEFED]:
            table[at.TOTALS, at.BRIEFED] = 1
            self._brief(table)

    def _hold(self, key: float, rows: int, model: str | None = None) -> Floats:
        """Return the period's table, ready to be changed. One that is not kept gets a blank table."""
        if key not in self._periods:
            return grown(np.array([[key]]), rows, self._stream.shape[1])
        period = self._read(key)
        table = grown(period.table, rows, self._stream.shape[1])
        if table is not period.table:
            self._open = self._labelled = NO_PERIOD
        self._held[key] = Period(table, model or period.model, len(self._classes))
        if self._publishes:
            self._changed.add(key)
        return table

    def _brief(self, table: Floats) -> None:
        """Give a period what is known now from outside it. It keeps that, so a late label revises one period only."""
        forecast(self._stream, table)
        past = table[at.TOTALS, at.PAST_EVENTS : at.PAST_ERROR + 1]
        past[:] = 0
        for back in range(1, PAST_PERIODS + 1):
            key = table[at.TOTALS, at.KEY] - back
            if key != table[at.TOTALS, at.KEY] and key in self._periods:
                earlier, model, classes = self._read(key)
                if earlier[at.TOTALS, at.COVERAGE] > 0 and earlier[at.TOTALS, at.EVENTS]:
                    found = fall(earlier, estimates(earlier, classes), Standard(*unpack(self._standards[model])))
                    past += earlier[at.TOTALS, at.EVENTS] * np.array([1, *found])

    def _make_room(self) -> None:
        """Drop the oldest period, unless a stray date lies far ahead."""
        kept = max(self._waited, LABELLED_PERIODS if len(self._stream) > at.EVENT_ROWS else PERIODS)
        while len(self._periods) >= kept + SPARE_PERIODS:
            keys = sorted(self._periods)
            key = keys[-1] if keys[-1] > max(self._present(), keys[len(keys) // 2]) + kept else keys[0]
            if key in self._changed and self._has_events(key):
                self._final[key] = self._describe(key)
            self._changed.discard(key)
            self._expired = key if key == keys[0] else self._expired
            del self._periods[key]
            self._held.pop(key, None)

    def _present(self) -> float:
        """Return the newest period of the last few events, leaving out dates far ahead of most of them."""
        keys = sorted(key for key in self._cursor[at.RECENT_KEYS :].tolist() if key > self._expired)
        for key, following in pairwise(keys[(len(keys) - 1) // 2 :]):
            if following - key > max(STRAY_AHEAD / self._seconds, 1):
                return float(key)
        return keys[-1] if keys else max(self._periods, default=at.UNTIMED)

    def _put_away(self) -> None:
        self._periods |= {key: pack(period) for key, period in self._held.items()}
        self._held, self._open, self._labelled = {}, NO_PERIOD, NO_PERIOD

    def _read(self, key: float) -> Period:
        return self._held.get(key) or Period(*unpack(self._periods[key]))

    def _has_events(self, key: float) -> bool:
        return bool(self._read(key).table[at.TOTALS, at.EVENTS])

    def _describe(self, key: float) -> Summary:
        period = self._read(key)
        standard = Standard(*unpack(self._standards[period.model]))
        return describe(
            period, self._classes[: period.classes], standard, Subject(self._name, self._seconds, self.learns)
        )
