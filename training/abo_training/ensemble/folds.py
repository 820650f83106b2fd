"""The ensemble's validation folds: the input's last days, with models built on earlier ones."""

import math
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from abo_core.compute.arrays import flat, frozen
from abo_core.compute.jit import Array, kernel
from abo_core.compute.lots import lots
from abo_core.compute.progress import Progress, part_of
from abo_core.compute.siphash import KEY_BYTES, keyed_hash
from abo_core.domain.names import PLACEMENTS, Placement
from abo_core.settings import Settings
from abo_training.engines.base import Dataset, Engine, Shared, Stage
from abo_training.evaluation.answers import answer_pairs, queries, sightings
from abo_training.models import Builder
from abo_training.models.base import Candidates, over_candidates
from abo_training.preparation.shop import Shop, ShopDays
from abo_training.preparation.timeline import Window

LONGEST_PERIOD_DAYS = 14
PERIOD_SHARE = 0.1  # of the visits
ENOUGH_VISITS = 30_000  # with fewer in one period, earlier periods are used too
MOST_PERIODS = 4
LEAST_VISITS = 150
MOST_PRODUCTS = 15_000  # per period; more are sampled

_MOST_QUERIES = 24  # of one visit, on average, as its pairs would grow with its length squared
_UNIT = 2.0**30  # whole numbers add up the same in any order


@dataclass(frozen=True)
class ValidationFold:
    """A held-out period, with candidates that were built from the days before it.

    `gains` has `item`, `other` and a column per placement: the NDCG that `other` would earn at the
    top of the item's list. The row where both are the same product has the item's weight as a
    query.
    """

    shop: Shop
    products: Dataset
    candidates: Mapping[str, Candidates]
    gains: Dataset
    period: Window | None = None  # a fold that was read back from a run has none

    @cached_property
    def visits(self) -> pl.DataFrame:
        """Return one row that says how many visits' worth of queries each placement has."""
        weights = self.shop.engine.gather(_query_weights, self.gains)
        return pl.DataFrame({name: math.fsum(weights[name]) for name in PLACEMENTS})

    def gather(self, stage: Stage, **constants: Any) -> pl.DataFrame:
        engine, item_features = self.shop.engine, self.shop.item_features
        inputs = self.products, self.candidates, self.gains
        return engine.collect(
            over_candidates(engine, stage, *inputs, item_features=item_features, **constants)
        )


def validation_folds(
    days: ShopDays,
    builder: Builder,
    settings: Settings,
    progress: Progress,
) -> Generator[ValidationFold, None, None]:
    """Yield a fold for each validation period, latest first."""
    paired = days.paired
    periods = choose_periods(days.engine, paired) if settings.learning.enabled else []
    for number, period in enumerate(periods):
        shop = days.on(period.first - 1)
        asked = asked_products(shop, paired, period)
        part = part_of(progress, number / len(periods), (number + 1) / len(periods))
        candidates = builder.build(shop, asked, part)
        yield ValidationFold(shop, asked, candidates, gains_of(shop, asked, paired, period), period)


def _query_weights(gains: pl.DataFrame) -> pl.DataFrame:
    return gains.filter(pl.col("item") == pl.col("other"))


def choose_periods(engine: Engine, visits: Dataset) -> list[Window]:
    """Return the validation periods, latest first. At least half the visits precede each."""
    days = engine.gather(_visits_per_day, visits).group_by("day").sum().sort("day", descending=True)
    total = int(days["visits"].sum())
    periods: list[Window] = []
    used = in_period = 0
    last = None
    for day, count in days.iter_rows():
        last, in_period = day if last is None else last, in_period + count
        if 2 * (used + in_period) > total:
            break
        is_long = last - day + 1 >= LONGEST_PERIOD_DAYS
        if in_period >= LEAST_VISITS and (
            is_long or in_period >= min(PERIOD_SHARE * total, ENOUGH_VISITS)
        ):
            periods.append(Window(day, last))
            used, in_period, last = used + in_period, 0, None
            if used >= ENOUGH_VISITS or len(periods) == MOST_PERIODS:
                break
    return periods


def _visits_per_day(visits: pl.DataFrame) -> pl.DataFrame:
    days = visits.select("day", "products").filter(pl.col("products") > 1)
    return days.group_by("day").agg(visits=pl.len())


def asked_products(shop: Shop, visits: Dataset, period: Window) -> Dataset:
    """Return the products seen in the period, or a sample of them by a hash of their id."""
    engine = shop.engine
    seen = engine.apply(_items_in, visits, to="item", period=period)
    products = engine.apply(_with_lot, shop.products, seen)
    share = MOST_PRODUCTS / max(1, int(engine.gather(_count, products)["len"].sum()))
    return engine.apply(_drawn, products, share=share)


