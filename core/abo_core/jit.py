"""Compiling loops with Numba. Kernels release the GIL and are cached on disk.

A kernel cannot allocate: callers pass in its results and scratch space. That lets Numba leave out
reference counting, whose atomic operations otherwise take most of an inner loop's time.
"""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import is_jitted
from numpy.typing import NDArray

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Kernels that this one calls must be imported by name, above it."""
    return _compile(function, inline="never")


def inlined(function: F) -> F:
    """A small kernel for inner loops, where a call that passes arrays would cost too much."""
    return _compile(function, inline="always")


def _compile(function: F, inline: str) -> F:
    # Numba notices changes to a kernel's own file only. Its cache is named after the kernel, so
    # putting the files that it draws on into the name keeps an upgrade from running old code.
    imported = sorted(
        value.py_func.__qualname__ + _digest(inspect.getfile(value.py_func))
        for value in function.__globals__.values()
        if is_jitted(value) and value.py_func.__module__ != function.__module__
    )
    function.__qualname__ += "_" + hashlib.sha256(repr(imported).encode()).hexdigest()[:8]
    options = {"nogil": True, "error_model": "numpy", "inline": inline, "_nrt": False}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return cast(F, numba.njit(**options)(function))


@cache
def _digest(source: str) -> str:
    return hashlib.sha256(Path(source).read_bytes()).hexdigest()
