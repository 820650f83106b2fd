"""The shop as it was known at the end of one day: everything that a model may read."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from abo_core.rules import folded
from abo_core.schemas import CATEGORY_SEPARATOR
from abo_core.settings import RuleSettings
from abo_training.engines.base import Dataset, Engine, Shared
from abo_training.kernels.arrays import flat, frozen
from abo_training.preparation.products import Products
from abo_training.preparation.visits import BROWSING, PURCHASE

POPULARITY_HALF_LIFE = 7
RECENT_HALF_LIFE = 1.5
NEVER = 10_000  # the age of a product that nobody has seen
ACTIVITY = ("events", "sales", "popularity", "recent", "last_seen", "first_seen")

# Sums of whole numbers are the same in any order, so partitions and hashes never affect them.
_UNIT = 2.0**30


@dataclass(frozen=True)
class Shop:
    engine: Engine
    products: Dataset  # partitioned by `item`
    visits: Dataset  # each partition holds the visits that touch its products
    facts: Shared  # see `_facts`
    size: int
    today: int
    inputs: frozenset[str]
    rules: RuleSettings

    @property
    def has_clicks(self) -> bool:
        return not self.inputs.isdisjoint(BROWSING)


def shop_on(
    today: int, engine: Engine, products: Products, visits: Dataset, rules: RuleSettings
) -> Shop:
    activity = engine.apply(_activity, visits, to="item", today=today, size=products.size)
    table = engine.apply(_with_activity, products.table, activity)
    return Shop(
        engine=engine,
        products=table,
        visits=engine.apply(_spread, visits, to="shard", today=today, shards=engine.partitions),
        facts=engine.share(engine.apply(_facts, table), products.size),
        size=products.size,
        today=today,
        inputs=products.inputs,
        rules=rules,
    )


def _activity(visits: pl.DataFrame, today: int, size: int) -> pl.DataFrame:
    visits = visits.select("day", "items", "kinds").filter(pl.col("day") <= today)
    items = frozen(flat(visits["items"]), np.intp)
    ages = np.repeat(today - frozen(visits["day"]), frozen(visits["items"].list.len()))
    every_age = np.arange(ages.max(initial=0) + 1)

    def total(weights: np.ndarray) -> np.ndarray:
        sums = np.zeros(size, np.int64)
        np.add.at(sums, items, weights.astype(np.int64))
        return sums

    def decayed(half_life: float) -> np.ndarray:
        return total(np.ceil(_UNIT * 0.5 ** (every_age / half_life)).astype(np.int64)[ages])

    last_seen, first_seen = np.full(size, NEVER, ages.dtype), np.zeros(size, ages.dtype)
    np.minimum.at(last_seen, items, ages)
    np.maximum.at(first_seen, items, ages)
    return pl.DataFrame(
        {
            "item": np.arange(size, dtype=np.int32),
            "events": np.bincount(items, minlength=size),
            "sales": total(frozen(flat(visits["kinds"])) == PURCHASE),
            "popularity": decayed(POPULARITY_HALF_LIFE),
            "recent": decayed(RECENT_HALF_LIFE),
            "last_seen": last_seen,
            "first_seen": first_seen,
        }
    ).filter(pl.col("events") > 0)


def _with_activity(products: pl.DataFrame, activity: pl.DataFrame) -> pl.DataFrame:
    totals = activity.group_by("item").agg(
        pl.col("events", "sales").sum().cast(pl.Int32),
        (pl.col("popularity", "recent").sum() / _UNIT).cast(pl.Float32),
        pl.min("last_seen").cast(pl.Int16),
        pl.max("first_seen").cast(pl.Int16),
    )
    return (
        products.join(totals, on="item", how="left")
        .with_columns(
            pl.col("events", "sales", "popularity", "recent").fill_null(0),
            pl.col("last_seen", "first_seen").fill_null(NEVER),
        )
        .sort("item")
    )


def department() -> pl.Expr:
    """The top level of the category."""
    return folded(pl.col("category").str.splitn(CATEGORY_SEPARATOR, 2).struct.field("field_0"))


def _facts(products: pl.DataFrame) -> pl.DataFrame:
    """What kernels need to know of any product. Names become hashes, and 0 where missing."""

    def code(name: pl.Expr) -> pl.Expr:
        return pl.when(name.is_not_null()).then(name.hash()).otherwise(0)

    return products.select(
        "item",
        code(folded(pl.col("category"))).alias("category"),
        code(department()).alias("department"),
        code(folded(pl.col("colour"))).alias("colour"),
        code(folded(pl.col("brand"))).alias("brand"),
        "family",
        pl.col("price").cast(pl.Float32).fill_null(0),
        *ACTIVITY,
        "adult",
        "recommendable",
    )


def _spread(visits: pl.DataFrame, today: int, shards: int) -> pl.DataFrame:
    """A visit goes once to each partition that holds one of its products."""
    visits = visits.drop("revenue").filter(pl.col("day") <= today, pl.col("products") > 1)
    if shards == 1:
        return visits
    touched = (pl.col("items") % shards).list.unique()
    return visits.with_columns(shard=touched).explode("shard", empty_as_null=False)
