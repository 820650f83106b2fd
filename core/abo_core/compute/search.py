"""Binary search, for kernels."""

from typing import Any

import numpy as np

from abo_core.compute.jit import Array, inlined


@inlined
def is_among_sorted(values: Array, start: Any, stop: Any, wanted: Any) -> bool:
    """Say whether `values[start:stop]`, which are in rising order, hold the wanted one."""
    low, high = np.int64(start), np.int64(stop)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] < wanted else (low, middle)
    return bool(low < stop and values[low] == wanted)
