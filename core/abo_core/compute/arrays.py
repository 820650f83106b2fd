"""Between Polars columns and NumPy arrays, without copying.

Arrays come out read-only whether or not they were copied: Numba compiles a kernel anew for each
mix of writable and read-only arguments.
"""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from abo_core.compute.jit import Array


def frozen(values: Array | pl.Series, dtype: Any = None) -> Array:
    plain = values.to_numpy() if isinstance(values, pl.Series) else values
    view = np.ascontiguousarray(plain, dtype).view()
    view.flags.writeable = False
    return view


def offsets_of(lengths: Array | pl.Series) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(frozen(lengths), out=offsets[1:])
    return frozen(offsets)


def flat(lists: pl.Series) -> pl.Series:
    """Return all values of a list column, row after row."""
    return lists.explode(empty_as_null=False, keep_nulls=False)


def nest(offsets: Array, values: Array | pl.Series) -> pl.Series:
    """Return the list column whose row `i` is `values[offsets[i]:offsets[i + 1]]`."""
    child = pl.Series(values).rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    buffers = [None, pa.py_buffer(frozen(offsets, np.int64))]
    layout = pa.large_list(child.type)
    return pl.Series(pa.Array.from_buffers(layout, len(offsets) - 1, buffers, children=[child]))


def text_bytes(texts: pl.Series) -> tuple[Array, Array]:
    """Return `bounds` and `data`, where text `i` is `data[bounds[i] : bounds[i + 1]]` in UTF-8."""
    column = texts.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    _, bounds, data = column.buffers()
    offsets = np.frombuffer(bounds, np.int64)[column.offset : column.offset + len(texts) + 1]
    return frozen(offsets), frozen(np.frombuffer(data or b"", np.uint8))


def rows_of(keys: Array | pl.Series, size: int) -> Array:
    """Return the position among the keys of each number below `size`, or -1 if it is absent."""
    rows = np.full(size, -1, np.int32)
    rows[frozen(keys)] = np.arange(len(keys), dtype=np.int32)
    return frozen(rows)


def distinct(numbers: Array, size: int) -> Array:
    """Return the distinct numbers in rising order. As all are below `size`, no sort is needed."""
    present = np.zeros(size, bool)
    present[numbers] = True
    return frozen(np.flatnonzero(present), np.int32)


def match(wanted: pl.Series, keys: pl.Series) -> Array:
    """Return the position among the keys of each wanted value, or -1 if it is absent."""
    rows = keys.to_frame("key").with_row_index()
    found = wanted.to_frame("key").join(rows, on="key", how="left", maintain_order="left")
    return frozen(found["index"].cast(pl.Int32).fill_null(-1))


class Lists(NamedTuple):
    """Scored lists, end to end: the columns `others` and `scores` as a kernel sees them."""

    offsets: Array
    others: Array
    scores: Array

    @staticmethod
    def of(table: pl.DataFrame, others: str = "others", scores: str = "scores") -> "Lists":
        # Through Arrow, as planning a Polars query takes longer than a small shop's whole table.
        columns = [table[name].rechunk().to_arrow() for name in (others, scores)]
        offsets = columns[0].offsets.to_numpy()
        values = (frozen(column.flatten().to_numpy()) for column in columns)
        return Lists(frozen(offsets - offsets[0]), *values)

    def table(self, keys: pl.Series) -> pl.DataFrame:
        others, scores = nest(self.offsets, self.others), nest(self.offsets, self.scores)
        return pl.DataFrame({"key": keys, "others": others, "scores": scores})
