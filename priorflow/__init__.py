"""Keep a classifier right while the class mix of its stream changes."""

# Lazy, so that the command line starts without numba or scikit-learn.
lazy from priorflow.classifier import PriorAdjustedClassifier
lazy from priorflow.pipeline.errors import PriorflowError
lazy from priorflow.tracker import Adjusted, PriorTracker

__all__ = ["Adjusted", "PriorAdjustedClassifier", "PriorTracker", "PriorflowError"]
