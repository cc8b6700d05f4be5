"""Running several methods side by side over one pass of a stream, each through an engine of its own."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints, Objects
from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.engine.scoring import Scorer, score
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.evaluation.agreement import Agreement
from priorflow.pipeline.evaluation.rows import LateLabels, Rows
from priorflow.pipeline.evaluation.scoreboard import Scoreboard
from priorflow.pipeline.evaluation.trace import Trace
from priorflow.pipeline.learning.clock import day_of
from priorflow.pipeline.limits import MAX_CLASSES
from priorflow.pipeline.messages.predictions import Predictions
from priorflow.pipeline.messages.refusals import Refusals
from priorflow.pipeline.settings import Settings

UNADJUSTED, ORACLE = "classifier alone", "true prior (oracle)"
_STEP = 4_096


@dataclass
class Method:
    name: str
    settings: Settings
    late_labels: LateLabels | None = None


class Comparison:
    """With a model, the board starts with its classifier alone. With the true priors' `classes`, an oracle ends it."""

    def __init__(
        self,
        methods: Sequence[Method],
        featured: Method,
        model: Model | None,
        classes: Sequence[str] = (),
        daily: bool = False,
        traced: bool = False,
    ) -> None:
        self.methods, self.featured, self.model = methods, featured, model
        self.rejected, self.first_rejection = 0, ""
        self._classes, self._daily = classes, daily
        self._engines = {method.name: Engine(Setup(method.settings, model)) for method in methods}
        self.trace = Trace(self._engines[featured.name], classes) if traced else None
        self.agreement = Agreement(len(model.classes) if model else 0)
        self._prior_errors = dict.fromkeys(self._engines, 0.0)
        self._priors_scored = 0
        settings = featured.settings
        names = [UNADJUSTED] * (model is not None) + list(self._engines) + [ORACLE] * bool(classes)
        self.board = Scoreboard(names, settings.positive, by_f1=settings.objective == "f1")

    def prior_error(self, name: str) -> float:
        """The mean total variation distance between the prior applied to an event and the true one."""
        return self._prior_errors[name] / self._priors_scored if name in self._prior_errors else np.nan

    def add(self, rows: Rows) -> None:
        self._note_refusals(rows.refused)
        start = 0
        while start < len(rows):
            piece = rows.cut(start, start + (self.trace.step if self.trace else _STEP))
            predicted = [self._predict(method, piece) for method in self.methods]
            self._note_refusals({piece.events.rows[row]: refusal for row, refusal in predicted[0].refused.items()})
            self._score(piece, predicted)
            self._check_scores(piece, predicted[0])
            if self.trace:
                self.trace.add(piece)
            start += len(piece)
        for engine in self._engines.values():
            engine.revised_summaries()  # or its streams would hold on to every finished period

    def _predict(self, method: Method, rows: Rows) -> Predictions:
        events = replace(rows.events, rows=np.arange(len(rows)))
        mixed = method.late_labels.mix(rows, events) if method.late_labels else events
        return self._engines[method.name].process_and_train(mixed)

    def _note_refusals(self, by_line: Refusals) -> None:
        if by_line and not self.rejected:
            self.first_rejection = f"line {min(by_line)}: {by_line[min(by_line)]}"
        self.rejected += len(by_line)

    def _score(self, rows: Rows, predicted: list[Predictions]) -> None:
        """Only the events that every method answered."""
        common = functools.reduce(np.intersect1d, [predictions.rows for predictions in predicted])
        if not len(common):
            return
        kept = [predictions.rows.searchsorted(common) for predictions in predicted]
        choices = [own.column(lambda answers: answers.labels)[at] for own, at in zip(predicted, kept, strict=True)]
        if self.model:
            choices.insert(0, predicted[0].column(lambda answers: answers.unadjusted_labels)[kept[0]])
        if self._classes and rows.true_priors is not None:
            choices.append(self._score_priors(predicted, kept, rows.true_priors[common]))
        days = list(map(day_of, np.nan_to_num(rows.events.times[common]).tolist())) if self._daily else None
        self.board.add(rows.truth[common], choices, days)
        if len(self.board.totals[0].actual) > MAX_CLASSES:
            raise PriorflowError(
                f"the labels have over {MAX_CLASSES:,} values; name the class column with --label-field"
            )

    def _score_priors(self, predicted: list[Predictions], kept: list[Ints], truth: Floats) -> Objects:
        """Add up the prior errors. Return what the first method would have chosen under the true prior."""
        columns = list(map(predicted[0].answers[0].classes.index, self._classes))
        priors = [
            own.column(lambda answers: answers.priors[:, columns])[at] for own, at in zip(predicted, kept, strict=True)
        ]
        for name, used in zip(self._engines, priors, strict=True):
            self._prior_errors[name] += float(np.abs(used - truth).sum() / 2)
        self._priors_scored += len(truth)
        probabilities = predicted[0].column(lambda answers: answers.probabilities[:, columns])[kept[0]]
        best = (probabilities / np.maximum(priors[0], 1e-12) * truth).argmax(axis=1)
        return np.array(self._classes, object)[best]

    def _check_scores(self, rows: Rows, first: Predictions) -> None:
        """Calibration flattens scores that point the wrong way, so a file's own scores are judged as they came."""
        if self.model is None:
            return
        classes, naming = self.model.classes, self._engines[self.featured.name].setup.naming
        columns = {name: column for column, name in enumerate(classes)}
        for answers in first.answers:
            if answers.classes == classes:  # a daily model's may differ
                scores = answers.probabilities
                if not self.model.classifier and None not in answers.events.layouts.values:
                    scores = score(answers.events, Scorer(classes), naming).scores
                truth = np.array([columns.get(label, -1) for label in rows.truth[answers.events.rows]], np.int64)
                self.agreement.add(scores[truth >= 0], truth[truth >= 0])
