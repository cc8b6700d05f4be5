"""Prior tracking around any scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.utils import assert_all_finite, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.errors import PriorflowError
from priorflow.tracker import Adjusted, PriorTracker


class PriorAdjustedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Calibrates a classifier, and adjusts its predictions to the class mix of the rows that came before.

    Rows must be in stream order. `track` predicts the stream's next rows and moves on past them. `predict` and
    `predict_proba` give the same answers but, as scikit-learn requires, leave the estimator as it was.

    Parameters
    ----------
    estimator : classifier with `predict_proba` or `decision_function`; logistic regression by default
        Wrap one that is already fitted in `sklearn.frozen.FrozenEstimator`, and give `fit` a holdout.
    method : a name that `--tracker` takes
    positive : a class whose F1 labels are chosen for; by default they are chosen for accuracy
    cv : folds, or a splitter that tests each row once, for the out-of-sample scores that calibration needs

    Attributes
    ----------
    estimator_ : the classifier, fitted on all rows
    tracker_ : PriorTracker, with the stream's `prior`, `interval` and `trust`
    """

    def __init__(self, estimator: Any = None, *, method: str = "adaptive", positive: Any = None, cv: Any = 5) -> None:
        self.estimator = estimator
        self.method = method
        self.positive = positive
        self.cv = cv

    def fit(self, X: Any, y: ArrayLike) -> Self:
        labels = column_or_1d(y, warn=True)
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        self.estimator_ = clone(self._estimator()).fit(X, labels)
        self.classes_ = self.estimator_.classes_
        counts = np.unique(labels, return_counts=True)[1]
        if len(counts) < 2:
            raise PriorflowError("The labels hold only one class. Give examples of at least two.")
        if isinstance(self.estimator_, FrozenEstimator):
            scores = self._scores(X)
        else:
            folds = min(self.cv, max(counts.max(), 2)) if isinstance(self.cv, int) else self.cv
            response = self._response()
            scores = _as_probabilities(
                cross_val_predict(self.estimator_, X, labels, cv=folds, method=response), response
            )
        self.tracker_ = PriorTracker.from_holdout(
            scores, labels, classes=self.classes_, method=self.method, positive=self.positive
        )
        return self

    def track(self, X: Any, times: ArrayLike | None = None) -> Adjusted:
        """Predict the stream's next rows, and move on past them."""
        scores = self._scores(X)
        return self.tracker_.adjust(scores, times)

    def learn(self, X: Any, y: ArrayLike, times: ArrayLike | None = None) -> Self:
        """Teach the tracker from late labels, with their events' own times. The classifier stays as it is."""
        scores = self._scores(X)
        self.tracker_.learn(scores, y, times)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        return np.asarray(self._preview(X).labels)

    def predict_proba(self, X: Any) -> Floats:
        return self._preview(X).probabilities

    @property
    def n_features_in_(self) -> int:
        return int(self.estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        return np.asarray(self.estimator_.feature_names_in_)

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self._estimator())
        tags.input_tags = inner.input_tags
        if inner.classifier_tags is not None:
            tags.classifier_tags.multi_class = inner.classifier_tags.multi_class
            tags.classifier_tags.poor_score = inner.classifier_tags.poor_score
        return tags

    def _estimator(self) -> Any:
        return LogisticRegression() if self.estimator is None else self.estimator

    def _response(self) -> str:
        for name in ("predict_proba", "decision_function"):
            if hasattr(self.estimator_, name):
                return name
        raise PriorflowError(f"{self.estimator_!r} gives no scores. It needs predict_proba or decision_function.")

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self)
        response = self._response()
        return _as_probabilities(getattr(self.estimator_, response)(X), response)

    def _preview(self, X: Any) -> Adjusted:
        scores = self._scores(X)
        return self.tracker_.copy().adjust(scores)


def _as_probabilities(values: Floats, response: str) -> Floats:
    if response == "predict_proba":
        return values
    return np.asarray(softmax(np.c_[np.zeros(len(values)), values] if values.ndim == 1 else values, axis=1))
