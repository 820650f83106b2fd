"""Sorting products by a score, with a rule for ties."""

import numpy as np
import polars as pl

from abo_core.compute.arrays import frozen
from abo_core.compute.jit import Array


def best_first(items: Array, scores: Array) -> Array:
    """Return the indices that sort the items by falling score, then by item number.

    Numbering the items in this order settles later ties too.
    """
    keys = (scores.view(np.int32).astype(np.int64) << 32) - items
    return frozen(pl.Series(keys).arg_sort(descending=True))
