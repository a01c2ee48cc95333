"""Compiling a kernel once, and keeping it on disk."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# numba notices a change to a function's own file only, and kernels take in these.
_TAKEN_IN = "simd.py", "compiling.py", "matrix.py", "byte_matrix.py"
_SHARED = hashlib.sha256(b"".join(Path(__file__).with_name(n).read_bytes() for n in _TAKEN_IN))


def kernel(function: F) -> F:
    """Callable from Python, and from several threads at once."""
    function.__qualname__ += f"_{_SHARED.hexdigest()[:8]}"  # the cache's files are named after it
    try:
        return cast(F, numba.njit(function, nogil=True, error_model="numpy", cache=True))
    except RuntimeError:  # there is no folder that the cache could be written to
        return cast(F, numba.njit(function, nogil=True, error_model="numpy"))


def inlined(function: F) -> F:
    """A part of kernels."""
    # Without the runtime, its arrays' references are not counted, which would take atomic instructions.
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
    return cast(F, numba.njit(function, error_model="numpy", **options))
