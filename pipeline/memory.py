"""How Python manages memory in a process that does nothing but run the engine."""

import gc
import importlib
import sys

_BLAS = "scipy.linalg.cython_blas"


def load_numba_without_blas() -> None:
    """numba would import scipy only to see whether it is there, for 12 MB and a quarter of the time to start."""
    if _BLAS not in sys.modules:
        sys.modules[_BLAS] = None  # type: ignore[assignment]
        importlib.import_module("numba.np.arraymath")
        del sys.modules[_BLAS]


def tune_for_batches() -> None:
    """Batches make many short-lived objects, and no cycles to look for."""
    gc.freeze()
    gc.set_threshold(200_000)
    # Once glibc has freed a block this large it reuses smaller ones, and stops asking the system for fresh pages.
    bytes(16 << 20)
