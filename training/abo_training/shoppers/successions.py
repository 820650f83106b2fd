"""Products that shoppers met on the days around a product's: what comes next, and what is near."""

from dataclasses import replace

import numpy as np
import polars as pl

from abo_core.compute.arrays import flat, frozen, offsets_of
from abo_core.compute.jit import Array
from abo_training.engines.base import Dataset
from abo_training.models.cooccurrence import Cooccurrence, HalfLife, Power
from abo_training.models.pairs.index import ENTRY, SIGHTING, UNIT, PairIndex, local_products
from abo_training.preparation.shop import Shop
from abo_training.preparation.spread import spread_on
from abo_training.shoppers.histories import HistoryVisits


class Successions(Cooccurrence):
    """A pair counts 1 over the number of the shopper's visits from one to the other.

    It reads histories, so takes the shop that `with_histories` returns.
    """

    half_life_days: HalfLife = 60
    closeness: Power = 1
    popularity_damping: Power = 0.3
    later: int = 4  # visits that count
    earlier: int | None = None  # the same; with any number, the product's own visit counts too

    def index(
        self, table: pl.DataFrame, sources: pl.Series, item_features: Array, today: int
    ) -> PairIndex:
        items, kinds = frozen(flat(table["items"])), frozen(flat(table["kinds"]))
        visits = HistoryVisits.of(
            offsets_of(table["items"].list.len()), frozen(flat(table["first"]))
        )
        local, products = local_products(items, item_features, self.popularity_damping)
        sizes, numbers = np.diff(visits.starts), np.arange(len(visits.rows))
        newest, oldest = visits.row_starts[visits.rows], visits.row_starts[visits.rows + 1] - 1
        visit_of, steps = np.repeat(numbers, sizes), oldest - numbers

        weights = self.visit_weights(today - visits.days, sizes)[visit_of]
        weights *= np.array(self.kind_weights())[kinds] * products["scale"][items]
        is_entry = weights > 0
        entries, entry_starts = np.empty(is_entry.sum(), ENTRY), offsets_of(is_entry)[visits.starts]
        entries["product"] = products["local"][items[is_entry]]
        entries["weight"] = np.maximum(weights[is_entry] * UNIT, 1)
        entries["first"] = entries["last"] = steps[visit_of[is_entry]]

        around = np.empty(len(numbers), SIGHTING)
        last = numbers - 1 if self.earlier is None else np.minimum(numbers + self.earlier, oldest)
        around["start"] = entry_starts[np.maximum(numbers - self.later, newest)]
        around["stop"], around["shopper"], around["step"] = (
            entry_starts[last + 1],
            visits.rows + 1,
            steps,
        )
        is_wanted = np.zeros(len(item_features), bool)
        is_wanted[frozen(sources)] = True
        sighted = np.flatnonzero(is_wanted[items] & (around["start"] < around["stop"])[visit_of])
        by_item = frozen(pl.Series(items[sighted].astype(np.int64) << 32 | sighted).sort())
        counts = np.bincount(by_item >> 32)
        present = np.flatnonzero(counts)
        sightings = around.take(visit_of[by_item & 0xFFFFFFFF])
        offsets = np.append(0, np.cumsum(counts[present]))
        return PairIndex(local, products["local"][present], offsets, sightings, entries)


def with_histories(shop: Shop, histories: Dataset) -> Shop:
    """Return the shop whose pairs are counted in the histories of returning shoppers."""
    as_visits = shop.engine.apply(_as_visits, histories)
    rules = shop.rules.model_copy(update={"cross_category_shoppers": 1})  # the ranker weighs them
    paired = spread_on(shop.today, shop.engine, as_visits, shop.visits.hot_keys)
    return replace(shop, paired_visits=paired, rules=rules)


def _as_visits(histories: pl.DataFrame) -> pl.DataFrame:
    days = pl.col("days")
    return histories.filter(days.list.first() > days.list.last()).select(
        "shopper",
        "items",
        "kinds",
        day=days.list.first().cast(pl.Int32),
        products=days.list.len(),
        first=days,
        last=days,
    )
