"""The engine that `worker`, `predict` and `evaluate` all run."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from pipeline.engine import saving
from pipeline.engine.batch import Batch, Outcome, Rows
from pipeline.engine.encoding import encode_no_prediction
from pipeline.engine.model import Model
from pipeline.engine.predictor import Predictor, Run, conclude
from pipeline.engine.report import StreamReport
from pipeline.engine.scoring import Scored, as_bad_input, input_of, score
from pipeline.engine.stream import Stream
from pipeline.engine.warmup import WARM_UP_MODEL, WarmUp
from pipeline.errors import PriorflowError
from pipeline.fields import Fields
from pipeline.limits import MAX_STREAMS
from pipeline.messages import BadMessage, Message, class_names, decoder
from pipeline.settings import Settings

if TYPE_CHECKING:
    from pipeline.daily.learners import DailyLearner

Share = tuple[Stream, Rows]  # a stream, and its rows of a batch


class Engine:
    """A stream's messages, in order, determine its predictions, however they are split into batches."""

    def __init__(
        self,
        settings: Settings,
        model: Model | None = None,
        fields: Fields | None = None,
        has_room: Callable[[], bool] | None = None,
        around_training: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext,
    ) -> None:
        _check_objective(settings, model)
        self.streams: dict[str, Stream] = {}
        self._settings = settings
        self._fixed = Predictor(settings, model) if model else None
        self._classifier = model.classifier if model else None
        self._fields = fields or Fields()
        self._decode = decoder(self._fields, model.classes if model else ())
        self._has_room = has_room or (lambda: len(self.streams) < MAX_STREAMS)
        self._around_training = around_training

    def process(self, raw: Sequence[bytes]) -> Outcome:
        return self.apply(self.decode(raw))

    def decode(self, raw: Sequence[bytes], default_times: Callable[[], list[float]] | None = None) -> Batch:
        return Batch(raw, self._decode, default_times)

    def apply(self, batch: Batch) -> Outcome:
        on_fixed_model: list[Share] = []  # scored and written together, since streams can be many and short
        for name, rows in batch.rows_of.items():
            stream = self.streams.get(name) or Stream(name)
            if not stream.settled and not (rows := self._settle(stream, batch, rows)):
                continue
            if stream.learner:
                self._learn(stream, stream.learner, batch, rows)
            elif stream.warm_up:
                self._warm_up(stream, stream.warm_up, batch, rows)
            elif stream.predictor is self._fixed:
                on_fixed_model.append((stream, rows))
            else:
                self._predict(stream.predictor, batch, [(stream, rows)])
        self._predict(self._fixed, batch, on_fixed_model)
        return batch.outcome()

    def load_compiled_code(self) -> None:
        """Spare the first event the wait for the tracker to be compiled, or read from its cache."""
        tracker = (self._fixed or Predictor(self._settings, Model.from_training_prior({"a": 1, "b": 1}))).tracker
        state, classes = tracker.start(), len(tracker.calibration.training_prior)
        tracker.run(state, np.ones((1, classes)), np.zeros(1), np.full(1, -1))
        tracker.estimate(state)

    def reports(self, names: Iterable[str] | None = None) -> list[StreamReport]:
        return [self.streams[name].report(self._settings) for name in (self.streams if names is None else names)]

    def save(self, name: str) -> dict[str, bytes]:
        return saving.save(self.streams[name])

    def restore(self, name: str, parts: Mapping[str, bytes]) -> str | None:
        """Take over a saved stream. Return what had to be reset, if anything."""
        self.streams[name], reset = saving.restore(name, parts, self._settings, self._fixed)
        return reset

    def _settle(self, stream: Stream, batch: Batch, rows: Rows) -> Rows:
        """Let the first usable message decide how the stream is predicted. Return the rows from it on."""
        for position, row in enumerate(rows):
            try:
                if stream.name not in self.streams and not self._has_room():
                    raise BadMessage(
                        "limit", f"the stream {stream.name!r} is past the limit of {MAX_STREAMS:,} streams"
                    )
                self._start(stream, batch.messages[row])
            except PriorflowError as error:
                batch.reject(row, as_bad_input(error))
            else:
                self.streams[stream.name] = stream
                return rows[position:]
        return []

    def _start(self, stream: Stream, first: Message) -> None:
        if self._settings.learner if self._classifier else first.scores is None:
            from pipeline.daily.learners import make_learner

            learner = make_learner(self._settings)
            learner.check(input_of(first), first.label)
            stream.learner = learner
            if self._fixed and self._classifier:
                stream.switch_to(self._fixed)
            return
        classes = (
            self._fixed.model.classes if self._fixed else self._fields.classes or class_names(list(first.scores or ()))
        )
        if len(classes) < 2:
            raise BadMessage(
                "scores", f"it scores the classes {list(classes)}; give two or more, or name them with --classes"
            )
        if problems := score([first], classes, self._classifier)[1]:
            raise problems[0]
        if self._fixed:
            stream.switch_to(self._fixed)
        else:
            stream.warm_up = WarmUp(classes, np.empty((0, len(classes))))

    def _predict(self, predictor: Predictor | None, batch: Batch, shares: list[Share]) -> None:
        if predictor is None or not shares:
            return
        shares, rows, scored = _score_shares(batch, shares, predictor.model.classes, predictor.model)
        if shares:
            runs = [Run(stream.tally, stream.state, len(own)) for stream, own in shares]
            batch.answer(rows, predictor.predict(runs, scored))

    def _warm_up(self, stream: Stream, warm_up: WarmUp, batch: Batch, rows: Rows) -> None:
        while rows and warm_up.wanted:
            _, usable, scored = _score_shares(batch, [(stream, rows[: warm_up.wanted])], warm_up.classes)
            rows = rows[warm_up.wanted :]
            if usable:
                runs, tracked = [Run(stream.tally, stream.state, len(usable))], warm_up.run(scored)
                batch.answer(usable, conclude(runs, scored, tracked, warm_up.classes, WARM_UP_MODEL))
        if not warm_up.wanted:
            model = warm_up.model()
            stream.warm_up, stream.kept[saving.ASSUMED_MODEL] = None, model.to_bytes()
            stream.switch_to(Predictor(self._settings, model))
            self._predict(stream.predictor, batch, [(stream, rows)] if rows else [])

    def _learn(self, stream: Stream, learner: "DailyLearner", batch: Batch, rows: Rows) -> None:
        """Predict up to each point where a training is due, train there, and go on with the new model."""
        waiting: list[int] = []
        for row in rows:
            message = batch.messages[row]
            try:
                learner.check(given := input_of(message), message.label)
            except PriorflowError as error:
                batch.reject(row, as_bad_input(error))
                continue
            time = math.nan if message.time is None else message.time
            if learner.advance(time):
                self._retrain(stream, learner, batch, waiting)
                waiting = []
            waiting.append(row)
            if message.label is not None and learner.add(time, given, message.label):
                self._retrain(stream, learner, batch, waiting)
                waiting = []
        self._predict_learnt(stream, batch, waiting)

    def _retrain(self, stream: Stream, learner: "DailyLearner", batch: Batch, waiting: list[int]) -> None:
        self._predict_learnt(stream, batch, waiting)
        previous = learner.model
        with self._around_training():
            learner.train()
        stream.tally.trainings += 1
        if learner.model is not previous and (predictor := stream.daily_predictor(self._settings)):
            stream.switch_to(predictor)

    def _predict_learnt(self, stream: Stream, batch: Batch, rows: Rows) -> None:
        if stream.predictor:
            # An example of a class that the model has yet to learn teaches the learner alone.
            known = {None, *stream.predictor.model.classes}
            rows = [row for row in rows if batch.messages[row].label in known]
            self._predict(stream.predictor, batch, [(stream, rows)] if rows else [])
            return
        reason = (
            f"the stream has no model yet: it is trained at {self._settings.labels_per_day} labelled examples, "
            "or when a day with labels ends"
        )
        events = [message for message in batch.at(rows) if message.label is None]
        if events:
            stream.tally.count_events(len(events), events[-1].time)
        batch.answer(rows, [encode_no_prediction(event, reason) for event in events])


def _all_rows(shares: list[Share]) -> Rows:
    return shares[0][1] if len(shares) == 1 else list(itertools.chain.from_iterable(rows for _, rows in shares))


def _score_shares(
    batch: Batch, shares: list[Share], classes: tuple[str, ...], model: Model | None = None
) -> tuple[list[Share], Rows, Scored]:
    """Score the shares' messages. Reject those that give no usable scores, and return the rest."""
    rows = _all_rows(shares)
    scored, problems = score(batch.at(rows), classes, model.classifier if model else None)
    if not problems:
        return shares, rows, scored
    for position, problem in problems.items():
        batch.reject(rows[position], problem)
    bad = {rows[position] for position in problems}
    shares = [(stream, kept) for stream, own in shares if (kept := [row for row in own if row not in bad])]
    return shares, _all_rows(shares), scored


def _check_objective(settings: Settings, model: Model | None) -> None:
    if settings.objective == "f1" and settings.positive is None:
        raise PriorflowError("--objective f1 needs the class whose F1 counts, as --positive CLASS")
    if model and settings.positive not in (None, *model.classes) and not (model.classifier and settings.learner):
        raise PriorflowError(f"--positive {settings.positive!r} is not among the model's classes {list(model.classes)}")
