"""Compiling loops with Numba. Kernels release the GIL and are cached on disk.

A kernel cannot allocate: callers pass in its results and scratch space. That lets Numba leave out
reference counting, whose atomic operations otherwise take most of an inner loop's time.
"""

import hashlib
import inspect
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import is_jitted
from numpy.typing import NDArray

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile a function with Numba. Kernels that it calls must be imported by name, above it."""
    return _compile(function, inline="never")


def inlined(function: F) -> F:
    """Compile a small kernel inline, for loops where a call that passes arrays costs too much."""
    return _compile(function, inline="always")


def vectorised(function: F) -> F:
    """Compile a kernel whose sums may be reordered, so its last digits depend on the processor.

    What it calls must be `inlined`. Of two such kernels, the inner one is optimised once alone and
    again in its caller, and a new compilation and a cached one then run different copies.
    """
    return _compile(function, inline="never", fastmath={"reassoc", "contract", "arcp", "nsz"})


def with_fixed_types(function: F) -> F:
    """Wrap a kernel that is always called with the types of its first call.

    Numba otherwise works the types out on each call, which for named tuples takes longer than a
    lookup's own work. With bounds checks on, as in the tests, a change of types is an error.
    """
    dispatcher: Any = function
    compiled: Any = None

    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            compiled = dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return compiled(*arguments)

    def checked_call(*arguments: Any) -> Any:
        result = dispatcher(*arguments)
        assert len(dispatcher.signatures) == 1, dispatcher.signatures
        return result

    return cast(F, checked_call if numba.config.BOUNDSCHECK else call)


def _compile(function: F, **options: Any) -> F:
    function.__qualname__ += "_" + _fingerprint(function)
    options |= {"nogil": True, "error_model": "numpy", "_nrt": False}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return cast(F, numba.njit(**options)(function))


def _fingerprint(function: Callable[..., Any]) -> str:
    """Return a hash of everything that the kernel depends on, to put into its name.

    Numba notices changes to a kernel's own file only. Its cache is named after the kernel, so the
    hash keeps an upgrade from running old code.
    """
    parts = [function.__module__, _digest(inspect.getfile(function))]
    parts.append(os.environ.get("NUMBA_BOUNDSCHECK", ""))
    for name, value in function.__globals__.items():
        if is_jitted(value):
            parts.append(value.py_func.__qualname__)  # which ends in its own fingerprint
        elif isinstance(value, type) and issubclass(value, tuple):
            parts.append(_digest(inspect.getfile(value)))
        elif isinstance(value, int | float | np.dtype):
            parts.append(f"{name}={value}")
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


@cache
def _digest(source: str) -> str:
    return hashlib.sha256(Path(source).read_bytes()).hexdigest()
