"""Adding each model's best sold-out candidates, which servers show once those are back in stock."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from abo_core.compute.arrays import Lists, distinct, frozen, match, offsets_of, rows_of
from abo_core.compute.jit import Array, kernel
from abo_core.domain.eligibility import SOLD_OUT
from abo_training.engines.base import Dataset, Engine, Shared, select
from abo_training.models import added_models
from abo_training.models.base import SOLD_OUT_CANDIDATES, Candidates
from abo_training.models.own import checked
from abo_training.models.walks import with_steps_fetched
from abo_training.preparation.products import NumberedProducts
from abo_training.preparation.shop import Shop, with_stock_reversed


def with_sold_out(shop: Shop, built: Mapping[str, Candidates]) -> dict[str, Candidates]:
    """A second pass finds them, so that they take no place from the products that can be bought."""
    engine, reversed_shop = shop.engine, with_stock_reversed(shop)
    sold_out: dict[str, Candidates] = {}

    def build(name: str) -> Candidates | None:
        usual = built[name].model
        model = usual.model_copy(update={"candidates": min(usual.candidates, SOLD_OUT_CANDIDATES)})
        if model.is_symmetric:
            return Candidates(model, _mirrored(shop, built[name].table))
        if (table := model.build_sold_out(reversed_shop, built, sold_out)) is None:
            return None
        if name in added_models():
            table = engine.apply(checked, table, name=name, model=model, size=shop.size)
            table = engine.apply(_only_sold_out, table, features=shop.item_features)
        return Candidates(model, table)

    def joined(name: str) -> Candidates:
        usual = built[name]
        return Candidates(usual.model, engine.apply(_joined, usual.table, sold_out[name].table))

    for is_derived in (False, True):
        names = [name for name in built if bool(built[name].model.builds_on) == is_derived]
        wave = [(built[name].model, reversed_shop.products) for name in names]
        sold_out |= with_steps_fetched(reversed_shop, wave, built, sold_out)
        found = zip(names, engine.side_by_side(build, names), strict=True)
        sold_out |= {name: candidates for name, candidates in found if candidates}
    return {
        **built,
        **dict(zip(sold_out, engine.side_by_side(joined, list(sold_out)), strict=True)),
    }


def without_sold_out(engine: Engine, products: NumberedProducts, table: Dataset) -> Dataset:
    """Return a stored model's candidates as they were before `with_sold_out`."""
    if not products.left_out[SOLD_OUT]:
        return table
    stock = engine.apply(select, products.table, columns=["item", "sold_out"])
    return engine.apply(_in_stock, table, stock=engine.share(stock, products.size))


def _in_stock(table: pl.DataFrame, stock: Shared) -> pl.DataFrame:
    lists = Lists.of(table)
    kept = ~stock.records["sold_out"][lists.others]
    offsets = offsets_of(kept)[lists.offsets]
    return Lists(offsets, lists.others[kept], lists.scores[kept]).table(table["key"])


def _mirrored(shop: Shop, table: Dataset) -> Dataset:
    """Give each product the sold-out ones in whose own lists it stands."""
    pairs = shop.engine.apply(_pairs_from_sold_out, table, to="key", features=shop.item_features)
    return shop.engine.apply(_best_pairs, pairs)


def _pairs_from_sold_out(table: pl.DataFrame, features: Shared) -> pl.DataFrame:
    rows = table.filter(features.records["sold_out"][table["key"].to_numpy()])
    pairs = rows.select(key="others", others="key", scores="scores")
    return pairs.explode("key", "scores").drop_nulls()


def _best_pairs(pairs: pl.DataFrame) -> pl.DataFrame:
    pairs = pairs.sort("key", "scores", "others", descending=[False, True, False])
    best = pl.col("others", "scores").head(SOLD_OUT_CANDIDATES)
    return pairs.group_by("key", maintain_order=True).agg(best)


def _only_sold_out(table: pl.DataFrame, features: Shared) -> pl.DataFrame:
    """A model that someone added may pay no heed to stock."""
    pairs = table.select("key", "others", "scores").explode("others", "scores").drop_nulls("others")
    return _best_pairs(pairs.filter(features.records["sold_out"][pairs["others"].to_numpy()]))


def _joined(usual: pl.DataFrame, sold_out: pl.DataFrame) -> pl.DataFrame:
    """Each row's sold-out candidates follow its others."""
    if sold_out.is_empty():
        return usual
    keys = pl.concat([usual["key"], sold_out["key"].cast(usual["key"].dtype)])
    if keys.dtype.is_integer():  # products' numbers need no hashing
        size = int(frozen(keys).max()) + 1
        keys = pl.Series(distinct(frozen(keys), size), dtype=keys.dtype)
        places = [frozen(rows_of(table["key"], size)[frozen(keys)]) for table in (usual, sold_out)]
    else:
        keys = keys.unique().sort()
        places = [match(keys, table["key"]) for table in (usual, sold_out)]
    parts = list(zip(map(Lists.of, (usual, sold_out)), places, strict=True))
    lengths = [np.append(np.diff(lists.offsets), 0)[rows] for lists, rows in parts]
    offsets = offsets_of(lengths[0] + lengths[1])
    others, scores = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
    for (lists, rows), starts in zip(parts, (offsets, offsets[:-1] + lengths[0]), strict=True):
        _copy_rows(lists, rows, frozen(starts), others, scores)
    return Lists(offsets, others, scores).table(keys)


@kernel
def _copy_rows(lists: Lists, rows: Array, starts: Array, others: Array, scores: Array) -> None:
    for number, row in enumerate(rows):
        first = lists.offsets[max(row, 0)]
        for at in range(lists.offsets[row + 1] - first):  # none for the row -1
            others[starts[number] + at] = lists.others[first + at]
            scores[starts[number] + at] = lists.scores[first + at]
