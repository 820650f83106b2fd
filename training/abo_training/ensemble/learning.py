"""Deciding how each placement ranks: by configured weights, learnt ones, or the defaults."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from abo_core.compute.arrays import frozen
from abo_core.compute.jit import Array
from abo_core.domain.eligibility import PLACEMENT_RULES
from abo_core.domain.names import DEFAULT_PLACEMENT, PLACEMENTS, Placement
from abo_core.settings import Settings
from abo_core.storage.run import Quality
from abo_training.ensemble import boosting
from abo_training.ensemble.best_sellers import lists_of
from abo_training.ensemble.blend import uniform_weights
from abo_training.ensemble.cut import ROW_LENGTH, RowSize
from abo_training.ensemble.defaults import DEFAULT_WEIGHTS
from abo_training.ensemble.folds import LEAST_VISITS, ValidationFold
from abo_training.ensemble.ranking import Ranker, rank
from abo_training.ensemble.weights import evidence, fit_weights
from abo_training.evaluation.answers import DEPTH, DISCOUNTS
from abo_training.models import added_models

RERANKER_LEAST_VISITS = 1000
_ADDED_WEIGHT = 0.05  # the starting weight of a model that a user added


@dataclass(frozen=True)
class Learnt:
    rankers: dict[Placement, Ranker]
    shares: dict[Placement, dict[str, float]]  # each model's part in the scores
    methods: dict[Placement, str]
    quality: Quality | None


def starting_weights(placement: Placement, settings: Settings) -> tuple[dict[str, float], bool]:
    """Return the weights before learning, and whether they are fixed.

    A configured table is the whole ensemble, unless it only sets models to 0.
    """
    configured = settings.weights.get(placement, {})
    if any(configured.values()):
        return configured, True
    added = dict.fromkeys(added_models() if placement == DEFAULT_PLACEMENT else (), _ADDED_WEIGHT)
    return DEFAULT_WEIGHTS[placement] | added | configured, False


def learn(folds: Sequence[ValidationFold], models: Sequence[str], settings: Settings) -> Learnt:
    visits = pl.concat(
        [pl.DataFrame(dict.fromkeys(PLACEMENTS, 0.0))] + [fold.visits for fold in folds]
    )
    starts = {placement: starting_weights(placement, settings) for placement in PLACEMENTS}
    methods: dict[Placement, str] = {}
    for placement, (_, is_fixed) in starts.items():
        if is_fixed:
            methods[placement] = "configured weights"
        elif not settings.learning.enabled:
            methods[placement] = "default weights, as learning is switched off"
        elif placement == "alternatives" and folds and "category" not in folds[0].shop.inputs:
            methods[placement] = "default weights, as learning them takes categories"
        elif placement == "alternatives" and folds and not folds[0].shop.has_clicks:
            # What is bought in one order is no guide to what would have been bought instead.
            methods[placement] = "default weights, as learning them takes views"
        elif visits[placement].sum() < LEAST_VISITS:
            methods[placement] = "default weights, as there is too little data to learn from"
    learnable = [placement for placement in PLACEMENTS if placement not in methods]
    rows = [evidence(fold, learnable) for fold in folds if learnable]

    def learn_one(placement: Placement) -> tuple[Ranker, Array]:
        """Return the ranker, and each model's part in its scores."""
        weights = uniform_weights(starts[placement][0], models)
        if placement not in learnable:
            return Ranker(weights), weights[0, 0].astype(np.float64)
        weights, parts = fit_weights(pl.concat(rows).filter(placement=placement), weights[0, 0])
        count, reranker = round(visits[placement].sum()), None
        methods[placement] = f"weights learnt from {count:,} visits"
        wanted = settings.learning.reranker
        is_worth_trying = count >= RERANKER_LEAST_VISITS
        if (
            not PLACEMENT_RULES[placement].substitutes
            and (is_worth_trying if wanted is None else wanted)
            and (trial := boosting.try_reranker(folds, placement, weights, parts.sum()))
        ):
            reranker = trial.reranker if wanted or trial.wins else None
            methods[placement] += f", {'with' if reranker else 'without'} the reranker "
            methods[placement] += f"({trial.lift:+.1%} NDCG on held-out products)"
        return Ranker(weights, reranker), parts

    each = folds[0].shop.engine.side_by_side if folds else map
    rankers, shares = {}, {}
    for placement, (ranker, parts) in zip(PLACEMENTS, each(learn_one, PLACEMENTS), strict=True):
        rankers[placement], parts = ranker, parts / (parts.sum() or 1)
        shares[placement] = {
            n: round(p, 4) for n, p in zip(models, parts.tolist(), strict=True) if p
        }
    quality = quality_of(folds[0], rankers[DEFAULT_PLACEMENT]) if folds else None
    return Learnt(
        rankers, shares, {placement: methods[placement] for placement in PLACEMENTS}, quality
    )


def quality_of(fold: ValidationFold, ranker: Ranker) -> Quality | None:
    shop, visits = fold.shop, fold.visits[DEFAULT_PLACEMENT].item()
    if not visits:
        return None
    rankers = {DEFAULT_PLACEMENT: ranker}
    ranked = rank(
        shop,
        fold.products,
        fold.candidates,
        rankers,
        {DEFAULT_PLACEMENT: RowSize(ROW_LENGTH, 0, ROW_LENGTH, ROW_LENGTH)},
    )
    hits = shop.engine.gather(_hits, ranked, fold.gains).sort("item", "rank")
    gain = frozen(hits[DEFAULT_PLACEMENT]) @ DISCOUNTS[frozen(hits["rank"])]
    return Quality(ndcg=round(gain / visits, 5), visits=round(visits))


def _hits(ranked: pl.DataFrame, gains: pl.DataFrame) -> pl.DataFrame:
    lists = lists_of(ranked, DEFAULT_PLACEMENT).with_columns(pl.col("others").list.head(DEPTH))
    rows = lists.select("item", other="others", rank=pl.int_ranges(pl.col("others").list.len()))
    return rows.explode("other", "rank").join(gains, on=["item", "other"])
