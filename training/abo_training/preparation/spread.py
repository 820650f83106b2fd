"""Bringing each product's visits together, in the partition of the product."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from abo_core.compute.arrays import nest
from abo_core.compute.jit import Array, kernel
from abo_training.engines.base import Dataset, Engine
from abo_training.preparation.visits import Visits


@dataclass(frozen=True)
class Spread:
    """A hot_keys product has too many visits for one partition, so they stay with their shoppers."""

    by_product: Dataset  # a visit is once in each partition that holds one of its other products
    by_shopper: Dataset  # each once, and those that `with_pairs` leaves out too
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
    """Or each model would copy them."""
    return visits.drop("shard", strict=False).rechunk()


def _spread(visits: pl.DataFrame, today: int, shards: int, hot_keys: list[int]) -> pl.DataFrame:
    visits = with_pairs(visits, today)
    if shards == 1:
        return visits
    own, ends = Visits.of(visits), np.zeros(visits.height + 1, np.int64)
    touched, stays = np.empty(len(own.items), np.int32), np.isin(own.items, hot_keys)
    _list_shards(own, stays, np.full(shards, -1), ends, touched)
    return visits.with_columns(shard=nest(ends, touched[: ends[-1]]))


@kernel
def _list_shards(
    visits: Visits, stays: Array, last_visit: Array, ends: Array, touched: Array
) -> None:
    filled = 0
    for visit in range(len(ends) - 1):
        for at in range(visits.offsets[visit], visits.offsets[visit + 1]):
            if not stays[at]:
                shard = touched[filled] = visits.items[at] % len(last_visit)
                filled += last_visit[shard] != visit
                last_visit[shard] = visit
        ends[visit + 1] = filled
