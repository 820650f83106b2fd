"""The stage that turns candidates into each placement's lists."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from abo_core.compute.arrays import frozen, nest, offsets_of
from abo_core.compute.jit import Array
from abo_core.domain.eligibility import PLACEMENT_RULES
from abo_core.domain.names import DEFAULT_PLACEMENT, Placement
from abo_training.engines.base import Dataset, Shared
from abo_training.ensemble.best_sellers import limit_best_sellers
from abo_training.ensemble.blend import blend
from abo_training.ensemble.cut import Pages, RowSize, cut_rows
from abo_training.ensemble.little_known import caution, half_known_popularity, same_kind_factors
from abo_training.ensemble.pool import Pool, over_pools
from abo_training.ensemble.reranker import Reranker
from abo_training.models.base import Candidates, Model, over_candidates
from abo_training.models.text.similar import SameKind
from abo_training.preparation.shop import Shop

DORMANT_AFTER_DAYS = 60
DORMANT_MISSED_EVENTS = 3
DORMANT_FACTOR = 0.01


@dataclass(frozen=True)
class Ranker:
    weights: Array  # [event bucket, popularity bucket, model]
    reranker: Reranker | None = None

    @property
    def is_learnt(self) -> bool:
        """Say whether the weights differ by bucket, as configured and default ones do not."""
        return bool((self.weights != self.weights[0, 0]).any())


def rank(
    shop: Shop,
    pages: Dataset,
    candidates: Mapping[str, Candidates],
    rankers: Mapping[Placement, Ranker],
    sizes: Mapping[Placement, RowSize],
) -> Dataset:
    """Rank the candidates of each page into a row per placement.

    `pages` are products, with `represents_family` set where the family needs a list too. Each
    placement gets the columns `others`, `scores` and `sources`, prefixed by its name.
    """
    ranked = over_candidates(
        shop.engine,
        _rank,
        pages,
        candidates,
        item_features=shop.item_features,
        rankers=dict(rankers),
        sizes=dict(sizes),
        demote_dormant="available" not in shop.inputs,
    )
    return limit_best_sellers(shop, ranked, sizes)


def with_family_pages(shop: Shop) -> Dataset:
    """Return the products, with each family's representative variant marked.

    That is its most popular member that can be bought, whose lists the family's page shows.
    """
    members = shop.engine.apply(_named_members, shop.products, to="family")
    representatives = shop.engine.apply(_representatives, members, to="item")
    return shop.engine.apply(_mark_representatives, shop.products, representatives)


def _named_members(products: pl.DataFrame) -> pl.DataFrame:
    members = products.select("item", "family", "family_id", "recommendable", "popularity")
    return members.drop_nulls("family_id").drop("family_id")


def _representatives(members: pl.DataFrame) -> pl.DataFrame:
    best_first = members.sort("recommendable", "popularity", "item", descending=[True, True, False])
    return best_first.unique("family", keep="first").select("item")


def _mark_representatives(products: pl.DataFrame, representatives: pl.DataFrame) -> pl.DataFrame:
    return products.with_columns(
        represents_family=pl.col("item").is_in(representatives["item"].implode())
    )


def _is_dormant(item_features: Array) -> Array:
    """Flag products that are probably gone: idle for long, and longer than their pace explains."""
    idle = item_features["last_seen"]
    pace = item_features["events"] / np.maximum(
        item_features["first_seen"] - idle, DORMANT_AFTER_DAYS / 2
    )
    return np.asarray((idle > DORMANT_AFTER_DAYS) & (pace * idle >= DORMANT_MISSED_EVENTS))


def _rank(
    products: pl.DataFrame,
    *tables: pl.DataFrame,
    models: list[Model],
    item_features: Shared,
    rankers: dict[Placement, Ranker],
    sizes: dict[Placement, RowSize],
    demote_dormant: bool,
) -> pl.DataFrame:
    products, records = products.sort("item"), item_features.records
    represents = frozen(products["represents_family"])
    dormant = _is_dormant(records) & demote_dormant
    any_dormant = dormant.any()
    same_kind = next((n for n, model in enumerate(models) if isinstance(model, SameKind)), None)
    half_known = 1 if same_kind is None else half_known_popularity(records)

    def lists(pool: Pool, rows: slice) -> list[Array]:
        viewed = np.repeat(np.arange(len(pool.items)), 1 + represents[rows])
        pages = Pages(viewed, np.diff(viewed, prepend=-1) == 0)
        columns = [pool.items[viewed], pages.for_family]
        for placement, ranker in rankers.items():
            rules = PLACEMENT_RULES[placement]
            scores, sources = blend(pool, ranker.weights, records, rules)
            if ranker.reranker:
                ranker.reranker.correct(scores, pool, records)
            if same_kind is not None and ranker.is_learnt and placement == DEFAULT_PLACEMENT:
                places, factors = same_kind_factors(
                    pool, same_kind, caution(records, pool.items, half_known)
                )
                scores[places] *= factors
            if any_dormant:
                scores[dormant[pool.others["item"]]] *= DORMANT_FACTOR
            columns += cut_rows(pool, scores, sources, pages, records, rules, sizes[placement])
        return columns

    columns = map(
        np.concatenate,
        zip(*over_pools(lists, products, tables, models, item_features), strict=True),
    )
    ranked = {"item": pl.Series(next(columns)), "for_family": pl.Series(next(columns))}
    for placement in rankers:
        offsets = offsets_of(next(columns))
        for name in ("others", "scores", "sources"):
            ranked[f"{placement}.{name}"] = nest(offsets, next(columns))
    return pl.DataFrame(ranked)
