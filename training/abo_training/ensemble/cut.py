"""From scored candidates to stored rows: order them, limit each family, and cut."""

from typing import NamedTuple

import numpy as np

from abo_core.compute.jit import Array, kernel
from abo_core.compute.top import keep_best, number_of, pack, score_of
from abo_core.domain.eligibility import PlacementRules, fits_placement
from abo_training.ensemble.pool import Pool

ROW_LENGTH = 64


class RowSize(NamedTuple):
    """Past its first `unlimited` products, a row takes only `per_family` of each family."""

    in_stock: int
    sold_out: int
    unlimited: int
    per_family: int
    shown_per_family: int = ROW_LENGTH  # by the shop's caps, which a server applies


class Pages(NamedTuple):
    products: Array  # positions in the pool
    for_family: Array


class Cut(NamedTuple):
    lengths: Array
    others: Array
    scores: Array
    sources: Array


def cut_rows(
    pool: Pool,
    scores: Array,
    sources: Array,
    pages: Pages,
    item_features: Array,
    rules: PlacementRules,
    size: RowSize,
) -> Cut:
    lengths, most = np.zeros(len(pages.products), np.int32), size.in_stock + size.sold_out
    rows = Cut(lengths, *(np.empty(len(lengths) * most, dtype) for dtype in ("i4", "f4", "u1")))
    keys, batch = np.empty(len(scores) + 1, np.int64), np.empty(size.in_stock, np.int64)
    _cut(
        pool,
        scores,
        sources,
        pages,
        item_features,
        rules,
        size,
        rows,
        keys,
        batch,
        np.empty(most, np.int32),
    )
    return Cut(lengths, *(values[: lengths.sum()].copy() for values in rows[1:]))


@kernel
def _cut(
    pool: Pool,
    scores: Array,
    sources: Array,
    pages: Pages,
    item_features: Array,
    rules: PlacementRules,
    size: RowSize,
    rows: Cut,
    keys: Array,
    batch: Array,
    groups: Array,
) -> None:
    filled = 0
    for page, product in enumerate(pages.products):
        viewed, for_family = item_features[pool.items[product]], pages.for_family[page]
        count = sold_out = waiting = done = 0
        for at in range(np.uint64(pool.offsets[product]), np.uint64(pool.offsets[product + 1])):
            keys[np.uint64(waiting)] = pack(scores[at], at)
            fits = not for_family or fits_placement(viewed, pool.others[at], True, rules)
            waiting += (scores[at] > 0) & fits
        while count - sold_out < size.in_stock and done < waiting:
            found = keep_best(keys[done:], waiting - done, batch)
            done += found
            for key in batch[:found]:
                other, alike = pool.others[number_of(key)], 0
                group = np.int32(~other.family if other.sold_out else other.family)
                is_limited = count - sold_out >= size.unlimited or other.sold_out != 0
                for earlier in range(np.uint64(count if is_limited else 0)):
                    alike += groups[earlier] == group
                is_full = count - sold_out == size.in_stock or (
                    other.sold_out != 0 and sold_out == size.sold_out
                )
                if is_full or alike >= size.per_family:
                    continue
                rows.others[filled + count], groups[count] = other.item, group
                rows.scores[filled + count] = score_of(key)
                rows.sources[filled + count] = sources[number_of(key)]
                count, sold_out = count + 1, sold_out + other.sold_out
        rows.lengths[page] = count
        filled += count
