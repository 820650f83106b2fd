"""Training the reranker, and judging it on products that it has not learnt from."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import polars as pl

from abo_core.compute.arrays import flat, frozen
from abo_core.compute.jit import Array
from abo_core.domain.eligibility import PLACEMENT_RULES
from abo_core.domain.names import Placement
from abo_training.engines.base import Shared
from abo_training.ensemble.best_sellers import limited
from abo_training.ensemble.blend import blend
from abo_training.ensemble.cut import ROW_LENGTH
from abo_training.ensemble.features import shortlist_features
from abo_training.ensemble.folds import Gains, ValidationFold
from abo_training.ensemble.pool import Pool, over_pools
from abo_training.ensemble.reranker import Reranker, shortlist_length
from abo_training.ensemble.top_places import Layout
from abo_training.ensemble.trees import Boosting, fit_trees
from abo_training.evaluation.answers import DEPTH, DISCOUNTS
from abo_training.models.base import Model

BOOSTING = Boosting("poisson", trees=170, depth=5, learning_rate=0.075, feature_share=0.3)
ROWS_DRAWN = 160_000  # at most
LEAST_HITS = 20
LEAST_LIFT = 0.003
HELD_OUT = 5  # one family in this many is held out


@dataclass(frozen=True)
class Trial:
    reranker: Reranker
    lift: float  # in NDCG over the weighted sum, as a share of it

    @property
    def wins(self) -> bool:
        return self.lift >= LEAST_LIFT


def examples(folds: Sequence[ValidationFold], placement: Placement, weights: Array) -> pl.DataFrame:
    tables = [
        fold.gather(_examples, placement=placement, weights=weights)
        .sort("item", maintain_order=True)
        .with_columns(fold=number)
        for number, fold in enumerate(folds)
    ]
    return pl.concat(tables)


def _examples(
    products: pl.DataFrame,
    table: pl.DataFrame,
    *tables: pl.DataFrame,
    models: list[Model],
    item_features: Shared,
    placement: Placement,
    weights: Array,
) -> pl.DataFrame:
    gains, records, weights = Gains(table, [placement]), item_features.records, frozen(weights)

    def rows(pool: Pool, _: slice) -> pl.DataFrame:
        asked, gain = gains.of_pool(pool)[placement]
        scores = blend(pool, weights, records, PLACEMENT_RULES[placement])[0]
        places, features = shortlist_features(pool, scores, records, shortlist_length(len(records)))
        viewed = np.searchsorted(pool.offsets, places, "right") - 1
        columns = {
            "item": pool.items[viewed],
            "other": pool.others["item"][places],
            "score": scores[places],
            "family": records["family"][pool.items[viewed]],
            "expected": asked[viewed] * scores[places],
            "gain": gain[places],
            "features": features,
        }
        return pl.DataFrame(columns).filter(pl.col("expected") > 0)

    return pl.concat(over_pools(rows, products, tables, models, item_features))


def try_reranker(
    folds: Sequence[ValidationFold], placement: Placement, weights: Array
) -> Trial | None:
    """Train a reranker, and measure its lift on held-out families, with best sellers limited.

    Return None if the shortlists hold too few right answers to learn from, or to judge by.
    """
    rows = examples(folds, placement, weights)
    is_held_out = pl.col("family").rank("dense") % HELD_OUT == 0
    held_out = rows.filter(is_held_out)
    hits, held_out_hits = (np.count_nonzero(table["gain"]) for table in (rows, held_out))
    if min(hits - held_out_hits, held_out_hits) < LEAST_HITS:
        return None
    # The reranker that is returned learns from all rows, in a second thread.
    with ThreadPoolExecutor(1) as thread:
        reranker = thread.submit(fit_reranker, rows)
        factors = fit_reranker(rows.filter(~is_held_out)).factors(np.array(held_out["features"]))
        corrected = held_out.with_columns(pl.col("score") * factors)
        lift = _gain(corrected, folds, placement) / _gain(held_out, folds, placement) - 1
        return Trial(reranker.result(), lift)


def _gain(rows: pl.DataFrame, folds: Sequence[ValidationFold], placement: Placement) -> float:
    total, rules = 0.0, PLACEMENT_RULES[placement]
    layout = Layout(rules, 1 if rules.other_families else ROW_LENGTH)
    for (number,), part in rows.drop("features").group_by("fold", maintain_order=True):
        lists = (
            part.sort("item", "score", "other", descending=[False, True, False])
            .group_by("item", maintain_order=True)
            .agg(others="other", scores="score", gains="gain")
        )
        gains = limited(folds[number].shop, lists, layout)["gains"].list.head(DEPTH)
        ranks = gains.to_frame().select(pl.int_ranges(pl.col("gains").list.len())).to_series()
        total += float(frozen(flat(gains)) @ DISCOUNTS[frozen(flat(ranks))])
    return total or 1e-9


def fit_reranker(rows: pl.DataFrame) -> Reranker:
    expected, gains = frozen(rows["expected"], np.float64), frozen(rows["gain"], np.float64)
    # Most rows are unlikely misses. Keeping few of them, weighted up, loses little.
    importance = expected + gains
    chance = np.minimum(1, importance * ROWS_DRAWN / importance.sum())
    kept = np.random.default_rng(0).random(len(chance)) < chance
    exposure = (expected / chance)[kept]
    features = rows["features"].filter(kept).to_numpy()
    return Reranker(*fit_trees(features, (gains / expected)[kept], exposure, BOOSTING))
