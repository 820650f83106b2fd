"""The popular products of the same category, creator, brand or publisher.

A group has one list for all its members, so the cost is linear however large the group is.
"""

from collections.abc import Mapping
from typing import ClassVar

import polars as pl

from abo_core.rules import folded
from abo_training.engines.base import Dataset, Engine
from abo_training.models.base import Candidates, Model, group_key
from abo_training.preparation.shop import Shop, department

UNSEEN_SCORE = 0.01  # so that a product nobody has seen yet can be recommended


class PopularInGroup(Model):
    score: ClassVar[pl.Expr] = pl.col("popularity") + UNSEEN_SCORE

    def build(self, shop: Shop, built: Mapping[str, Candidates], sources: Dataset) -> Dataset:
        # One more, as a list holds the viewed product too.
        return best_per_group(shop.engine, shop.products, self.key, self.score, self.candidates + 1)


class Trending(PopularInGroup):
    key = group_key(folded(pl.col("category")))
    score = pl.col("popularity")
    needs = (("category",),)


class Creator(PopularInGroup):
    key = group_key(folded(pl.col("creator")))
    needs = (("creator",),)


class Brand(PopularInGroup):
    key = group_key(folded(pl.col("brand")))
    needs = (("brand",),)


class Publisher(PopularInGroup):
    key = group_key(folded(pl.col("publisher")))
    needs = (("publisher",),)


class Popular(PopularInGroup):
    """In the product's top-level category, or else in the shop."""

    key = group_key(department().fill_null(""))
    score = pl.col("popularity")


def best_per_group(
    engine: Engine, products: Dataset, key: pl.Expr, score: pl.Expr, length: int
) -> Dataset:
    """Each partition sends only its own best, so a huge group does not land on one worker."""
    members = engine.apply(_own_best, products, to="key", key=key, score=score, length=length)
    return engine.apply(_as_lists, members, length=length)


def _own_best(products: pl.DataFrame, key: pl.Expr, score: pl.Expr, length: int) -> pl.DataFrame:
    members = (
        products.lazy()
        .filter("recommendable")
        .select(key=key, others="item", scores=score.cast(pl.Float32))
        .filter(pl.col("key").is_not_null(), pl.col("scores") > 0)
        .collect()
    )
    return _as_lists(members, length).explode("others", "scores")


def _as_lists(members: pl.DataFrame, length: int) -> pl.DataFrame:
    ranked = members.sort("scores", "others", descending=[True, False])
    return ranked.group_by("key").agg(pl.col("others", "scores").head(length)).sort("key")
