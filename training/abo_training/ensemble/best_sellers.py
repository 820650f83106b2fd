"""Keeping each product out of the top places of more than a share of a placement's pages.

Where a product is over that limit, two steps follow.

First, scores are discounted by each product's *baseline*: its mean score over all pages. What
remains is particular to the page. The discount is strongest where little is known of the viewed
product, since a best seller's score there is little but its popularity.

Then the pages bid for each product that too many still want. Its *penalty* rises, and is subtracted
from its score, until it keeps only the pages where it beats the next candidate by the most. This is
the Lagrangian form of maximising the scores of all top places under the limit.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from abo_core.compute.arrays import flat, frozen, nest, offsets_of
from abo_core.compute.jit import Array
from abo_core.domain.eligibility import PLACEMENT_RULES
from abo_core.domain.names import Placement
from abo_core.domain.rules import most_pages
from abo_training.engines.base import Dataset, Shared
from abo_training.ensemble.cut import RowSize
from abo_training.ensemble.little_known import caution, half_known_popularity
from abo_training.ensemble.top_places import Layout, ScoredRows, TopPlaces, keys_for, reorder
from abo_training.preparation.shop import Shop

MOST_SAMPLED = 25_000  # pages; the penalties for more are set on a sample
_SAMPLING_ERRORS = 4  # standard errors, by which a sample stays under the limit
_AIM = 0.98  # of its limit, that a product's penalty is raised to meet
# The least rise, as a part of the score. It grows with each round, so that bidding ends soon.
_FIRST_STEP, _STEP_GROWTH = 0.002, 1.2
_BASELINE_UNIT = 0.7  # of a top place's mean score, times `max_page_share`; it halves a score
_LEAST_BASELINE = 0.02
_COLUMNS = ("others", "scores", "sources")


class Handicaps(NamedTuple):
    items: Array  # those that have any
    baselines: Array  # in units of `_BASELINE_UNIT`
    penalties: Array
    half_known: float


def lists_of(ranked: pl.DataFrame, placement: Placement) -> pl.DataFrame:
    return ranked.select("item", "for_family", **{name: f"{placement}.{name}" for name in _COLUMNS})


def limit_best_sellers(shop: Shop, ranked: Dataset, sizes: Mapping[Placement, RowSize]) -> Dataset:
    """Return the rows of `rank`, reordered. Products' and families' pages are limited apart."""
    engine, share = shop.engine, shop.rules.max_page_share
    if share == 1:
        return ranked
    counts = (
        engine.gather(_count_lists, ranked, placements=list(sizes)).group_by("for_family").sum()
    )
    pages = {
        (placement, row["for_family"]): row[placement]
        for row in counts.iter_rows(named=True)
        for placement in sizes
        if row[placement] > most_pages(share, row[placement])
    }
    if not pages:
        return ranked
    sample = engine.gather(_sample, ranked, pages=pages)
    layouts = {
        name: Layout(PLACEMENT_RULES[name], size.shown_per_family) for name, size in sizes.items()
    }
    handicaps = {}
    for (placement, for_family), count in pages.items():
        rows = sample.filter(placement=placement, for_family=for_family).sort("item")
        most = _most_in_sample(most_pages(share, count), count, rows.height)
        found = fit_handicaps(rows, shop.item_features.records, layouts[placement], most, share)
        if found:
            handicaps[placement, for_family] = found
    if not handicaps:
        return ranked
    return engine.apply(
        _reordered, ranked, item_features=shop.item_features, layouts=layouts, handicaps=handicaps
    )


def limited(shop: Shop, lists: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Apply the limit to a table of lists that the driver holds."""
    records, share = shop.item_features.records, shop.rules.max_page_share
    handicaps = fit_handicaps(lists, records, layout, most_pages(share, lists.height), share)
    return reordered(lists, records, layout, handicaps) if handicaps else lists


