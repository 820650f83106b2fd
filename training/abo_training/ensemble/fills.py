"""What short lists are filled with: the popular products of the category, its parents, the shop."""

import polars as pl

from abo_core.compute.arrays import frozen, match
from abo_core.compute.jit import Array
from abo_core.domain.names import CATEGORY_SEPARATOR, MAX_LIST_LENGTH
from abo_core.storage.run import FILL_SCHEMA
from abo_training.engines.base import Dataset
from abo_training.models.base import group_key
from abo_training.models.groups import UNSEEN_SCORE, WHOLE_SHOP, best_per_group
from abo_training.preparation.shop import Shop

FILL_LENGTH = MAX_LIST_LENGTH + 1
DEEPEST_PARENT = 8
_CATEGORY = group_key(pl.col("folded_category"))


def build_fills(shop: Shop) -> Dataset:
    memberships = shop.engine.apply(_memberships, shop.products)
    score = pl.col("popularity") + UNSEEN_SCORE
    return best_per_group(shop.engine, memberships, pl.col("group"), score, FILL_LENGTH)


def for_the_run(fills: pl.DataFrame) -> pl.DataFrame:
    parts = pl.col("key").str.splitn(":", 2).struct
    table = fills.with_columns(category=parts[1].fill_null(""), adult=parts[0] == "adult")
    return table.select(FILL_SCHEMA.names())


def groups_of(products: pl.DataFrame) -> pl.DataFrame:
    """For each of the products' categories: itself, its parents (nearest first), then the shop."""
    leaves = products.select("folded_category", "adult").unique()
    levels = pl.col("folded_category").str.split(CATEGORY_SEPARATOR)
    parents = (
        pl.when(levels.list.len() > depth).then(
            levels.list.head(depth).list.join(CATEGORY_SEPARATOR)
        )
        for depth in range(DEEPEST_PARENT, 0, -1)
    )
    chain = pl.concat_list(_CATEGORY, *map(group_key, parents), WHOLE_SHOP).list.drop_nulls()
    return (
        leaves.with_columns(group=chain)
        .explode("group")
        .select("group", "folded_category", "adult")
    )


def _memberships(products: pl.DataFrame) -> pl.DataFrame:
    members = products.select("item", "folded_category", "adult", "recommendable", "popularity")
    return members.join(groups_of(products), on=["folded_category", "adult"], nulls_equal=True)


def fill_rows(products: pl.DataFrame, fills: pl.DataFrame) -> Array:
    """[product, step]: the rows of `fills` to draw from, or -1. The last step is the shop's."""
    groups = groups_of(products)
    steps = (
        groups.with_columns(row=match(groups["group"], fills["key"]))
        .group_by("folded_category", "adult")
        .agg(pl.col("row").reverse())
    )
    depth = steps.select(pl.col("row").list.len().max()).item() or 1
    columns = [
        pl.col("row").list.get(step, null_on_oob=True).fill_null(-1).alias(str(step))
        for step in reversed(range(depth))
    ]
    rows = products.select("folded_category", "adult").join(
        steps.select("folded_category", "adult", *columns),
        on=["folded_category", "adult"],
        how="left",
        nulls_equal=True,
        maintain_order="left",
    )
    return frozen(rows.drop("folded_category", "adult").to_numpy(), "i4")
