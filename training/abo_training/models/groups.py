"""The popular products of the same category, creator, brand or publisher.

A group has one list for all its members, so the cost is linear however large the group is.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import polars as pl

from abo_core.domain.schemas import UNSEEN_SCORE
from abo_training.engines.base import Dataset, Engine
from abo_training.models.base import Candidates, Model, group_key
from abo_training.preparation.shop import Shop

WHOLE_SHOP = group_key(pl.lit(""))


class PopularInGroup(Model):
    score: ClassVar[pl.Expr] = pl.col("popularity") + UNSEEN_SCORE

    def group(self) -> pl.Expr:
        return self.key

    def build(self, shop: Shop, built: Mapping[str, Candidates], sources: Dataset) -> Dataset:
        # One more, as a list holds the viewed product too.
        length = self.candidates + 1
        return best_per_group(shop.engine, shop.products, self.group(), self.score, length)


class Trending(PopularInGroup):
    key = group_key(pl.col("folded_category"))
    score = pl.col("popularity")
    needs = (("category",),)


class Creator(PopularInGroup):
    key = group_key(pl.col("folded_creator"))
    needs = (("creator",),)
    when_large: ClassVar[Mapping[str, Any]] = {"candidates": 20}


class Brand(PopularInGroup):
    key = group_key(pl.col("folded_brand"))
    needs = (("brand",),)
    when_large: ClassVar[Mapping[str, Any]] = {"candidates": 10}


class Publisher(PopularInGroup):
    key = group_key(pl.col("folded_publisher"))
    needs = (("publisher",),)
    when_large: ClassVar[Mapping[str, Any]] = {"candidates": 10}


class Popular(PopularInGroup):
    """The whole shop's popular products, in place of `Trending` for those without a category."""

    key = pl.when(pl.col("folded_category").is_null()).then(WHOLE_SHOP)
    score = pl.col("popularity")

    def group(self) -> pl.Expr:
        return WHOLE_SHOP


def best_per_group(
    engine: Engine, products: Dataset, key: pl.Expr, score: pl.Expr, length: int
) -> Dataset:
    """Return each group's best products.

    Each partition sends only its local best, so a huge group does not land on one worker.
    """
    members = engine.apply(
        _best_in_partition, products, to="key", key=key, score=score, length=length
    )
    return engine.apply(_as_lists, members, length=length)


def _best_in_partition(
    products: pl.DataFrame, key: pl.Expr, score: pl.Expr, length: int
) -> pl.DataFrame:
    # One number that orders by score, then by item, so that nothing needs sorting in full.
    bits = score.cast(pl.Float32).reinterpret(dtype=pl.Int32)
    rank = bits.cast(pl.Int64) * 2**32 - pl.col("item")
    return (
        products.lazy()
        .filter("recommendable", score > 0)
        .group_by(key.alias("key"))
        .agg(rank.top_k(length).alias("rank"))
        .drop_nulls("key")
        .explode("rank")
        .collect()
    )


def _as_lists(members: pl.DataFrame, length: int) -> pl.DataFrame:
    item = -pl.col("rank") % 2**32
    score = ((pl.col("rank") + item) // 2**32).cast(pl.Int32).reinterpret(dtype=pl.Float32)
    ranked = members.sort("rank", descending=True)
    ranked = ranked.select("key", others=item.cast(pl.Int32), scores=score)
    return ranked.group_by("key").agg(pl.col("others", "scores").head(length)).sort("key")