def fit_handicaps(
    lists: pl.DataFrame, item_features: Array, layout: Layout, most: int, share: float
) -> Handicaps | None:
    """Return what keeps each product to the top places of `most` lists, or None if they all are."""
    rows, penalties = ScoredRows.of(lists), np.zeros(len(item_features), np.float32)
    top = TopPlaces(rows, item_features, layout, penalties)
    on_top = top.places[top.places >= 0]
    if np.bincount(rows.others[on_top]).max(initial=0) <= most:
        return None
    unit = _BASELINE_UNIT * share * rows.scores[on_top].mean(dtype=np.float64) * lists.height
    baselines = np.bincount(rows.others, rows.scores, len(item_features)) / unit
    baselines[baselines < _LEAST_BASELINE] = 0
    half_known = half_known_popularity(item_features)

    rows = _discounted(rows, item_features, baselines, half_known)
    top, step = TopPlaces(rows, item_features, layout, penalties), _FIRST_STEP
    while True:
        pages, slots = np.nonzero(top.places >= 0)
        items = rows.others[top.places[pages, slots]]
        if not (is_over := np.bincount(items)[items] > most).any():
            break
        pages, slots, items = pages[is_over], slots[is_over], items[is_over]
        order = np.lexsort((-top.margins[pages, slots], items))
        over, starts = np.unique(items[order], return_index=True)
        first_lost = order[starts + int(most * _AIM)]
        bid = pages[first_lost], slots[first_lost]
        penalties[over] += np.maximum(top.margins[bid], step * rows.scores[top.places[bid]])
        step *= _STEP_GROWTH
        top.update(np.unique(pages))
    items = np.flatnonzero(baselines + penalties)
    return Handicaps(items, baselines[items], penalties[items], half_known)


def reordered(
    lists: pl.DataFrame, item_features: Array, layout: Layout, handicaps: Handicaps
) -> pl.DataFrame:
    """Put each list's top places first, without their penalties, then the rest with theirs.

    Where the placement is not backfilled, a product is dropped if nothing else can precede it.
    """
    baselines, amounts = np.zeros(len(item_features)), np.zeros(len(item_features), np.float32)
    baselines[handicaps.items], amounts[handicaps.items] = handicaps.baselines, handicaps.penalties
    rows = _discounted(ScoredRows.of(lists), item_features, baselines, handicaps.half_known)
    places = TopPlaces(rows, item_features, layout, amounts).places
    order, scores = np.empty(len(rows.others), np.int64), np.empty(len(rows.others), np.float32)
    lengths, keys = np.zeros(lists.height, np.int64), keys_for(rows)
    reorder(rows, places, amounts, layout.rules.filled, lengths, order, scores, *keys)
    offsets = offsets_of(lengths)
    order = order[: offsets[-1]]
    moved = {column.name: flat(column).gather(order) for column in lists if column.dtype == pl.List}
    moved["scores"] = pl.Series(scores[: offsets[-1]])
    return lists.with_columns(nest(offsets, values).alias(name) for name, values in moved.items())


def _count_lists(ranked: pl.DataFrame, placements: list[Placement]) -> pl.DataFrame:
    return ranked.group_by("for_family").agg(
        (pl.col(f"{name}.others").list.len() > 0).sum().alias(name) for name in placements
    )


def _sample(ranked: pl.DataFrame, pages: Mapping[tuple[Placement, bool], int]) -> pl.DataFrame:
    lot = pl.col("item").hash() / 2.0**64
    return pl.concat(
        lists_of(ranked, placement)
        .drop("sources")
        .filter(pl.col("others").list.len() > 0, lot <= MOST_SAMPLED / count, for_family=for_family)
        .with_columns(placement=pl.lit(placement))
        for (placement, for_family), count in pages.items()
    )


def _most_in_sample(most: int, pages: int, sampled: int) -> int:
    expected = most * sampled / pages
    return int(expected - _SAMPLING_ERRORS * math.sqrt(expected * (1 - sampled / pages)))


def _reordered(
    ranked: pl.DataFrame,
    item_features: Shared,
    layouts: Mapping[Placement, Layout],
    handicaps: Mapping[tuple[Placement, bool], Handicaps],
) -> pl.DataFrame:
    parts = []
    for for_family in (False, True):
        rows = ranked.filter(for_family=for_family)
        for placement, layout in layouts.items():
            if rows.height and (found := handicaps.get((placement, for_family))):
                lists = reordered(lists_of(rows, placement), item_features.records, layout, found)
                rows = rows.with_columns(
                    lists[name].alias(f"{placement}.{name}") for name in _COLUMNS
                )
        parts.append(rows)
    return pl.concat(parts).sort("item", "for_family")


def _discounted(
    rows: ScoredRows, item_features: Array, baselines: Array, half_known: float
) -> ScoredRows:
    exponents = caution(item_features, rows.pages, half_known)
    factors = (1 + baselines[rows.others]) ** -np.repeat(exponents, np.diff(rows.offsets))
    return rows._replace(scores=frozen(rows.scores * factors, np.float32))
