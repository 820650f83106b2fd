"""What every engine does with a partition's table: route its rows, map it, lay it out."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl
import pyarrow as pa

from abo_core.compute.jit import Array


def destinations(table: pl.DataFrame, key: str, partitions: int) -> dict[int, pl.Series]:
    """Return the indices of the rows that go to each partition."""
    routes = table.select(key).with_row_index()
    if isinstance(table[key].dtype, pl.List):
        routes = routes.explode(key, empty_as_null=False)
    keys = pl.col(key) if routes[key].dtype.is_integer() else pl.col(key).hash()
    shares = routes.group_by(keys % partitions).agg("index")
    return dict(zip(shares[key], shares["index"], strict=True))


def joined(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat([table for table in tables if table.height] or tables[:1])


def mapped_table(path: Path) -> pl.DataFrame:
    """Memory-map an Arrow file, so that a stage pays only for the columns that it touches."""
    with pa.memory_map(str(path)) as file:
        return from_ipc(file)


def from_ipc(source: bytes | pa.NativeFile) -> pl.DataFrame:
    return cast(pl.DataFrame, pl.from_arrow(pa.ipc.open_file(source).read_all(), rechunk=False))


def as_records(parts: Iterator[pl.DataFrame], size: int, path: Path | None = None) -> Array:
    """Return records indexed by `item`, held in memory or in a file for `mapped_records`."""
    first = next(parts)
    layout = np.dtype([(c.name, c.to_numpy().dtype) for c in first.clear().drop("item")], True)
    if path is None:
        records = np.zeros(size, layout)
    else:
        records = np.lib.format.open_memmap(path, "w+", layout, (size,))
    for rows in chain([first], parts):
        items = rows["item"].to_numpy()
        for name in layout.names or ():
            records[name][items] = rows[name].to_numpy()
    records.flags.writeable = False
    return records


def mapped_records(path: Path) -> Array:
    return np.asarray(np.load(path, mmap_mode="r"))
