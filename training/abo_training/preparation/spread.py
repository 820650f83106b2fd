"""Shuffles visits so that each product's partition holds all the visits with that product."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from abo_core.compute.arrays import nest
from abo_core.compute.jit import Array, kernel
from abo_training.engines.base import ADDRESS, Dataset, Engine
from abo_training.preparation.visits import Visits


@dataclass(frozen=True)
class Spread:
    """The visits, partitioned both by product and by shopper.

    A hot key is a product with too many visits for one partition, so they stay with their shoppers.
    """

    by_product: Dataset  # a visit is once in each partition of its products, except hot keys
    by_shopper: Dataset  # every visit once, including those that `with_pairs` leaves out
    hot_keys: list[int]


def spread(engine: Engine, visits: Dataset, hot_keys: list[int]) -> Dataset:
    """Send each visit with pairs to the partitions of its products, whatever its day."""
    if engine.partitions == 1:
        return visits
    return engine.apply(_addressed, visits, to=ADDRESS, shards=engine.partitions, hot_keys=hot_keys)


def spread_on(
    today: int, engine: Engine, visits: Dataset, hot_keys: list[int], sent: Dataset | None = None
) -> Spread:
    """Return the visits up to a day. `sent` is their `spread`, if another day has needed it."""
    sent = sent or spread(engine, visits, hot_keys)
    return Spread(engine.apply(_in_one_piece, sent, today=today), visits, hot_keys)


def with_pairs(visits: pl.DataFrame, today: int | None = None) -> pl.DataFrame:
    return visits.select("shopper", "day", "products", *Visits._fields[1:]).filter(
        pl.col("products") > 1, today is None or pl.col("day") <= today
    )


def _in_one_piece(visits: pl.DataFrame, today: int) -> pl.DataFrame:
    """Make the visits contiguous in memory once, so that each model need not copy them."""
    return with_pairs(visits, today).rechunk()


def _addressed(visits: pl.DataFrame, shards: int, hot_keys: list[int]) -> pl.DataFrame:
    visits = with_pairs(visits)
    arrays, ends = Visits.of(visits), np.zeros(visits.height + 1, np.int64)
    touched, is_hot_key = np.empty(len(arrays.items), np.int32), np.isin(arrays.items, hot_keys)
    _list_shards(arrays, is_hot_key, np.full(shards, -1), ends, touched)
    return visits.with_columns(nest(ends, touched[: ends[-1]]).alias(ADDRESS))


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
