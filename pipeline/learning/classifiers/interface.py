"""What the engine asks of a classifier, and the ways to get one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import msgspec

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.learning.classifiers.linear import LinearClassifier
from priorflow.pipeline.learning.classifiers.user_pipeline import SavedPipeline, UserPipeline
from priorflow.pipeline.messages.wire import Input
from priorflow.pipeline.priors.calibration import Calibration
lazy from priorflow.pipeline.learning.learners.fixed_classifiers import fit_and_calibrate


class Classifier(Protocol):
    @property
    def classes(self) -> tuple[str, ...]: ...

    @property
    def feature_names(self) -> tuple[str, ...]:
        """Empty unless it takes named features."""

    def check(self, input: Input) -> None:
        """Raise PriorflowError if `scores` cannot take this input."""

    def scores(self, inputs: Sequence[Input]) -> Floats:
        """One finite row per input, which does not depend on the other inputs."""

    def to_bytes(self) -> bytes: ...


def classifier_from_bytes(data: bytes, trusted: Sequence[str] = ()) -> Classifier:
    """Restore a classifier. A user's pipeline that holds code of other types needs them named in `trusted` again."""
    try:
        saved: LinearClassifier | SavedPipeline = msgspec.msgpack.decode(data, type=LinearClassifier | SavedPipeline)
    except msgspec.DecodeError as error:
        raise PriorflowError(f"the saved classifier is damaged, or from a later release: {error}") from None
    if isinstance(saved, SavedPipeline):
        return UserPipeline(saved, "the model's pipeline", trusted, trust_trees=True)
    return saved


def fit_classifier(inputs: Sequence[Input], labels: Sequence[str], kind: str) -> tuple[Classifier, Calibration]:
    """Train `logistic` or `naive-bayes`, and calibrate it on its cross-validated scores."""
    return fit_and_calibrate(inputs, labels, kind)


def load_sklearn(path: Path | str, trusted: Sequence[str] = (), example: Input | None = None) -> Classifier:
    """Open a scikit-learn classifier or pipeline saved by skops. `trusted` names further types that it may hold.

    One that was fitted on an array takes named features in the order that `example` has them, whatever theirs.
    """
    saved = SavedPipeline(Path(path).read_bytes(), tuple(example) if isinstance(example, dict) else ())
    return UserPipeline(saved, str(path), trusted, trust_trees=False)
