"""From scored candidates to final lists: order, cap each family, cut, and fill."""

from typing import Any, NamedTuple

import numpy as np

from abo_core.compute.arrays import Lists
from abo_core.compute.jit import Array, inlined, kernel
from abo_core.compute.top import keep_best, number_of, pack, score_of
from abo_core.domain.eligibility import PlacementRules, fits_placement
from abo_training.ensemble.crossing import Links, may_propose
from abo_training.ensemble.pool import Pool

# These follow the models in a run's sources.
FILL_SOURCES = ("category_fill", "shop_fill")


class Pages(NamedTuple):
    products: Array  # positions in the pool
    for_family: Array
    fills: Lists
    fill_rows: Array  # see `fills.fill_rows`
    links: Links


class Cut(NamedTuple):
    lengths: Array
    others: Array
    scores: Array
    sources: Array


def cut_lists(
    pool: Pool,
    scores: Array,
    sources: Array,
    pages: Pages,
    item_features: Array,
    rules: PlacementRules,
    length: int,
) -> Cut:
    lengths = np.zeros(len(pages.products), np.int32)
    lists = Cut(lengths, *(np.empty(len(lengths) * length, dtype) for dtype in ("i4", "f4", "u1")))
    keys, batch = np.empty(len(scores) + 1, np.int64), np.empty(length, np.int64)
    _cut(
        pool,
        scores,
        sources,
        pages,
        item_features,
        rules,
        lists,
        keys,
        batch,
        np.empty(length, np.int32),
    )
    return Cut(lengths, *(values[: lengths.sum()].copy() for values in lists[1:]))


@inlined
def _is_among(values: Array, start: int, stop: int, value: Any) -> bool:
    found = False
    for position in range(np.uint64(start), np.uint64(stop)):
        found |= values[position] == value
    return found


@kernel
def _cut(
    pool: Pool,
    scores: Array,
    sources: Array,
    pages: Pages,
    item_features: Array,
    rules: PlacementRules,
    lists: Cut,
    keys: Array,
    batch: Array,
    families: Array,
) -> None:
    length, filled = len(batch), 0
    for page, product in enumerate(pages.products):
        item, for_family = pool.items[product], pages.for_family[page]
        viewed, count, waiting, done = item_features[item], 0, 0, 0
        for at in range(np.uint64(pool.offsets[product]), np.uint64(pool.offsets[product + 1])):
            keys[np.uint64(waiting)] = pack(scores[at], at)
            fits = not for_family or fits_placement(viewed, pool.others[at], True, rules)
            waiting += (scores[at] > 0) & fits
        while count < length and done < waiting:
            found = keep_best(keys[done:], waiting - done, batch)
            done += found
            for key in batch[:found]:
                other = pool.others[number_of(key)]
                if count == length or (
                    rules.other_families and _is_among(families, 0, count, other.family)
                ):
                    continue
                lists.others[filled + count], families[count] = other.item, other.family
                lists.scores[filled + count] = score_of(key)
                lists.sources[filled + count] = sources[number_of(key)]
                count += 1

        steps = pages.fill_rows.shape[1] if rules.filled and count < length else 0
        for step in range(steps):
            row = pages.fill_rows[product, step]
            if row < 0:
                continue
            for at in range(pages.fills.offsets[row], pages.fills.offsets[row + 1]):
                filler = pages.fills.others[at]
                if count == length:
                    break
                if (
                    filler != item
                    and fits_placement(viewed, item_features[filler], for_family, rules)
                    and may_propose(viewed, item_features[filler], pages.links, product)
                    and not _is_among(lists.others, filled, filled + count, filler)
                ):
                    lists.others[filled + count], lists.scores[filled + count] = filler, 0
                    lists.sources[filled + count] = pool.totals.shape[1] + (step == steps - 1)
                    count += 1
        lists.lengths[page] = count
        filled += count
