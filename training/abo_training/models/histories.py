"""Products that the same shoppers met on any of their days."""

from collections.abc import Mapping
from typing import Any, ClassVar

import polars as pl

from abo_core.compute.arrays import flat, nest, offsets_of
from abo_training.models.cooccurrence import Cooccurrence
from abo_training.preparation.shop import Shop
from abo_training.preparation.spread import Spread, spread_on
from abo_training.preparation.visits import Visits

LONGEST_HISTORY = 500  # products; a shopper's older days are left out


class SameShopper(Cooccurrence):
    """A shopper's days count as one long visit, made on the last of them."""

    when_large: ClassVar[Mapping[str, Any]] = {"enabled": False}

    def visits(self, shop: Shop) -> Spread:
        histories = shop.engine.apply(_join_days, shop.visits.by_shopper, today=shop.today)
        return spread_on(shop.today, shop.engine, histories, shop.visits.hot_keys)


def _join_days(visits: pl.DataFrame, today: int) -> pl.DataFrame:
    visits = (
        visits.filter(pl.col("day") <= today)
        .sort("shopper", "day", descending=True)
        .filter(pl.col("products").cum_sum().over("shopper") <= LONGEST_HISTORY)
    )
    histories = visits.group_by("shopper", maintain_order=True).agg(
        pl.first("day"), pl.sum("products"), entries=pl.col("items").list.len().sum()
    )
    offsets = offsets_of(histories["entries"])
    columns = (nest(offsets, flat(visits[name])).alias(name) for name in Visits._fields[1:])
    return histories.drop("entries").with_columns(columns)
