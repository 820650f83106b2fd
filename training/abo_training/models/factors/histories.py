"""What a factor model learns from: each shopper's actions, in order."""

from typing import NamedTuple

import numpy as np
import polars as pl

from abo_core.compute.arrays import frozen, offsets_of
from abo_core.compute.jit import Array
from abo_training.preparation.visits import PURCHASE

LONGEST = 100  # actions; a longer history is cut into pieces
MOST_HELD_OUT = 5000
_HELD_OUT_SHARE = 0.2


class Histories(NamedTuple):
    """An action is a product in a visit, with the strongest kind of event on it."""

    offsets: Array
    items: Array
    kinds: Array
    tied: Array  # at the same instant as the action before it


class Examples(NamedTuple):
    histories: Histories
    quizzed: Array  # the histories whose last action was held out
    answers: Array


def actions_of(visits: pl.DataFrame, today: int, purchases_only: bool) -> pl.DataFrame:
    entries = (
        visits.lazy()
        .filter(pl.col("day") <= today)
        .select("shopper", "day", item="items", kind="kinds", step="first")
        .explode("item", "kind", "step")
    )
    return (
        (entries.filter(kind=PURCHASE) if purchases_only else entries)
        .group_by("shopper", "day", "item")
        .agg(pl.max("kind"), pl.min("step"))
        .collect()
    )


def examples_of(actions: pl.DataFrame, id_hashes: Array) -> Examples:
    """Turn actions into histories, and hold out the last action of some.

    `id_hashes` has a hash of each product's id. Histories are ordered by their content, never by
    the shoppers' hashes.
    """
    actions = actions.filter(pl.len().over("shopper") > 1)
    lot = pl.lit(pl.Series(id_hashes[frozen(actions["item"])]))
    mark = pl.struct("lot", "day", "step", "kind").hash()
    actions = (
        actions.with_columns(lot=lot)
        .with_columns(mark=mark // 2**20)
        # Mix in the visit's hash, or the same products would come last in every basket of a day.
        .with_columns(
            mark=(pl.col("mark") + pl.col("mark").sum().over("shopper", "day")).hash() // 2**20
        )
        .with_columns(content=pl.col("mark").sum().over("shopper"))
        .sort("content", "shopper", "day", "step", "mark")
        .with_columns(place=pl.int_range(pl.len()).over("shopper"), size=pl.len().over("shopper"))
    )
    later = pl.col("size") - 1 - pl.col("place")
    is_last = (
        (later == 0) & (pl.col("size") > 2) & pl.col("item").is_first_distinct().over("shopper")
    )
    eligible = actions.select(is_last.sum()).item()
    share = min(_HELD_OUT_SHARE, MOST_HELD_OUT / max(1, eligible))
    # Drawn by a shopper's first action, so that tomorrow holds out the same shoppers.
    is_drawn = pl.col("mark").first().hash().over("shopper") / 2**64 < share
    rows = actions.with_columns(
        held=is_last & is_drawn,
        history=((pl.col("place") == 0) | (later % LONGEST == LONGEST - 1)).cum_sum() - 1,
        tied=pl.all_horizontal(
            column.eq_missing(column.shift()) for column in map(pl.col, _INSTANT)
        ),
    )
    held, kept = rows.filter("held"), rows.filter(~pl.col("held"))
    lengths = np.bincount(frozen(kept["history"]))
    columns = (frozen(kept[name]) for name in ("item", "kind", "tied"))
    return Examples(
        Histories(offsets_of(lengths), *columns), frozen(held["history"]), frozen(held["item"])
    )


_INSTANT = "shopper", "day", "step"
