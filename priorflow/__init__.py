"""Keep a classifier right while the class mix of its stream changes."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.errors import PriorflowError
    from priorflow.classifier import PriorAdjustedClassifier
    from priorflow.tracker import Adjusted, PriorTracker

__all__ = ["Adjusted", "PriorAdjustedClassifier", "PriorTracker", "PriorflowError"]

_HOMES = {
    "Adjusted": "priorflow.tracker",
    "PriorAdjustedClassifier": "priorflow.classifier",
    "PriorTracker": "priorflow.tracker",
    "PriorflowError": "pipeline.errors",
}

if not TYPE_CHECKING:  # so that type checkers still catch a misspelt name

    def __getattr__(name):
        """Import on first use, so that the command line starts without numba or scikit-learn."""
        if name not in _HOMES:
            raise AttributeError(f"module 'priorflow' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
