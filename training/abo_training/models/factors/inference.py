"""Each product's best matches, among a bounded number of candidates.

Candidates are the co-occurring products, and the popular ones of the categories that those are in.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from abo_core.compute.arrays import Lists, frozen, offsets_of
from abo_core.compute.jit import Array, inlined, vectorised
from abo_core.compute.top import best_lists, keep_best, pack
from abo_core.domain.eligibility import may_show
from abo_training.models.factors.bpr import dot

CLOSE = 20  # co-occurring products that are followed
_PER_CATEGORY, _PER_OTHER, _MOST_CANDIDATES = 120, 30, 600  # the product's category, others, in all


class PopularByCategory(NamedTuple):
    """The most popular products under each category. The last list is the whole shop's."""

    taxonomy: Array
    offsets: Array
    items: Array

    @staticmethod
    def of(taxonomy: Array, item_features: Array) -> "PopularByCategory":
        shop, (size, depth) = int(taxonomy.max(initial=-1)) + 1, taxonomy.shape
        categories = np.column_stack([taxonomy, np.full(size, shop, np.int32)])
        items = np.repeat(np.arange(size, dtype=np.int32), depth + 1)
        members = (
            pl.DataFrame({"category": categories.ravel(), "item": items})
            .with_columns(popularity=item_features["popularity"][items])
            .filter(pl.col("category") >= 0, item_features["recommendable"][items])
            .unique()
            .sort("category", "popularity", "item", descending=[False, True, False])
            .filter(pl.int_range(pl.len()).over("category") < _PER_CATEGORY)
        )
        sizes = np.bincount(frozen(members["category"]), minlength=shop + 1)
        return PopularByCategory(taxonomy, offsets_of(sizes), frozen(members["item"]))


class FactorVectors(NamedTuple):
    contexts: Array
    products: Array


class Selection(NamedTuple):
    close: Lists  # a row for each product
    levels: int  # how far up the taxonomy candidates may lie
    complements: bool
    bought_again: Array  # for each product


def best_matches(
    sources: pl.Series,
    towers: FactorVectors,
    popular: PopularByCategory,
    selection: Selection,
    item_features: Array,
    k: int,
) -> pl.DataFrame:
    """Return each source's `k` best matches, scored in proportion to the model's probabilities."""

    def scratch() -> tuple[Array, ...]:
        marks = (
            np.full(len(item_features), -1, np.int32),
            np.full(len(popular.offsets), -1, np.int32),
        )
        return (
            *marks,
            np.empty(_MOST_CANDIDATES, np.int32),
            np.empty(_MOST_CANDIDATES, "f4"),
            np.empty(_MOST_CANDIDATES, np.int64),
        )

    arguments = frozen(sources), towers, popular, selection, item_features
    return best_lists(_match, len(sources), k, *arguments, scratch=scratch).table(sources)


@inlined
def _add(
    others: Array, start: int, stop: int, item: int, marks: Array, candidates: Array, count: int
) -> int:
    for at in range(start, min(stop, start + len(candidates) - count)):
        candidates[count] = others[at]
        count += marks[others[at]] != item
        marks[others[at]] = item
    return count


@vectorised
def _match(
    first: int,
    best: Array,
    counts: Array,
    sources: Array,
    towers: FactorVectors,
    popular: PopularByCategory,
    selection: Selection,
    item_features: Array,
    marks: Array,
    visited: Array,
    candidates: Array,
    scores: Array,
    keys: Array,
) -> None:
    close, taxonomy, offsets = selection.close, popular.taxonomy, popular.offsets
    for row in range(len(counts)):
        item = sources[first + row]
        marks[item], leaf = item, taxonomy[item, 0]
        start, stop = close.offsets[item], close.offsets[item + 1]
        count = direct = _add(close.others, start, stop, item, marks, candidates, 0)
        for step in range(-1 + selection.complements, direct):
            via = item if step < 0 else candidates[step]
            if taxonomy[via, 0] < 0 and step >= 0:  # its neighbours stand in for a category
                start, stop = close.offsets[via], close.offsets[via + 1]
                count = _add(close.others, start, stop, item, marks, candidates, count)
            for up in range(selection.levels):
                category = taxonomy[via, up] if step >= 0 or leaf >= 0 else len(offsets) - 2
                if category >= 0 and visited[category] != item:
                    visited[category], most = item, _PER_CATEGORY if step < 0 else _PER_OTHER
                    stop = min(offsets[category + 1], offsets[category] + most)
                    count = _add(
                        popular.items, offsets[category], stop, item, marks, candidates, count
                    )

        context, kept = towers.contexts[item], 0
        highest, floor = np.float32(-1e30), np.float32(0 if selection.complements else -1e30)
        no_substitutes = selection.complements and leaf >= 0 and not selection.bought_again[item]
        for at in range(count):
            score = dot(context, towers.products[candidates[at]])
            # A guess must be as good as the average product that really was bought with it.
            floor += score / direct if selection.complements and at < direct else 0
            fits = may_show(item_features[item], item_features[candidates[at]]) and (
                at < direct or score >= floor
            )
            if fits and not (no_substitutes and taxonomy[candidates[at], 0] == leaf):
                candidates[kept], scores[kept], highest = candidates[at], score, max(highest, score)
                kept += 1
        for at in range(kept):
            keys[at] = pack(np.exp(max(scores[at] - highest, np.float32(-20))), candidates[at])
        counts[row] = keep_best(keys, kept, best[row])