def during(visits: pl.DataFrame, period: Window) -> pl.DataFrame:
    return visits.filter(
        pl.col("day").is_between(period.first, period.last), pl.col("products") > 1
    )


def _items_in(visits: pl.DataFrame, period: Window) -> pl.DataFrame:
    return flat(during(visits, period)["items"]).unique().to_frame("item")


def _with_lot(products: pl.DataFrame, seen: pl.DataFrame) -> pl.DataFrame:
    products = products.filter(pl.col("item").is_in(seen["item"].implode()))
    lots = keyed_hash(products["item_id"], bytes(KEY_BYTES)) / 2.0**64
    return products.with_columns(lot=lots, represents_family=False)


def _count(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(pl.len())


def _drawn(products: pl.DataFrame, share: float) -> pl.DataFrame:
    return products.filter(pl.col("lot") < share)


def gains_of(shop: Shop, products: Dataset, visits: Dataset, period: Window) -> Dataset:
    engine = shop.engine
    asked = engine.gather(_items, products)["item"]
    ordered = shop.has_clicks
    partial_gains = engine.apply(
        _gains,
        visits,
        to="item",
        asked=asked,
        period=period,
        item_features=shop.item_features,
        ordered=ordered,
    )
    return engine.apply(_add_up, partial_gains)


def _items(products: pl.DataFrame) -> pl.DataFrame:
    return products.select("item")


def _gains(
    visits: pl.DataFrame, asked: pl.Series, period: Window, item_features: Shared, ordered: bool
) -> pl.DataFrame:
    seen = sightings(during(visits, period))
    parts = []
    for placement in PLACEMENTS:
        table = queries(seen, placement, item_features.records, ordered)
        content = table.select(pl.col("item").cast(pl.Int64).sum().over("visit")).to_series()
        rows = table.lazy().with_columns(
            lot=pl.Series(lots(frozen(table["item"]), frozen(content)))
        )
        # A long visit's queries are sampled, and weighted up.
        is_drawn = pl.col("lot") < _MOST_QUERIES * pl.col("weight")
        asked_rows = rows.filter(pl.col("item").is_in(asked.implode()), is_drawn).with_columns(
            pl.col("weight").clip(1 / _MOST_QUERIES)
        )
        pairs = answer_pairs(asked_rows, rows).select(
            "item", "other", gain=pl.col("weight") / pl.col("ideal")
        )
        weights = asked_rows.select("item", other="item", gain="weight")
        units = (pl.col("gain") * _UNIT).cast(pl.Int64).sum().alias(placement)
        parts.append(_by_pair(pl.concat([pairs, weights]), units))
    return pl.concat(parts, how="diagonal").collect()


def _add_up(gains: pl.DataFrame) -> pl.DataFrame:
    totals = (pl.col(PLACEMENTS).sum() / _UNIT).cast(pl.Float32)
    return _by_pair(gains.lazy(), totals).collect()


def _by_pair(rows: pl.LazyFrame, totals: pl.Expr) -> pl.LazyFrame:
    """Group by `item` and `other`, packed, as one number is grouped faster than two."""
    sums = rows.group_by(pair=_pair(pl.col("item"), pl.col("other"))).agg(totals)
    item, other = pl.col("pair") // 2**32, pl.col("pair") % 2**32
    return sums.with_columns(item=item.cast(pl.Int32), other=other.cast(pl.Int32)).drop("pair")


class Gains:
    """A partition's gains, to be looked up by pair."""

    def __init__(self, table: pl.DataFrame, placements: Sequence[Placement]) -> None:
        keys = _pair(frozen(table["item"]), frozen(table["other"]))
        order = frozen(pl.Series(keys).arg_sort())
        self._keys = frozen(np.append(keys[order], 2**62))
        self._values = {
            name: np.append(frozen(table[name])[order], np.float32(0)) for name in placements
        }

    def of_pairs(self, items: Array, others: Array) -> dict[Placement, Array]:
        """Return the pairs' gains. That of a product with itself is its weight as a query."""
        rows = np.empty(len(items), np.int64)
        _find_pairs(self._keys, _pair(items, others), rows)
        return {name: values[rows] for name, values in self._values.items()}


@kernel
def _find_pairs(keys: Array, wanted: Array, rows: Array) -> None:
    """Wanted pairs of one item are adjacent, so its range of the keys is found only once."""
    item = start = stop = -1
    for at, key in enumerate(wanted):
        if key >> 32 != item:
            item = key >> 32
            start, stop = np.searchsorted(keys, item << 32), np.searchsorted(keys, item + 1 << 32)
        row = start + np.searchsorted(keys[start:stop], key)
        rows[at] = row if keys[row] == key else -1


def _pair(items: Any, others: Any) -> Any:
    """Pack two item numbers into one, as arrays or as Polars expressions."""
    return items * np.int64(2**32) + others
