"""What shoppers went on to do, as the right answers for each placement.

Each product of a visit is a query. Figures are averaged within a visit, then over visits, so one
wholesaler's long order counts once.
"""

import numpy as np
import polars as pl

from abo_core.compute.arrays import flat
from abo_core.compute.jit import Array
from abo_core.domain.names import Placement
from abo_training.preparation.visits import PURCHASE

DEPTH = 20  # lists are scored down to this rank
DISCOUNTS = 1 / np.log2(np.arange(DEPTH) + 2)
_IDEAL = pl.Series(np.cumsum(DISCOUNTS))


def sightings(visits: pl.DataFrame) -> pl.DataFrame:
    """Return one row for each product of each visit."""
    entries = {
        "visit": np.repeat(np.arange(visits.height, dtype=np.int32), visits["kinds"].list.len()),
        **{name: flat(visits[name]) for name in ("items", "kinds", "first", "revenue")},
    }
    bought = pl.col("kinds") == PURCHASE
    return (
        pl.LazyFrame(entries)
        .group_by("visit", item="items")
        .agg(step=pl.min("first"), bought=bought.any(), revenue=(pl.col("revenue") * bought).max())
        .collect()
    )


def queries(
    seen: pl.DataFrame, placement: Placement, item_features: Array, ordered: bool
) -> pl.DataFrame:
    """Return the sightings that matter to the placement, with their number of `answers`.

    `weight` is a query's part of its visit. With clicks, only what came later is an answer.
    """
    items = seen["item"].to_numpy()
    seen = seen.with_columns(
        family=item_features["family"][items],
        scope=item_features["category"][items]
        if placement == "alternatives"
        else pl.lit(1, pl.UInt64),
        step="step" if ordered and placement != "bought_together" else pl.lit(0, pl.UInt16),
    ).filter(pl.col("scope") != 0)
    if placement == "bought_together":
        seen = seen.filter("bought")
        answers = pl.len().over("visit") - pl.len().over("visit", "family")
    else:
        seen = seen.with_columns(family="item")
        answers = pl.col("step").rank("max", descending=True).over("visit", "scope") - 1
    asks = pl.col("answers") > 0
    return seen.with_columns(answers=answers).with_columns(
        weight=pl.when(asks).then(1 / asks.sum().over("visit")).otherwise(0),
        ideal=pl.lit(_IDEAL).gather(pl.col("answers").clip(1, DEPTH) - 1),
    )


def answer_pairs(asked: pl.LazyFrame, everything: pl.LazyFrame) -> pl.LazyFrame:
    """Return a row for each of the asked queries and each of its answers, named `other`."""
    others = everything.select(
        "visit",
        "scope",
        other="item",
        other_step="step",
        other_family="family",
        other_bought="bought",
        other_revenue="revenue",
    )
    return asked.join(others, on=["visit", "scope"]).filter(
        pl.col("other_step") >= pl.col("step"), pl.col("other_family") != pl.col("family")
    )
