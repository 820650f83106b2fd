"""Which embeddings add up to a product's, and where products stand in the taxonomy."""

from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from abo_core.compute.arrays import flat, frozen, offsets_of
from abo_core.compute.jit import Array
from abo_core.compute.siphash import KEY_BYTES, keyed_hash
from abo_core.domain.names import CATEGORY_SEPARATOR

Feature = Literal["category", "family", "brand", "price"]
DEEPEST = 4  # levels of a category that count, the lowest included
PRODUCT_COLUMNS = (
    "item",
    "item_id",
    "folded_category",
    "folded_brand",
    "family",
    "price",
    "events",
)
_PRICE_STEP = 1.5  # from one band to the next


class Rows(NamedTuple):
    """Product `i` is the sum of the rows `numbers[offsets[i] : offsets[i + 1]]` of a table."""

    offsets: Array
    numbers: Array


def stable_hash(texts: pl.Series) -> Array:
    return frozen(keyed_hash(texts, bytes(KEY_BYTES)))


def ancestors(products: pl.DataFrame) -> pl.DataFrame:
    """Return each product's category, then its parents. A short path repeats its top level."""
    levels = pl.col("folded_category").str.split(CATEGORY_SEPARATOR)
    depths = (levels.list.len().cast(pl.Int64) - up for up in range(DEEPEST - 1))
    paths = (levels.list.head(depth.clip(1).fill_null(1)) for depth in (*depths, pl.lit(1)))
    leaves = products.select(pl.col("folded_category").unique())
    named = leaves.with_columns(
        path.list.join(CATEGORY_SEPARATOR).alias(str(up)) for up, path in enumerate(paths)
    )
    joined = products.select("folded_category").join(
        named, on="folded_category", how="left", maintain_order="left"
    )
    return joined.drop("folded_category")


def taxonomy(products: pl.DataFrame) -> Array:
    """Return category numbers indexed by [product, levels up], with -1 for no category."""
    names = ancestors(products)
    numbers = pl.concat(names.get_columns()).rank("dense").cast(pl.Int32).fill_null(0) - 1
    return frozen(frozen(numbers).reshape(DEEPEST, -1).T)


def feature_names(products: pl.DataFrame) -> dict[str, pl.Series]:
    """Return each product's feature names, by kind of feature.

    Only a feature that some product with events has can be learnt.
    """
    band = (pl.col("price").log(_PRICE_STEP)).floor().cast(pl.Int64, strict=False)
    named = products.select(
        own=pl.when(pl.col("events") > 0).then("item_id"),
        family=pl.when(pl.len().over("family") > 1).then(pl.first("item_id").over("family")),
        brand="folded_brand",
        price=band.cast(pl.String),
    )
    lists = named.select(pl.concat_list(name) for name in named.columns).to_dict()
    paths = ancestors(products).select(pl.concat_list(pl.all()).list.unique(maintain_order=True))
    return {
        kind: names.list.drop_nulls()
        for kind, names in (lists | {"category": paths.to_series()}).items()
    }


class Vocabulary:
    def __init__(self, products: pl.DataFrame) -> None:
        seen, self._size = frozen(products["events"] > 0), products.height
        self._pairs: dict[str, tuple[Array, Array]] = {}
        self._rows: dict[frozenset[Feature], tuple[Rows, Array]] = {}
        for kind, lists in feature_names(products).items():
            items = np.repeat(np.arange(self._size), frozen(lists.list.len()))
            names = stable_hash(kind + ":" + flat(lists))
            learnable = np.isin(names, names[seen[items]])
            if learnable.any():
                self._pairs[kind] = items[learnable], names[learnable]

    def __contains__(self, feature: Feature) -> bool:
        return feature in self._pairs

    def rows(self, features: Collection[Feature]) -> tuple[Rows, Array]:
        """Return the products' embedding rows, and each row's name, which is stable over days."""
        if (key := frozenset(features)) not in self._rows:
            self._rows[key] = self._lay_out(features)
        return self._rows[key]

    def _lay_out(self, features: Collection[Feature]) -> tuple[Rows, Array]:
        chosen = [pairs for kind, pairs in self._pairs.items() if kind == "own" or kind in features]
        none = np.empty(0, np.int64), np.empty(0, np.uint64)
        items, names = map(np.concatenate, zip(none, *chosen, strict=True))
        names, numbers = np.unique(names[np.argsort(items, kind="stable")], return_inverse=True)
        offsets = offsets_of(np.bincount(items, minlength=self._size))
        return Rows(offsets, frozen(numbers, np.uint32)), names
