"""The shop as it was known at the end of one day: everything that a model may read."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from abo_core.compute.arrays import frozen
from abo_core.compute.jit import Array, kernel
from abo_core.compute.prefetch import prefetch
from abo_core.domain.names import CATEGORY_SEPARATOR
from abo_core.domain.schemas import NEVER, POPULARITY_HALF_LIFE
from abo_core.domain.variety import appearance
from abo_core.settings import RuleSettings
from abo_training.engines.base import Dataset, Engine, Shared
from abo_training.preparation.embeddings import Embeddings
from abo_training.preparation.follow_ups import with_follow_ups
from abo_training.preparation.links import with_links
from abo_training.preparation.products import NumberedProducts
from abo_training.preparation.spread import Spread, spread, spread_on
from abo_training.preparation.visits import BROWSING, PURCHASE, Visits

RECENT_HALF_LIFE = 1.5
HOT_KEY_SHARE = 0.25  # of the events of a partition's products
ACTIVITY = ("events", "sales", "popularity", "recent", "last_seen", "first_seen")

# Sums of whole numbers are the same in any order, so partitions and hashes never affect them.
_UNIT = 2.0**30
_SUMS = np.dtype(list(zip(ACTIVITY, ("i4", "i4", "i8", "i8", "i4", "i4"), strict=True)))


@dataclass(frozen=True)
class Shop:
    engine: Engine
    products: Dataset  # partitioned by `item`
    visits: Spread
    paired_visits: Spread  # what pairs are counted in: the visits, with any follow-up orders
    item_features: Shared  # see `_item_features`
    size: int
    today: int
    inputs: frozenset[str]
    rules: RuleSettings
    embeddings: Embeddings | None = None

    @property
    def has_clicks(self) -> bool:
        return not self.inputs.isdisjoint(BROWSING)


class ShopDays:
    """Gives the shop as it was known on any day. All days share one shuffle of the visits."""

    def __init__(
        self, engine: Engine, products: NumberedProducts, visits: Dataset, rules: RuleSettings
    ) -> None:
        self.engine, self._products, self._visits, self._rules = engine, products, visits, rules
        self._table = engine.apply(_with_codes, products.table)
        self.paired = with_follow_ups(engine, visits, products.inputs)
        self._hot_keys: list[int] = []  # of the first day asked for; they never affect a result
        self._sent: dict[Dataset, Dataset] = {}

    def on(self, today: int) -> Shop:
        engine, products, visits = self.engine, self._products, self._visits
        activity = engine.apply(_activity, visits, to="item", today=today, size=products.size)
        table = engine.apply(_with_activity, self._table, activity)
        if not self._sent:
            if engine.partitions > 1:
                self._hot_keys = engine.gather(_hot_keys, table)["item"].sort().to_list()
            tables = dict.fromkeys([visits, self.paired])
            self._sent = {rows: spread(engine, rows, self._hot_keys) for rows in tables}
        item_features = engine.share(engine.apply(_item_features, table), products.size)
        spreads = {
            rows: spread_on(today, engine, rows, self._hot_keys, sent)
            for rows, sent in self._sent.items()
        }
        if "category" in products.inputs:
            least = self._rules.cross_category_shoppers
            table = with_links(
                engine, table, self.paired, item_features, products.size, today, least
            )
        return Shop(
            engine=engine,
            products=table,
            visits=spreads[visits],
            paired_visits=spreads[self.paired],
            item_features=item_features,
            size=products.size,
            today=today,
            inputs=products.inputs,
            rules=self._rules,
            embeddings=products.embeddings,
        )


def with_stock_reversed(shop: Shop) -> Shop:
    """Return the shop in which models propose the sold-out products, and only those."""
    return with_products(shop, shop.engine.apply(_stock_reversed, shop.products))


def with_products(shop: Shop, products: Dataset) -> Shop:
    item_features = shop.engine.share(shop.engine.apply(_item_features, products), shop.size)
    return replace(shop, products=products, item_features=item_features)


def _stock_reversed(products: pl.DataFrame) -> pl.DataFrame:
    return products.with_columns(recommendable="sold_out")


def stored_shop(
    engine: Engine, products: Dataset, size: int, inputs: frozenset[str], rules: RuleSettings
) -> Shop:
    """Return a shop made from a run's stored products. It has no visits, but is enough to rank."""
    products = engine.apply(_with_codes, products)
    item_features = engine.share(engine.apply(_item_features, products), size)
    no_visits = Spread(Dataset(), Dataset(), [])
    return Shop(engine, products, no_visits, no_visits, item_features, size, 0, inputs, rules)


