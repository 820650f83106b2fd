"""Keeping the best k of a list.

A candidate is one 64-bit key, its score above its inverted number. Comparing keys then orders by
score and breaks ties towards the lower number, with no branch.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from abo_core.jit import Array, inlined, kernel
from abo_training.kernels.arrays import Lists, frozen, offsets_of
from abo_training.kernels.threads import in_chunks

_LOW = 0xFFFFFFFF


@inlined
def pack(score: Any, number: Any) -> Any:
    """The score must not be negative."""
    return (np.int64(np.float32(score).view(np.int32)) << 32) | (_LOW - np.int64(number))


@inlined
def number_of(key: Any) -> Any:
    return _LOW - (key & _LOW)


@inlined
def score_of(key: Any) -> Any:
    return np.int32(key >> 32).view(np.float32)


@kernel
def move_best_to_front(keys: Array, count: Any, k: int) -> None:
    """Quickselect on the first `count` keys, which must differ."""
    low, high = np.int64(0), count
    while low < k < high:
        first, middle, last = keys[low], keys[(low + high) // 2], keys[high - 1]
        pivot = max(min(first, middle), min(max(first, middle), last))
        if high - low == 2:
            pivot = min(first, last)
        split = np.uint64(low)
        for position in range(np.uint64(low), np.uint64(high)):
            key = keys[position]
            keys[position] = keys[split]
            keys[split] = key
            split += np.uint64(key > pivot)
        if np.int64(split) >= k:
            high = np.int64(split)
        else:
            low = np.int64(split)


@kernel
def keep_best(keys: Array, count: Any, best: Array) -> Any:
    """Fill `best` with the highest of the first `count` keys, in order. Returns how many."""
    kept = min(count, len(best))
    move_best_to_front(keys, count, kept)
    for position in range(kept):
        # For lists this short, counting with vector instructions beats sorting.
        key, higher = keys[position], 0
        for other in range(kept):
            higher += keys[other] > key
        best[higher] = key
    return kept


def best_lists(
    fill: Callable[..., None], rows: int, k: int, *arguments: Any, names: Array | None = None
) -> Lists:
    """Run the kernel `fill(first_row, best, counts, *arguments)` over all rows, on all cores.

    For each of its rows the kernel calls `keep_best`. `names` turns its numbers into items.
    """

    def work(start: int, stop: int) -> tuple[Array, Array, Array]:
        best = np.empty((stop - start, k), np.int64)
        counts = np.zeros(stop - start, np.int32)
        fill(start, best, counts, *arguments)
        numbers, scores = _unpack(best, counts)
        return counts, numbers if names is None else names[numbers], scores

    counts, others, scores = map(np.concatenate, zip(*in_chunks(work, rows), strict=True))
    return Lists(offsets_of(counts), frozen(others), frozen(scores))


@kernel
def _unpack(best: Array, counts: Array) -> tuple[Array, Array]:
    total = 0
    for count in counts:
        total += count
    numbers, scores = np.empty(total, np.int32), np.empty(total, np.float32)
    filled = 0
    for row in range(len(counts)):
        for position in range(counts[row]):
            numbers[filled] = number_of(best[row, position])
            scores[filled] = score_of(best[row, position])
            filled += 1
    return numbers, scores
