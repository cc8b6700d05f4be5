"""Open a scikit-learn classifier saved by skops, which builds only objects of trusted types."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

lazy import skops.io
lazy from sklearn.exceptions import InconsistentVersionWarning

from priorflow.pipeline.errors import PriorflowError

# Common in pipelines, unknown to skops, and holding nothing but settings and arrays.
_PLAIN = re.compile(
    r"numpy\.dtype|sklearn\.("
    r"calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)"
    r"|compose\._column_transformer\.make_column_selector"
    r"|feature_selection\._univariate_selection\.(chi2|f_classif)"
    r"|metrics\._scorer\._PassthroughScorer"
    r"|model_selection\._split\.(Stratified)?KFold"
    r"|neural_network\._stochastic_optimizers\.(Adam|SGD)Optimizer)"
)
# Trees hold indices that scikit-learn follows unchecked. A forged one can crash the process, but names no code to run.
_TREES = re.compile(
    r"sklearn\.(tree\._tree\.Tree|ensemble\._hist_gradient_boosting\.predictor\.TreePredictor"
    r"|neighbors\._(kd_tree\.KDTree|ball_tree\.BallTree)|metrics\._dist_metrics\.[A-Za-z]+Distance(32|64))"
)
_HOW_TO_SAVE = "save it with skops.io.dump(pipeline, 'pipeline.skops')"


def open_classifier(archive: bytes, origin: str, trusted: Sequence[str], trust_trees: bool) -> Any:
    """Trust comes from the caller alone: a file that could vouch for itself would be as unsafe as a pickle."""
    if not archive.startswith(b"PK"):
        raise PriorflowError(
            f"{origin} is not a skops file. Pickle and joblib files can run any code, so are refused; {_HOW_TO_SAVE}"
        )
    try:
        types = skops.io.get_untrusted_types(data=archive)
        doubtful = [
            name
            for name in types
            if not (name in trusted or _PLAIN.fullmatch(name) or (trust_trees and _TREES.fullmatch(name)))
        ]
        if doubtful:
            flags = " ".join(f"--trust {name}" for name in doubtful)
            raise PriorflowError(
                f"{origin} holds types that are not trusted by default. If you trust whoever made it, add: {flags}"
            )
        with warnings.catch_warnings(action="error", category=InconsistentVersionWarning):
            estimator = skops.io.loads(archive, trusted=types)
    except PriorflowError:
        raise
    except InconsistentVersionWarning as other:
        raise PriorflowError(
            f"{origin} was trained with scikit-learn {other.original_sklearn_version}, and may score wrongly with "
            f"{other.current_sklearn_version}; run: pip install scikit-learn=={other.original_sklearn_version}"
        ) from None
    except (ImportError, AttributeError) as error:
        raise PriorflowError(f"{origin} needs code that cannot be imported here ({error}); install it") from None
    except Exception as error:  # a damaged archive fails in many ways
        raise PriorflowError(f"{origin} cannot be opened ({error!r}); {_HOW_TO_SAVE}") from None
    if not hasattr(estimator, "classes_") or isinstance(estimator.classes_, list):
        raise PriorflowError(f"{origin} holds a {type(estimator).__name__}, not a fitted classifier with one output")
    if not (hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")):
        raise PriorflowError(f"the classifier in {origin} gives no scores; it needs predict_proba or decision_function")
    return estimator