def _activity(visits: pl.DataFrame, today: int, size: int) -> pl.DataFrame:
    ages = frozen(today - frozen(visits["day"]))
    every_age = np.arange(ages.max(initial=0) + 1)[:, None]
    decay = np.ceil(_UNIT * 0.5 ** (every_age / [POPULARITY_HALF_LIFE, RECENT_HALF_LIFE]))
    sums = np.zeros(size, _SUMS)
    _add_up(Visits.of(visits), ages, decay.astype(np.int64), sums)
    items = np.flatnonzero(sums["events"]).astype(np.int32)
    return pl.DataFrame({"item": items} | {name: sums[name][items] for name in ACTIVITY})


@kernel
def _add_up(visits: Visits, ages: Array, decay: Array, sums: Array) -> None:
    for visit, age in enumerate(ages):
        if age < 0:  # has not happened yet
            continue
        for at in range(visits.offsets[visit], visits.offsets[visit + 1]):
            prefetch(sums, visits.items[min(at + 16, len(visits.items) - 1)])
            totals = sums[visits.items[at]]
            totals.last_seen = min(totals.last_seen, age) if totals.events else age
            totals.first_seen = max(totals.first_seen, age)
            totals.events += 1
            totals.sales += visits.kinds[at] == PURCHASE
            totals.popularity += decay[age, 0]
            totals.recent += decay[age, 1]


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


def _with_codes(products: pl.DataFrame) -> pl.DataFrame:
    """Add the names that kernels compare, as hashes, or 0 where missing."""
    names = {
        "category": pl.col("folded_category"),
        "parent": pl.col("folded_category").str.extract(f"^(.+){CATEGORY_SEPARATOR}"),
        "department": pl.col("department"),
        "appearance": appearance(products.columns),
        "colour": pl.col("folded_colour"),
        "brand": pl.col("folded_brand"),
        "first_word": pl.coalesce("brand", "title").str.extract(r"(\w+)").str.to_lowercase(),
    }
    hashes = (
        pl.when(name.is_not_null()).then(name.hash()).otherwise(0) for name in map(pl.col, names)
    )
    return products.with_columns(codes=products.select(**names).select(hashes).to_struct())


def _item_features(products: pl.DataFrame) -> pl.DataFrame:
    # A run in format 1 has none of these, and only a shop that tracks has the last.
    audience, sold_out, is_explored = (
        pl.col(name) if name in products else pl.lit(0)
        for name in ("audience", "sold_out", "is_explored")
    )
    return products.select(
        "item",
        pl.col("codes").struct.unnest(),
        "family",
        pl.col("price").cast(pl.Float32).fill_null(0),
        *ACTIVITY,
        audience.cast(pl.UInt8).alias("audience"),
        "adult",
        pl.col("family_id").is_not_null().alias("is_variant"),
        "recommendable",
        sold_out.cast(pl.Boolean).alias("sold_out"),
        is_explored.cast(pl.Boolean).alias("is_explored"),
    )


def _hot_keys(products: pl.DataFrame) -> pl.DataFrame:
    return products.filter(pl.col("events") > HOT_KEY_SHARE * pl.col("events").sum()).select("item")
