"""Walks from one model's candidates to another's: a join of two sets of lists, cut to the best.

    score(i, k) = sum over j of  first(i, j) / sum(first(i)) * then(j, k) / (sum(then(j)) + doubt)

`doubt` is a shrinkage term: a product with little evidence passes on less than one with much.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import polars as pl
from pydantic import Field

from abo_core.compute.arrays import Lists, flat, frozen, rows_of
from abo_core.compute.jit import Array, kernel
from abo_core.compute.prefetch import prefetch
from abo_core.compute.slots import FREE, find_slot, new_slots
from abo_core.compute.top import best_lists, keep_best, pack
from abo_training.engines.base import Dataset
from abo_training.models.base import ITEM, MAX_CANDIDATES, Candidates, Model
from abo_training.models.groups import Trending
from abo_training.preparation.follow_ups import ONE_LINE_ORDERS
from abo_training.preparation.shop import Shop


class Walk(Model):
    """A walk through the two models in `builds_on`. The second needs a list for every product."""

    doubt: float = Field(0.5, ge=0)
    breadth: int = Field(20, ge=1, le=MAX_CANDIDATES)  # first candidates that are followed

    def build(self, shop: Shop, built: Mapping[str, Candidates], sources: Dataset) -> Dataset:
        return self._follow(shop, self.first_steps(shop, built, sources), built)

    def build_sold_out(
        self, shop: Shop, built: Mapping[str, Candidates], sold_out: Mapping[str, Candidates]
    ) -> Dataset:
        return self._follow(shop, self.first_steps(shop, built, shop.products), sold_out)

    def first_steps(self, shop: Shop, built: Mapping[str, Candidates], sources: Dataset) -> Dataset:
        first = built[self.builds_on[0]].table
        is_for_all = self.key is not ITEM or sources is shop.products
        return first if is_for_all else shop.engine.apply(_of_sources, first, sources)

    def _follow(self, shop: Shop, first: Dataset, built: Mapping[str, Candidates]) -> Dataset:
        then = built[self.builds_on[1]]
        rows = then.fetched or _fetch(shop, then.table, [(self, first)])
        return shop.engine.apply(_walk, first, rows, model=self, size=shop.size)


def with_steps_fetched(
    shop: Shop,
    models: Iterable[tuple[Model, Dataset]],
    first: Mapping[str, Candidates],
    then: Mapping[str, Candidates],
) -> dict[str, Candidates]:
    """Return `then`, with the rows that the walks among the models follow from their sources.

    Walks that follow one model want much the same rows, so they share a shuffle.
    """
    walks = defaultdict(list)
    for model, sources in models:
        if isinstance(model, Walk) and shop.engine.partitions > 1:
            walks[model.builds_on[1]].append((model, model.first_steps(shop, first, sources)))
    return dict(then) | {
        name: replace(then[name], fetched=_fetch(shop, then[name].table, sharing))
        for name, sharing in walks.items()
    }


def _fetch(shop: Shop, then: Dataset, walks: Sequence[tuple[Walk, Dataset]]) -> Dataset:
    firsts, breadths = [first for _, first in walks], [walk.breadth for walk, _ in walks]
    return shop.engine.fetch_widely(then, "key", _followed, *firsts, breadths=breadths)


class _ThroughVisits(Walk):
    candidates: int = Field(60, ge=1, le=MAX_CANDIDATES)
    breadth: int = Field(30, ge=1, le=MAX_CANDIDATES)

    when_large: ClassVar[Mapping[str, Any]] = {"candidates": 40, "breadth": 20}


class TwoSteps(_ThroughVisits):
    builds_on = ("together", "together")


class ThreeSteps(_ThroughVisits):
    builds_on = ("two_steps", "together")
    when_large: ClassVar[Mapping[str, Any]] = {"candidates": 30, "breadth": 12}


class FamilyLeads(Walk):
    builds_on = ("family", "together")


class FamilyBaskets(Walk):
    builds_on = ("family", "purchased_together")


class BasketSteps(Walk):
    needs = ((ONE_LINE_ORDERS,),)
    builds_on = ("purchased_together", "purchased_together")


class SimilarBaskets(Walk):
    needs = ((ONE_LINE_ORDERS,),)
    builds_on = ("similar", "purchased_together")


class SimilarLeads(Walk):
    breadth: int = Field(80, ge=1, le=MAX_CANDIDATES)

    builds_on = ("similar", "together")
    when_large: ClassVar[Mapping[str, Any]] = {"candidates": 20, "breadth": 20}


class CategoryLeads(Walk):
    key = Trending.key
    builds_on = ("trending", "together")


def _of_sources(first: pl.DataFrame, sources: pl.DataFrame) -> pl.DataFrame:
    wanted = first["key"].is_in(sources["item"].implode())
    return first if wanted.all() else first.filter(wanted)


def _followed(*firsts: pl.DataFrame, breadths: list[int]) -> pl.DataFrame:
    pairs = zip(firsts, breadths, strict=True)
    return pl.concat(flat(first["others"].list.head(most)) for first, most in pairs).to_frame()


def _walk(first: pl.DataFrame, then: pl.DataFrame, model: Walk, size: int) -> pl.DataFrame:
    steps = Lists.of(then)
    viewed_items = first["key"] if model.key is ITEM else np.full(first.height, -1)
    most_reached = model.breadth * int(np.diff(steps.offsets).max(initial=0))

    def scratch() -> tuple[Array, ...]:
        slots, ranges = new_slots(most_reached), np.empty((model.breadth, 2), np.uint64)
        sums = np.zeros(len(slots), np.float32)
        return (
            slots,
            sums,
            np.empty(most_reached + 1, np.uint32),
            np.empty(most_reached + 1, np.int64),
            ranges,
        )

    lists = best_lists(
        _score,
        first.height,
        model.candidates + (model.key is not ITEM),
        frozen(viewed_items, np.int32),
        Lists.of(first),
        steps,
        rows_of(then["key"], size),
        float(model.doubt),
        scratch=scratch,
    )
    return lists.table(first["key"])


@kernel
def _score(
    first_row: int,
    best: Array,
    counts: Array,
    viewed_items: Array,
    first: Lists,
    then: Lists,
    rows: Array,
    shrinkage: float,
    slots: Array,
    sums: Array,
    touched: Array,
    keys: Array,
    ranges: Array,
) -> None:
    for row in range(len(counts)):
        start = first.offsets[first_row + row]
        followed = min(len(ranges), first.offsets[first_row + row + 1] - start)
        total = np.float32(0)
        for step in range(followed):
            total += first.scores[start + step]
            via = rows[first.others[start + step]]
            ranges[step, 0] = then.offsets[max(via, 0)]
            ranges[step, 1] = then.offsets[via + 1]  # an empty range if there is no list
            for ahead in (0, 16):
                prefetch(then.others, np.int64(ranges[step, 0]) + ahead)
                prefetch(then.scores, np.int64(ranges[step, 0]) + ahead)
        count = np.uint64(0)
        for step in range(followed):
            evidence = np.float32(shrinkage)
            for at in range(ranges[step, 0], ranges[step, 1]):
                evidence += then.scores[at]
            weight = first.scores[start + step] / total / evidence
            for at in range(ranges[step, 0], ranges[step, 1]):
                slot = find_slot(slots, then.others[at])
                touched[count] = slot
                count += np.uint64(slots[slot] == FREE)
                slots[slot] = then.others[at]
                sums[slot] += weight * then.scores[at]
        kept = np.uint64(0)
        for position in range(count):
            slot = touched[position]
            keys[kept] = pack(sums[slot], slots[slot])
            kept += np.uint64((slots[slot] != viewed_items[first_row + row]) & (sums[slot] > 0))
            slots[slot], sums[slot] = FREE, 0
        counts[row] = keep_best(keys, np.int64(kept), best[row])
