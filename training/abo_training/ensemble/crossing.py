"""Keeping a product of another department or audience off a page, whatever proposed it."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from abo_core.compute.arrays import flat, frozen, offsets_of
from abo_core.compute.jit import Array, inlined
from abo_core.domain.eligibility import is_near, may_meet


class Links(NamedTuple):
    """For each product, the families that shoppers linked to its family, in ascending order."""

    offsets: Array
    families: Array
    are_needed: bool  # False without categories, and for runs of version 0.1.0, which lack links

    @staticmethod
    def of(products: pl.DataFrame) -> "Links":
        if "linked" not in products:
            offsets = offsets_of(np.zeros(products.height, np.int64))
            return Links(offsets, frozen(np.empty(0, np.int32)), False)
        linked = products["linked"]
        return Links(offsets_of(linked.list.len()), frozen(flat(linked), np.int32), True)

    def of_rows(self, rows: slice) -> "Links":
        return self._replace(offsets=self.offsets[rows.start : rows.stop + 1])


@inlined
def may_propose(viewed: Any, other: Any, links: Links, row: int) -> Any:
    is_allowed = is_near(viewed, other) or not links.are_needed
    low, high = links.offsets[row], links.offsets[row + 1]
    while not is_allowed and low < high:
        middle = (low + high) // 2
        is_allowed = links.families[middle] == other.family
        low, high = (middle + 1, high) if links.families[middle] < other.family else (low, middle)
    return is_allowed & may_meet(viewed, other)
