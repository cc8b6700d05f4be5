"""Compile functions with numba, and keep the machine code between runs."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile at first use. Arithmetic is strict IEEE, so results do not depend on the processor's vector width."""
    return _cached(function)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compiled`, for a function that allocates nothing. It counts no references, which makes views free."""
    return _cached(function, _nrt=False)


def step[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of a `kernel`. Only compiled code can call it, and it is cached within its callers."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


def _cached[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    # numba notices edits to a function's own file only. A name that changes with its neighbours covers its callees.
    function.__qualname__ += f"_{_checksum(Path(function.__code__.co_filename).parent):08x}"
    options |= {"nogil": True, "no_cfunc_wrapper": True}
    try:
        return cast(Function, numba.njit(cache=True, error_model="numpy", **options)(function))
    except RuntimeError:  # neither the install nor the user's cache folder can be written
        return cast(Function, numba.njit(error_model="numpy", **options)(function))


@cache
def _checksum(folder: Path) -> int:
    paths = sorted({*folder.glob("*.py"), *Path(__file__).with_name("priors").glob("*.py"), Path(__file__)})
    return zlib.crc32(b"".join(path.read_bytes() for path in paths))
