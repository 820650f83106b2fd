"""Categories that people buy again, such as nappies."""

import polars as pl

LEAST_SHOPPERS, LEAST_SHARE = 10, 0.2  # who bought again on a later day


def bought_again(purchases: pl.DataFrame, products: pl.DataFrame) -> pl.DataFrame:
    """Return each `folded_category` that is bought again, with the median `days` in between."""
    days = pl.col("day").unique().sort()
    return (
        purchases.join(products.select("item", "folded_category").drop_nulls(), on="item")
        .group_by("folded_category", "shopper")
        .agg(gap=days.diff().median())
        .group_by("folded_category")
        .agg(again=pl.count("gap"), share=pl.count("gap") / pl.len(), days=pl.median("gap"))
        .filter(pl.col("again") >= LEAST_SHOPPERS, pl.col("share") >= LEAST_SHARE)
        .drop("again", "share")
        .sort("folded_category")
    )
