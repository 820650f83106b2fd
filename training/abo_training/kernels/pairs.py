"""Scoring the products that share visits, without ever building the table of pairs."""

import numpy as np

from abo_core.jit import Array, kernel
from abo_core.rules import may_show
from abo_training.kernels.prefetch import prefetch
from abo_training.kernels.top import keep_best, pack
from abo_training.preparation.visits import Visits

FARTHEST = 63  # steps beyond this all count alike

# Sums are whole numbers of this unit, so the order of the visits cannot change them.
_UNIT = 2.0**32
_LOOK_AHEAD = 6

PRODUCT = np.dtype(
    [("department", "u8"), ("scale", "f4"), ("adult", "?"), ("recommendable", "?")], align=True
)
# A product that can be recommended, in one visit.
_ENTRY = np.dtype([("product", "u4"), ("weight", "f4"), ("first", "u2"), ("last", "u2")])
# A visit that holds the source product, as a range of entries.
_SIGHTING = np.dtype([("start", "u4"), ("stop", "u4"), ("shopper", "u4"), ("step", "i4")])
_SUM = np.dtype([("total", "i8"), ("last_shopper", "u4"), ("shoppers", "u4")])


@kernel
def index_visits(
    visits: Visits,
    by_shopper: Array,
    shoppers: Array,
    weights: Array,
    is_source_kind: Array,
    kind_weights: Array,
    local: Array,
    source_rows: Array,
    sources: int,
) -> tuple[Array, Array, Array]:
    """For each source its sightings, a shopper's side by side; and the entries they refer to."""
    offsets, items, kinds, first, last = visits
    entries = np.empty(len(items), _ENTRY)
    starts = np.zeros(len(offsets), np.uint32)
    ends = np.zeros(sources + 1, np.int64)
    last_visit = np.zeros(sources, np.int32)
    rows = np.empty(len(items), np.int32)  # the source that an item of a visit is sighted as
    filled = 0
    for visit in range(len(offsets) - 1):
        for at in range(offsets[visit], offsets[visit + 1]):
            if kind_weights[kinds[at]] > 0:
                entry = entries[filled]
                entry.product, entry.first, entry.last = local[items[at]], first[at], last[at]
                entry.weight = max(weights[visit] * kind_weights[kinds[at]] * _UNIT, 1)
                filled += 1
        starts[visit + 1] = filled
        for at in range(offsets[visit], offsets[visit + 1]):
            row, rows[at] = source_rows[items[at]], -1
            if row < 0 or not is_source_kind[kinds[at]] or filled == starts[visit]:
                continue
            if last_visit[row] != visit + 1:
                last_visit[row], rows[at] = visit + 1, row
                ends[row + 1] += 1

    total = 0
    for row in range(sources):
        ends[row + 1], total = total, total + ends[row + 1]
    sightings = np.empty(total, _SIGHTING)
    shopper = 0
    for position, visit in enumerate(by_shopper):
        shopper += position == 0 or shoppers[visit] != shoppers[by_shopper[position - 1]]
        for at in range(offsets[visit], offsets[visit + 1]):
            if rows[at] >= 0:
                sighting = sightings[ends[rows[at] + 1]]
                sighting.start, sighting.stop = starts[visit], starts[visit + 1]
                sighting.shopper, sighting.step = shopper, first[at]
                ends[rows[at] + 1] += 1
    return ends, sightings, entries[:filled]


@kernel
def score_pairs(
    first_row: int,
    best: Array,
    counts: Array,
    offsets: Array,
    sightings: Array,
    entries: Array,
    sources: Array,
    products: Array,
    closeness: Array,
    backward: float,
    min_support: int,
    crossing_support: int,
) -> None:
    sums = np.zeros(len(products), _SUM)
    touched = np.empty(len(products) + 1, np.uint32)
    keys = np.empty(len(products) + 1, np.int64)
    order_matters = backward != 1 or closeness[FARTHEST] != 1
    for row in range(len(counts)):
        count = np.uint64(0)
        for at in range(offsets[first_row + row], offsets[first_row + row + 1]):
            prefetch(entries, sightings[min(at + _LOOK_AHEAD, len(sightings) - 1)].start)
            sighting = sightings[at]
            shopper, step = sighting.shopper, sighting.step
            for position in range(np.uint64(sighting.start), np.uint64(sighting.stop)):
                entry = entries[position]
                weight = entry.weight
                if order_matters:
                    if entry.last < step:
                        if backward == 0:
                            continue
                        weight *= np.float32(backward)
                    weight *= closeness[min(abs(entry.first - step), FARTHEST)]
                    weight = max(weight, np.float32(1))
                pair = sums[entry.product]
                touched[count] = entry.product
                count += np.uint64(pair.shoppers == 0)
                pair.total += np.int64(weight)
                pair.shoppers += pair.last_shopper != shopper
                pair.last_shopper = shopper

        source = sources[first_row + row]
        viewed, kept = products[source], np.uint64(0)
        for position in range(count):
            number = touched[position]
            pair, other = sums[number], products[number]
            crosses = (other.department != viewed.department) & (other.department != 0)
            crosses &= viewed.department != 0
            supported = (pair.shoppers >= min_support) & (
                (pair.shoppers >= crossing_support) | (not crosses)
            )
            keys[kept] = pack(pair.total / _UNIT * other.scale, number)
            kept += np.uint64(supported & may_show(viewed, other) & (number != source))
            pair.total, pair.last_shopper, pair.shoppers = 0, 0, 0
        counts[row] = keep_best(keys, np.int64(kept), best[row])
