"""The first half of a distributed sort: each partition takes a range, between sampled bounds."""

import numpy as np
import polars as pl

from abo_core.compute.arrays import offsets_of
from abo_training.engines.base import Dataset, Engine

_SAMPLED_PER_PARTITION = 200


def in_ranges(engine: Engine, rows: Dataset, key: str) -> tuple[Dataset, list[int]]:
    """Partition the rows by ranges of `key`. Return them, and each partition's row offset."""
    sample, parts = engine.gather(_sample, rows, key=key)[key].sort(), engine.partitions
    bounds = sample.gather(np.arange(1, parts if len(sample) else 0) * len(sample) // parts)
    ranged = engine.apply(_with_range, rows, to="range", key=key, bounds=bounds)
    sizes = engine.gather(_size, ranged, engine.positions()).sort("partition")["size"]
    return ranged, offsets_of(sizes).tolist()


def _sample(rows: pl.DataFrame, key: str) -> pl.DataFrame:
    return rows.select(key).bottom_k(_SAMPLED_PER_PARTITION, by=pl.col(key).hash(1))


def _with_range(rows: pl.DataFrame, key: str, bounds: pl.Series) -> pl.DataFrame:
    return rows.with_columns(range=bounds.search_sorted(rows[key]))


def _size(rows: pl.DataFrame, position: pl.DataFrame) -> pl.DataFrame:
    return position.with_columns(size=pl.lit(rows.height, pl.Int64))
