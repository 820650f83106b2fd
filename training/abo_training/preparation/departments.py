"""Finding the root that a shop's departments lie below, as in `Shop > Women`."""

import polars as pl

from abo_core.domain.names import CATEGORY_SEPARATOR
from abo_training.engines.base import Dataset, Engine

ROOT_SHARE = 0.95  # of the products with a category; a gift card or two may lie outside
_DEEPEST_ROOT = 5


def category_root(engine: Engine, products: Dataset) -> str:
    """Return the longest path that nearly all `folded_category`s lie below, or nothing."""
    root = ""
    for depth in range(1, _DEEPEST_ROOT + 1):
        counts = engine.apply(_count_by_parent, products, to="parent", depth=depth)
        leaders = engine.gather(_most_common, counts)
        best = leaders.drop_nulls().sort("products", "parent").tail(1)
        if best.is_empty() or best["products"].item() < ROOT_SHARE * sum(leaders["total"]):
            break
        root = best["parent"].item()
    return root


def _count_by_parent(products: pl.DataFrame, depth: int) -> pl.DataFrame:
    """A category that has no level below this depth counts under the parent ""."""
    levels = pl.col("folded_category").str.split(CATEGORY_SEPARATOR)
    parent = levels.list.head(depth).list.join(CATEGORY_SEPARATOR)
    categories = products["folded_category"].drop_nulls().value_counts(name="products")
    return categories.select(
        pl.col("products").cast(pl.Int64),
        parent=pl.when(levels.list.len() > depth).then(parent).otherwise(pl.lit("")),
    )


def _most_common(counts: pl.DataFrame) -> pl.DataFrame:
    parents = counts.filter(pl.col("parent") != "").group_by("parent").sum()
    best = parents.sort("products", "parent").select(pl.all().last())
    return best.with_columns(total=pl.lit(counts["products"].sum(), pl.Int64))
