"""Joins small blocks of rows into batches large enough to amortise the cost per batch."""

from collections.abc import Iterable, Iterator

import polars as pl

from abo_training.sources.piece import BATCH_ROWS

_BATCH_BYTES = 128 << 20


def in_batches(blocks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    held: list[pl.DataFrame] = []
    rows = size = 0
    for block in blocks:
        if rows and (rows + block.height > BATCH_ROWS or size > _BATCH_BYTES):
            yield pl.concat(held)
            held, rows, size = [], 0, 0
        held.append(block)
        rows, size = rows + block.height, size + int(block.estimated_size())
    if rows:
        yield pl.concat(held)
