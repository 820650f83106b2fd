"""For each source product: add up its visits' entries, keep the best, clear what was touched."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from abo_core.compute.arrays import distinct, frozen, offsets_of, rows_of
from abo_core.compute.jit import Array, inlined, kernel
from abo_core.compute.prefetch import prefetch
from abo_core.compute.top import best_lists, keep_best, pack
from abo_core.domain.names import MAX_SUPPORT
from abo_training.models.pairs.index import UNIT, Locals, PairIndex

FARTHEST = 63  # steps beyond this all count alike
_LOOK_AHEAD = 8

# Sixteen bytes, so that four share a cache line. From its lowest bit, `tally` holds the number of
# shoppers (8 bits), whether the product is adult (1), and its department, with 0 for none.
_SUM = np.dtype([("total", "i8"), ("last_shopper", "u4"), ("tally", "u4")])
_ADULT, _DEPARTMENT = 8, 9
_SUMS_SCHEMA = pl.Schema(
    {"key": pl.Int32(), "other": pl.Int32(), "total": pl.Int64(), "shoppers": pl.UInt32()}
)


class OrderWeights(NamedTuple):
    closeness: Array  # by the steps between the two
    backward: np.float32


class Cutoff(NamedTuple):
    length: int
    min_support: int  # different shoppers
    crossing_support: int  # the same for a pair that crosses departments


def best_pairs(index: PairIndex, order: OrderWeights, cutoff: Cutoff) -> pl.DataFrame:
    return _best(_score, index.products, index.sources, cutoff, index, order)


def pair_sums(index: PairIndex, order: OrderWeights) -> pl.DataFrame:
    """Return all pair sums of a few sources, uncut. Sums over different shoppers can be added."""
    items, tables = index.products.items, [_SUMS_SCHEMA.to_frame()]
    sums, touched = np.zeros(len(items), _SUM), np.empty(len(items) + 1, np.uint32)
    for row, source in enumerate(index.sources):
        others = touched[: _add_up(index, row, order, sums, touched)]
        columns = np.full(len(others), items[source]), items[others], sums["total"][others]
        tables.append(pl.DataFrame([*columns, sums["tally"][others]], _SUMS_SCHEMA, orient="col"))
        sums[others] = 0
    return pl.concat(tables)


def best_of_sums(pairs: pl.DataFrame, item_features: Array, cutoff: Cutoff) -> pl.DataFrame:
    """Return the same lists as `best_pairs`, from rows of `pair_sums` with one row per pair."""
    pairs = pairs.sort("key")
    sources = pairs["key"].rle().struct.unnest()
    present = distinct(np.append(pairs["key"], pairs["other"]), len(item_features))
    products = Locals.of(present, item_features.take(present))
    local = rows_of(products.items, len(item_features))
    others, shoppers = local[frozen(pairs["other"])], frozen(pairs["shoppers"].clip(0, MAX_SUPPORT))
    arguments = offsets_of(sources["len"]), others, frozen(pairs["total"]), shoppers
    return _best(_score_sums, products, local[frozen(sources["value"])], cutoff, *arguments)


def _best(
    fill: Any, products: Locals, sources: Array, cutoff: Cutoff, *inputs: Any
) -> pl.DataFrame:
    size = len(products.items)

    def scratch() -> tuple[Array, ...]:
        sums, adult = np.zeros(size, _SUM), products.adult.astype(np.uint32)
        sums["tally"] = adult << _ADULT | products.departments << _DEPARTMENT
        return sums, np.empty(size + 1, np.uint32), np.empty(size + 1, np.int64)

    arguments = sources, cutoff, *inputs
    lists = best_lists(
        fill, len(sources), cutoff.length, *arguments, scratch=scratch, names=products.items
    )
    return lists.table(pl.Series(products.items[sources]))


@inlined
def _add_up(index: PairIndex, row: int, order: OrderWeights, sums: Array, touched: Array) -> Any:
    """Add one source's pairs to `sums`, and return how many products were touched."""
    sightings, entries, (closeness, backward) = index.sightings, index.entries, order
    order_matters = backward != 1 or closeness[FARTHEST] != 1
    count, last = np.uint64(0), len(sightings) - 1
    for at in range(index.offsets[row], index.offsets[row + 1]):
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
    return count


@inlined
def _collect(source: int, cutoff: Cutoff, sums: Array, touched: Array, keys: Array) -> Any:
    """Put the touched products that qualify in `keys`, clear the sums, and return the count."""
    source_tally, kept = sums[source].tally, np.uint64(0)
    for number in touched:
        pair = sums[number]
        tally, shoppers = pair.tally, pair.tally & MAX_SUPPORT
        crosses = ((tally ^ source_tally) >> _DEPARTMENT != 0) & (
            min(tally, source_tally) >> _DEPARTMENT != 0
        )
        fits = ((tally ^ source_tally) >> _ADULT & 1 == 0) & (number != source)
        fits &= shoppers >= cutoff.min_support
        fits &= (shoppers >= cutoff.crossing_support) | (not crosses)
        keys[kept] = pack(np.float32(pair.total) * np.float32(1 / UNIT), number)
        kept += np.uint64(fits)
        pair.total, pair.last_shopper, pair.tally = 0, 0, tally - shoppers
    return np.int64(kept)


@kernel
def _score(
    first_row: int,
    best: Array,
    counts: Array,
    sources: Array,
    cutoff: Cutoff,
    index: PairIndex,
    order: OrderWeights,
    sums: Array,
    touched: Array,
    keys: Array,
) -> None:
    for row in range(len(counts)):
        count = _add_up(index, first_row + row, order, sums, touched)
        kept = _collect(sources[first_row + row], cutoff, sums, touched[:count], keys)
        counts[row] = keep_best(keys, kept, best[row])


@kernel
def _score_sums(
    first_row: int,
    best: Array,
    counts: Array,
    sources: Array,
    cutoff: Cutoff,
    offsets: Array,
    others: Array,
    totals: Array,
    shoppers: Array,
    sums: Array,
    touched: Array,
    keys: Array,
) -> None:
    for row in range(len(counts)):
        start, stop = offsets[first_row + row], offsets[first_row + row + 1]
        for at in range(start, stop):
            sums[others[at]].total = totals[at]
            sums[others[at]].tally += shoppers[at]
        kept = _collect(sources[first_row + row], cutoff, sums, others[start:stop], keys)
        counts[row] = keep_best(keys, kept, best[row])
