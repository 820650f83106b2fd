"""Each product's most recent sessions, and each session's products.

Sessions are numbered from the newest, so every product's are in rising order.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from abo_core.compute.arrays import flat, frozen, offsets_of, text_bytes
from abo_core.compute.jit import Array, kernel

# A run's two tables. The first has a row for every product, in the order of `item`.
PRODUCTS, VISITS = TABLES = "sessions/products", "sessions/visits"
PRODUCT_SCHEMA = pl.Schema(
    {
        "item_id": pl.String(),
        "department": pl.UInt32(),  # a hash, or 0 for none
        "adult": pl.Boolean(),
        "recommendable": pl.Boolean(),
        "sessions": pl.List(pl.UInt32()),
    }
)
VISIT_SCHEMA = pl.Schema({"items": pl.List(pl.Int32())})  # each once, in the order first met
LONGEST_SESSION = 50  # products; a longer visit keeps its last


class SessionIndex(NamedTuple):
    id_bounds: Array
    id_bytes: Array
    facts: Array
    posting_offsets: Array
    postings: Array
    session_offsets: Array
    session_items: Array

    @staticmethod
    def of(products: pl.DataFrame, visits: pl.DataFrame) -> "SessionIndex":
        facts = products.select("department", "adult", "recommendable").to_numpy(structured=True)
        lists = products["sessions"], visits["items"]
        pairs = (own for column in lists for own in (offsets_of(column.list.len()), flat(column)))
        return SessionIndex(*text_bytes(products["item_id"]), frozen(facts), *map(frozen, pairs))

    @staticmethod
    def mapped(folder: Path) -> "SessionIndex":
        files = (folder / f"{name}.npy" for name in SessionIndex._fields)
        return SessionIndex(*(np.asarray(np.load(file, mmap_mode="r")) for file in files))

    def save(self, folder: Path) -> None:
        for name, values in self._asdict().items():
            np.save(folder / f"{name}.npy", values)

    def numbers(self, ids: Sequence[str]) -> list[int]:
        """-1 for an id that the index lacks."""
        bounds, data = self.id_bounds, self.id_bytes
        return [_find(bounds, data, np.frombuffer(own.encode(), np.uint8)) for own in ids]

    def ids(self, numbers: Array) -> list[str]:
        data = self.id_bytes.data
        starts = self.id_bounds[numbers]
        stops = self.id_bounds[numbers + 1]
        return [
            str(data[a:b], "utf-8") for a, b in zip(starts.tolist(), stops.tolist(), strict=True)
        ]


@kernel
def _find(bounds: Array, data: Array, wanted: Array) -> int:
    """Products are numbered in the order of their ids' bytes."""
    low, high = 0, len(bounds) - 1
    while low < high:
        middle = (low + high) // 2
        start, length = bounds[middle], bounds[middle + 1] - bounds[middle]
        order = length - len(wanted)
        for at in range(min(length, len(wanted))):
            if data[start + at] != wanted[at]:
                order = np.int64(data[start + at]) - np.int64(wanted[at])
                break
        if order == 0:
            return middle
        low, high = (middle + 1, high) if order < 0 else (low, middle)
    return -1
