"""An order line that was sent again on a later day counts on its first day only."""

import numpy as np
import polars as pl

from abo_core.compute.arrays import flat, frozen, nest, offsets_of


def without_resent(visits: pl.DataFrame) -> pl.DataFrame:
    """Remove resent order lines and the column `orders`. It needs all of a shopper's visits."""
    orders, visits = frozen(flat(visits["orders"])), visits.drop("orders")
    offsets, entries = offsets_of(visits["kinds"].list.len()), np.flatnonzero(orders)
    owners = np.searchsorted(offsets, entries, "right") - 1
    lines = visits.select("shopper", "day")[owners].with_columns(
        entry=entries, visit=owners, order=orders[entries]
    )
    lines = lines.filter((pl.col("day").min() < pl.col("day").max()).over("shopper", "order"))
    if lines.is_empty():
        return visits
    lines = lines.with_columns(item_id=flat(visits["item_ids"]).gather(lines["entry"]))
    resent = lines.filter(pl.col("day") > pl.col("day").min().over("shopper", "order", "item_id"))
    stays = np.ones(len(orders), bool)
    stays[resent["entry"]] = False
    removed = np.bincount(frozen(resent["visit"]), minlength=visits.height).astype(np.int32)
    offsets = offsets - offsets_of(removed)
    lists = visits.select(pl.selectors.list())
    visits = visits.with_columns(
        nest(offsets, flat(column).filter(stays)).alias(column.name) for column in lists
    )
    changed = np.flatnonzero(removed)
    products = visits["item_ids"].gather(changed).list.n_unique()
    return visits.with_columns(
        visits["products"].clone().scatter(changed, products), events=pl.col("events") - removed
    ).filter((pl.col("products") > 0) | (removed == 0))
