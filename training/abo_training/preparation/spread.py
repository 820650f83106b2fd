"""Shuffles visits so that each product's partition holds all the visits with that product."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from abo_core.compute.arrays import nest
from abo_core.compute.jit import Array, kernel
from abo_training.engines.base import Dataset, Engine
from abo_training.preparation.visits import Visits


@dataclass(frozen=True)
class Spread:
    """The visits, partitioned both by product and by shopper.

    A hot key is a product with too many visits for one partition, so they stay with their shoppers.
    """

    by_product: Dataset  # a visit is once in each partition of its products, except hot keys
    by_shopper: Dataset  # every visit once, including those that `with_pairs` leaves out
    hot_keys: list[int]


def spread(engine: Engine, visits: Dataset, today: int, hot_keys: list[int]) -> Spread:
    shards = engine.apply(
        _spread, visits, to="shard", today=today, shards=engine.partitions, hot_keys=hot_keys
    )
    return Spread(engine.apply(_in_one_piece, shards), visits, hot_keys)


def with_pairs(visits: pl.DataFrame, today: int) -> pl.DataFrame:
    return visits.select("shopper", "day", "products", *Visits._fields[1:]).filter(
        pl.col("day") <= today, pl.col("products") > 1
    )


def _in_one_piece(visits: pl.DataFrame) -> pl.DataFrame:
    """Make the visits contiguous in memory once, so that each model need not copy them."""
    return visits.drop("shard", strict=False).rechunk()


def _spread(visits: pl.DataFrame, today: int, shards: int, hot_keys: list[int]) -> pl.DataFrame:
    visits = with_pairs(visits, today)
    if shards == 1:
        return visits
    arrays, ends = Visits.of(visits), np.zeros(visits.height + 1, np.int64)
    touched, is_hot_key = np.empty(len(arrays.items), np.int32), np.isin(arrays.items, hot_keys)
    _list_shards(arrays, is_hot_key, np.full(shards, -1), ends, touched)
    return visits.with_columns(shard=nest(ends, touched[: ends[-1]]))


@kernel
def _list_shards(
    visits: Visits, is_hot_key: Array, last_visit: Array, ends: Array, touched: Array
) -> None:
    filled = 0
    for visit in range(len(ends) - 1):
        for at in range(visits.offsets[visit], visits.offsets[visit + 1]):
            if not is_hot_key[at]:
                shard = touched[filled] = visits.items[at] % len(last_visit)
                filled += last_visit[shard] != visit
                last_visit[shard] = visit
        ends[visit + 1] = filled
