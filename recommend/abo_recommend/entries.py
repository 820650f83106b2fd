"""Scored candidates as packed numbers: what the store holds, and what retrievers return."""

import struct
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from abo_core.compute.jit import Array, kernel, with_fixed_types
from abo_core.compute.slots import FREE, find_slot, new_slots
from abo_core.compute.threads import per_thread
from abo_core.compute.top import keep_best, number_of, pack, score_of

ENTRY = np.dtype([("item", "<i4"), ("score", "<f4"), ("source", "u1")])
Part = tuple[float, bytes]  # a weight, and entries
_FIRST_SCORE = struct.Struct("<4xf")

MOST_BLENDED = 256  # entries that a blend keeps
_MOST_PROPOSED = 8192

# The sources that are not models have the highest numbers, and a run's models the lowest.
FIRST_BUILT_IN = 224
_built_in_sources: list[str] = []


def source_number(name: str) -> int:
    """Return the number of a source that is not a model. No such number is ever stored."""
    if name not in _built_in_sources:
        _built_in_sources.append(name)
    return FIRST_BUILT_IN + _built_in_sources.index(name)


def source_names(models: Sequence[str]) -> list[str]:
    """Return the name of each of the 256 numbers."""
    names = [*models, *[""] * FIRST_BUILT_IN][:FIRST_BUILT_IN] + _built_in_sources
    return [*names, *[""] * (256 - len(names))]


def packed(
    items: Sequence[int] | Array, scores: Sequence[float] | Array, sources: int | Array
) -> bytes:
    entries = np.empty(len(items), ENTRY)
    entries["item"], entries["score"], entries["source"] = items, scores, sources
    return entries.tobytes()


def unpacked(entries: bytes) -> Array:
    return np.frombuffer(entries, ENTRY)


def best_score(entries: bytes) -> float:
    """Return the first entry's score, or 1 if there is none above 0."""
    return (len(entries) >= ENTRY.itemsize and _FIRST_SCORE.unpack_from(entries)[0]) or 1


def blend(parts: Sequence[Part]) -> bytes:
    """Return the weighted sum, best first, each product with the source of its largest part."""
    if len(parts) < 2 and (not parts or parts[0][0] == 1):
        return parts[0][1] if parts else b""
    weights, lists = zip(*parts, strict=True)
    ends = np.array(list(accumulate(map(len, lists))), np.int64) // ENTRY.itemsize
    scratch = _scratch()
    count = _blend(unpacked(b"".join(lists)), ends, np.array(weights, np.float64), *scratch)
    return scratch[0][:count].tobytes()


@per_thread
def _scratch() -> tuple[Array, ...]:
    slots = new_slots(_MOST_PROPOSED // 2)
    sums = np.empty(
        _MOST_PROPOSED, [("slot", "i8"), ("total", "f8"), ("largest", "f8"), ("source", "i8")]
    )
    keys = np.empty(_MOST_PROPOSED, np.int64), np.empty(MOST_BLENDED, np.int64)
    return np.empty(MOST_BLENDED, ENTRY), slots, np.empty(len(slots), np.int32), sums, *keys


@with_fixed_types
@kernel
def _blend(
    entries: Array,
    ends: Array,
    weights: Array,
    result: Array,
    slots: Array,
    places: Array,
    sums: Array,
    keys: Array,
    best: Array,
) -> int:
    """Of equal sums, the product that was met first leads."""
    count = start = 0
    for part in range(len(ends)):
        for at in range(start, ends[part] if weights[part] > 0 else start):
            entry = entries[at]
            if entry.item < 0 or not entry.score >= 0 or count == len(sums):
                continue
            slot, score = find_slot(slots, entry.item), weights[part] * entry.score
            if slots[slot] == FREE:
                slots[slot], places[slot] = entry.item, count
                sums[count].slot, sums[count].total, sums[count].largest = slot, 0, -1
                count += 1
            product = sums[places[slot]]
            product.total += score
            if score > product.largest:
                product.largest, product.source = score, entry.source
        start = ends[part]
    for place in range(count):
        keys[place] = pack(sums[place].total, place)
    kept = keep_best(keys, count, best)
    for rank in range(kept):
        product, entry = sums[number_of(best[rank])], result[rank]
        entry.item, entry.score = slots[product.slot], score_of(best[rank])
        entry.source = product.source
    for place in range(count):
        slots[sums[place].slot] = FREE
    return int(kept)
