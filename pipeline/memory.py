"""How Python manages memory in a process that does nothing but run the engine."""

import gc
lazy import ctypes

_FEW_ENTRIES = 1_000_000


def tune_for_batches() -> None:
    """Batches make many short-lived objects, and no cycles to look for."""
    gc.freeze()
    gc.set_threshold(200_000)
    # Once glibc has freed a block this large it reuses smaller ones, and stops asking the system for fresh pages.
    bytes(16 << 20)


def give_back_memory(entries: int) -> None:
    """After copying arrays of this length. glibc keeps freed blocks for later, and so would hold large state twice."""
    if entries > _FEW_ENTRIES and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
