"""For each source product: add up its visits' entries, keep the best, clear what was touched."""

import numpy as np
import polars as pl

from abo_core.arrays import frozen
from abo_core.jit import Array, kernel
from abo_core.names import MAX_SUPPORT
from abo_core.prefetch import prefetch
from abo_training.kernels.top import best_lists, keep_best, pack
from abo_training.models.pairs.index import UNIT, PairIndex

FARTHEST = 63  # steps beyond this all count alike
_LOOK_AHEAD = 8

# Sixteen bytes, so that four share a cache line. From its lowest bit, `tally` holds the number of
# shoppers (8 bits), whether the product is adult (1), and its department, with 0 for none.
_SUM = np.dtype([("total", "i8"), ("last_shopper", "u4"), ("tally", "u4")])
_ADULT, _DEPARTMENT = 8, 9


def best_pairs(
    index: PairIndex, length: int, closeness: Array, backward: float, support: tuple[int, int]
) -> pl.DataFrame:
    """`support` is the shoppers needed by any pair, and by one that crosses departments."""
    size = len(index.items)

    def scratch() -> tuple[Array, ...]:
        sums = np.zeros(size, _SUM)
        sums["tally"] = index.adult.astype(np.uint32) << _ADULT | index.departments << _DEPARTMENT
        return sums, np.empty(size + 1, np.uint32), np.empty(size + 1, np.int64)

    arguments = index, frozen(closeness, np.float32), np.float32(backward), *support
    lists = best_lists(
        _score, len(index.sources), length, *arguments, scratch=scratch, names=index.items
    )
    return lists.table(pl.Series(index.items[index.sources]))


@kernel
def _score(
    first_row: int,
    best: Array,
    counts: Array,
    index: PairIndex,
    closeness: Array,
    backward: float,
    min_support: int,
    crossing_support: int,
    sums: Array,
    touched: Array,
    keys: Array,
) -> None:
    sightings, entries = index.sightings, index.entries
    order_matters = backward != 1 or closeness[FARTHEST] != 1
    last = len(sightings) - 1
    for row in range(len(counts)):
        count = np.uint64(0)
        for at in range(index.offsets[first_row + row], index.offsets[first_row + row + 1]):
            later = sightings[np.uint64(min(at + _LOOK_AHEAD, last))]
            prefetch(entries, later.start)
            prefetch(entries, later.stop - 1)
            sighting = sightings[np.uint64(at)]
            shopper, step = sighting.shopper, sighting.step
            for position in range(np.uint64(sighting.start), np.uint64(sighting.stop)):
                entry = entries[position]
                weight = entry.weight
                if order_matters:
                    if entry.last < step:
                        if backward == 0:
                            continue
                        weight *= backward
                    weight *= closeness[np.uint64(min(abs(entry.first - step), FARTHEST))]
                    weight = max(weight, np.float32(1))
                pair = sums[entry.product]
                shoppers = pair.tally & MAX_SUPPORT
                touched[count] = entry.product
                count += np.uint64(shoppers == 0)
                pair.total += np.int64(weight)
                pair.tally += (pair.last_shopper != shopper) & (shoppers != MAX_SUPPORT)
                pair.last_shopper = shopper

        source = index.sources[first_row + row]
        own, kept = sums[source].tally, np.uint64(0)
        for position in range(count):
            number = touched[position]
            pair = sums[number]
            tally, shoppers = pair.tally, pair.tally & MAX_SUPPORT
            crosses = ((tally ^ own) >> _DEPARTMENT != 0) & (min(tally, own) >> _DEPARTMENT != 0)
            fits = ((tally ^ own) >> _ADULT & 1 == 0) & (number != source)
            fits &= (shoppers >= min_support) & ((shoppers >= crossing_support) | (not crosses))
            keys[kept] = pack(np.float32(pair.total) * np.float32(1 / UNIT), number)
            kept += np.uint64(fits)
            pair.total, pair.last_shopper, pair.tally = 0, 0, tally - shoppers
        counts[row] = keep_best(keys, np.int64(kept), best[row])
