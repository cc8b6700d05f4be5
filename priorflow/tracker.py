"""One stream's prior tracker, over arrays of probabilities."""

import warnings
from collections.abc import Mapping
from copy import copy, deepcopy
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from priorflow.conversions import (
    as_classes,
    as_columns,
    as_floats,
    as_labels,
    as_scores,
    as_seconds,
    named_columns,
    named_shares,
)
from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.summary import Interval
from priorflow.pipeline.priors.base import EVENT, Estimate
from priorflow.pipeline.priors.calibration import Calibration, assume_calibrated, checked_scores, fit_calibration
from priorflow.pipeline.priors.trackers import Tracked, make_tracker
from priorflow.pipeline.settings import Settings
from priorflow.pipeline.summaries.summariser import Summariser
from priorflow.pipeline.summaries.summary_input import Rows


class Adjusted(NamedTuple):
    """One entry per row, or the entries themselves if a single row was given."""

    probabilities: Floats
    labels: Any
    priors: Floats  # the class mix that each row was adjusted to, estimated from earlier rows only


class _Columns(NamedTuple):
    """The model, as a summariser sees it."""

    name: str
    classes: tuple[str, ...]
    calibration: Calibration


class PriorTracker:
    """Adjusts a classifier's probabilities to the class mix of the stream that they come from.

    Give the training prior if the probabilities are calibrated. Otherwise use `from_holdout`, which calibrates them.

    >>> tracker = PriorTracker({"car": 0.5, "truck": 0.5})
    >>> trucks = np.random.default_rng(0).beta(1, 2, 500)  # each truck's probability of being a car
    >>> _ = tracker.adjust(np.c_[trucks, 1 - trucks])
    >>> print(tracker.adjust([0.6, 0.4]).labels)
    truck

    `method` is a name that `--tracker` takes; `forgetting` and `window` are for the textbook ones. With `positive`,
    labels are chosen for that class's F1 and not for accuracy.
    """

    def __init__(
        self,
        training_prior: ArrayLike | Mapping[Any, float] | Calibration,
        *,
        classes: ArrayLike | None = None,
        method: str = Settings.tracker,
        positive: Any = None,
        forgetting: float = Settings.forgetting,
        window: int | None = None,
    ) -> None:
        training_prior = named_shares(training_prior, classes)
        if isinstance(training_prior, Mapping):
            classes = list(training_prior) if classes is None else classes
            training_prior = [training_prior.get(name, 0.0) for name in np.ravel(classes).tolist()]
        if isinstance(training_prior, Calibration):
            calibration = training_prior
        else:
            calibration = assume_calibrated(as_floats(training_prior, "training prior"))
        self.classes = as_classes(classes, len(calibration.training_prior))
        if calibration.unseen:
            unseen = self.classes[list(calibration.unseen)].tolist()
            warnings.warn(f"The classes {unseen} have no examples, so their shares are not tracked.", stacklevel=2)
        column = None if positive is None else int(as_columns(positive, self.classes)[0])
        settings = Settings(method, forgetting, window, objective="accuracy" if positive is None else "f1")
        self._tracker = make_tracker(settings, calibration, column)
        self._state = self._tracker.start()
        self._model = _Columns("", tuple(map(str, range(len(self.classes)))), calibration)
        self._summariser = Summariser(Settings.summary_period, publishes=False) if method == "adaptive" else None

    @classmethod
    def from_holdout(
        cls, scores: ArrayLike, labels: ArrayLike, *, classes: ArrayLike | None = None, **options: Any
    ) -> Self:
        """Calibrate on the scores of labelled rows that the classifier was not trained on.

        `classes` names the columns. Left out, they are a data frame's column names if those hold the labels, or
        else the sorted labels, as in scikit-learn. `options` are the constructor's.
        """
        values = as_floats(scores, "scores")
        if values.ndim == 1:
            raise PriorflowError(
                "The scores need a column for each class. For one probability p, give np.c_[1 - p, p]."
            )
        columns = checked_scores(values).shape[1]
        if classes is None:
            present, headers = np.unique(as_labels(labels)), list(getattr(scores, "columns", ()))
            if headers and set(present.tolist()) <= set(headers):
                classes = headers
            elif sorted(named := named_columns(scores, present)) == list(range(len(present))):
                classes = present[named]
            elif len(present) == columns:
                classes = present
            elif 0 not in present.tolist():  # then the labels need not be column numbers
                raise PriorflowError(
                    f"The labels have {len(present)} classes and the scores {columns} columns. "
                    "Name the columns with `classes`."
                )
        names = as_classes(classes, columns)
        return cls(fit_calibration(as_scores(scores, names), as_columns(labels, names)), classes=names, **options)

    def adjust(self, scores: ArrayLike, times: ArrayLike | None = None) -> Adjusted:
        """Adjust the stream's next row or rows, and move on past them. Times let it learn daily and weekly cycles."""
        values = as_scores(scores, self.classes)
        probabilities, priors, chosen = self._run(values, times, None)
        if values.ndim == 1:
            return Adjusted(probabilities[0], self.classes[chosen[0]], priors[0])
        return Adjusted(probabilities, self.classes[chosen], priors)

    def learn(self, scores: ArrayLike, labels: ArrayLike, times: ArrayLike | None = None) -> None:
        """Learn from labelled rows. For late labels, give the classifier's own scores and the events' own times.

        Labels that look chosen by their outcome, such as confirmed fraud alone, are set aside: see `ignored_labels`.
        """
        self._run(as_scores(scores, self.classes), times, as_columns(labels, self.classes))

    def __repr__(self) -> str:
        prior = dict(zip(self.classes.tolist(), self.prior.round(3).tolist(), strict=True))
        return f"<PriorTracker: prior {prior}, trust {self.trust:.2f}>"

    def copy(self) -> Self:
        """Return a tracker at the same point of the stream, which moves on by itself."""
        twin = copy(self)
        twin._state, twin._summariser = self._state.copy(), deepcopy(self._summariser)
        return twin

    @property
    def training_prior(self) -> Floats:
        return self._tracker.calibration.training_prior.copy()

    @property
    def prior(self) -> Floats:
        """The class mix now, in the order of `classes`. The one that `adjust` finds safe to apply can differ."""
        return self._mix().prior

    @property
    def interval(self) -> tuple[Floats, Floats] | None:
        """The low and high ends of each class's 90% interval. Only `adaptive` has one."""
        estimate = self._mix()
        return None if estimate.low is None or estimate.high is None else (estimate.low, estimate.high)

    @property
    def trust(self) -> float:
        """From 0 to 1: how well a change of class mix explains the stream. Adjusting fades as it falls."""
        return self._tracker.estimate(self._state).trust

    @property
    def change_points(self) -> int:
        return self._tracker.estimate(self._state).change_points

    @property
    def ignored_labels(self) -> list[Any]:
        """The classes whose labels look chosen by their outcome, and are set aside for some or all scores."""
        return list(self.classes[list(self._tracker.estimate(self._state).ignored_labels)].tolist())

    def _run(self, values: Floats, times: ArrayLike | None, labels: Ints | None) -> Tracked:
        rows = checked_scores(values[None] if values.ndim == 1 else values, len(self.classes))
        if labels is None:
            labels = np.empty(len(rows), np.int64)
            labels.fill(EVENT)
        elif len(labels) != len(rows):
            raise PriorflowError(f"There are {len(labels)} labels for {len(rows)} rows. Give one for each row.")
        rows, seconds = np.ascontiguousarray(rows), as_seconds(times, len(rows))
        probabilities, priors, chosen = tracked = self._tracker.run(self._state, rows, seconds, labels)
        if self._summariser:
            answers = probabilities, chosen, rows.argmax(axis=1), priors
            self._summariser.add(Rows(seconds, labels, rows, *answers, np.zeros(len(rows), bool)), self._model)
        return tracked

    def _mix(self) -> Estimate:
        if not (shares := self._summariser and self._summariser.current_shares()):
            return self._tracker.estimate(self._state)
        own = [shares.get(name, Interval(0, 0, 0)) for name in self._model.classes]
        prior, low, high = np.array([(share.estimate, share.low, share.high) for share in own]).T
        return Estimate(prior / prior.sum(), low=low, high=high)
