"""The engine that `worker`, `predict` and `evaluate` all run."""

import contextlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.engine import saving
from priorflow.pipeline.engine.batch import Answer, Batch, Decoders, Outcome
from priorflow.pipeline.engine.encoding import encode_no_predictions
from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.engine.predictor import Predictor
from priorflow.pipeline.engine.scoring import as_bad_input, input_of, score
from priorflow.pipeline.engine.stream import Stream
from priorflow.pipeline.engine.usual import usual_decoder
from priorflow.pipeline.engine.warmup import WarmUp
from priorflow.pipeline.engine.work import Share, answer
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.limits import MAX_STREAMS
from priorflow.pipeline.messages.fields import Fields
from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.messages.wire import BadMessage, Message, class_names, decoder
from priorflow.pipeline.settings import Settings
lazy from priorflow.pipeline.learning.daily_learner import DailyLearner, make_learner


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
        # The order in which a training prior was typed says nothing about the order of unnamed scores.
        ordered = model.classes if model and model.calibration.fitted else ()
        self._decode, self._listed_classes = decoder(self._fields, ordered), self._fields.classes or ordered
        self._usual_classes = model.classes if model and not model.classifier else ()  # or else a first stream's
        self._has_room = has_room or (lambda: len(self.streams) < MAX_STREAMS)
        self._around_training = around_training

    def process(self, raw: Sequence[bytes]) -> Outcome:
        return self.apply(self.decode(raw))

    def decode(self, raw: Sequence[bytes], default_times: Floats | None = None) -> Batch:
        classes = self._usual_classes
        usual = usual_decoder(self._fields, classes, classes == self._listed_classes)
        return Batch(raw, Decoders(self._decode, usual, classes), default_times)

    def may_be_slow(self, batch: Batch) -> bool:
        """False if the batch only needs tracking."""
        return not all(stream and stream.only_tracks for stream in map(self.streams.get, batch.rows_of))

    def apply(self, batch: Batch) -> Outcome:
        shares: list[Share] = []
        for name, rows in batch.rows_of.items():
            stream = self.streams.get(name) or Stream(name)
            if not stream.settled and not len(rows := self._settle(stream, batch, rows)):
                continue
            if stream.learner:
                self._learn(stream, stream.learner, batch, rows)
            else:
                shares.append((stream, rows))
        return self.track(batch, shares)

    def track(self, batch: Batch, shares: list[Share]) -> Outcome:
        """Answer for settled streams that do not learn. They may be those of any engine with the same settings."""
        while shares:
            # Where a warm-up ends, the stream's later rows wait for its model.
            cuts = [stream.warm_up.wanted if stream.warm_up else len(rows) for stream, rows in shares]
            answer(batch, [(stream, rows[:cut]) for (stream, rows), cut in zip(shares, cuts, strict=True)])
            for stream, _ in shares:
                if stream.warm_up and not stream.warm_up.wanted:
                    model = stream.warm_up.model()
                    stream.warm_up, stream.kept[saving.ASSUMED_MODEL] = None, model.to_bytes()
                    stream.switch_to(Predictor(self._settings, model))
            shares = [(stream, rows[cut:]) for (stream, rows), cut in zip(shares, cuts, strict=True) if cut < len(rows)]
        return batch.outcome()

    def rehearse(self) -> Outcome:
        """Answer a made-up event apart, so that no real one waits for code to be compiled or read from its cache."""
        model = self._fixed.model if self._fixed else Model.from_training_prior({"a": 1, "b": 1})
        trial = Engine(replace(self._settings, objective="accuracy", positive=None), replace(model, classifier=None))
        event = {"scores": dict.fromkeys(model.classes, 1)}
        outcome = trial.process([msgspec.json.encode(event), msgspec.json.encode(event | {"label": model.classes[0]})])
        trial.reports()
        return outcome

    def reports(self, names: Iterable[str] | None = None) -> list[StreamReport]:
        return [self.streams[name].report(self._settings) for name in (self.streams if names is None else names)]

    def save(self, name: str) -> dict[str, bytes]:
        return saving.save(self.streams[name])

    def restore(self, name: str, parts: Mapping[str, bytes]) -> str | None:
        """Take over a saved stream. Return what had to be reset, if anything."""
        stream, reset = saving.restore(name, parts, self._settings, self._fixed)
        self._add(stream)
        return reset

    def _add(self, stream: Stream) -> None:
        self.streams[stream.name] = stream
        if not self._usual_classes and stream.only_tracks:
            self._usual_classes = stream.scoring[0]

    def _settle(self, stream: Stream, batch: Batch, rows: Ints) -> Ints:
        """Let the first usable message decide how the stream is predicted. Return the rows from it on."""
        for position, row in enumerate(rows.tolist()):
            try:
                if stream.name not in self.streams and not self._has_room():
                    raise BadMessage(
                        "limit", f"the stream {stream.name!r} is past the limit of {MAX_STREAMS:,} streams"
                    )
                self._start(stream, batch.message(row))
            except PriorflowError as error:
                batch.reject(row, as_bad_input(error))
            else:
                self._add(stream)
                return rows[position:]
        return rows[:0]

    def _start(self, stream: Stream, first: Message) -> None:
        if self._settings.learner if self._classifier else first.scores is None:
            learner = make_learner(self._settings)
            learner.check(input_of(first), first.label)
            stream.learner = learner
            if self._fixed and self._classifier:
                stream.switch_to(self._fixed)
            return
        classes = (
            self._fixed.model.classes
            if self._fixed
            else self._fields.classes or class_names(list(first.scores_by_name))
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

    def _learn(self, stream: Stream, learner: DailyLearner, batch: Batch, rows: Ints) -> None:
        """Predict up to each point where a training is due, train there, and go on with the new model."""
        waiting: list[int] = []
        for row in rows.tolist():
            message = batch.message(row)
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

    def _retrain(self, stream: Stream, learner: DailyLearner, batch: Batch, waiting: list[int]) -> None:
        self._predict_learnt(stream, batch, waiting)
        previous = learner.model
        with self._around_training():
            learner.train()
        stream.tally.trainings += 1
        if learner.model is not previous and (predictor := stream.daily_predictor(self._settings)):
            stream.switch_to(predictor)

    def _predict_learnt(self, stream: Stream, batch: Batch, rows: list[int]) -> None:
        if stream.predictor:
            # An example of a class that the model has yet to learn teaches the learner alone.
            known = {None, *stream.predictor.model.classes}
            rows = [row for row in rows if batch.message(row).label in known]
            answer(batch, [(stream, np.array(rows))] if rows else [])
            return
        reason = (
            f"the stream has no model yet: it is trained at {self._settings.labels_per_day} labelled examples, "
            "or when a day with labels ends"
        )
        if rows := [row for row in rows if batch.message(row).label is None]:
            events = [batch.message(row) for row in rows]
            stream.tally.count_events(len(events), events[-1].time)
            lines = encode_no_predictions(events, reason)
            batch.answers.append(Answer(np.array(rows), [stream.name], np.zeros(len(rows), np.int64), lines))


def _check_objective(settings: Settings, model: Model | None) -> None:
    if settings.objective == "f1" and settings.positive is None:
        raise PriorflowError("--objective f1 needs the class whose F1 counts, as --positive CLASS")
    if model and settings.positive not in (None, *model.classes) and not (model.classifier and settings.learner):
        raise PriorflowError(f"--positive {settings.positive!r} is not among the model's classes {list(model.classes)}")
