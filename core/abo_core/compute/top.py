"""Keeping the best k of a list.

A candidate is one 64-bit key, its score above its inverted number. Comparing keys then orders by
score and breaks ties towards the lower number, with no branch.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from abo_core.compute.arrays import Lists, frozen, offsets_of
from abo_core.compute.jit import Array, inlined, kernel
from abo_core.compute.threads import in_chunks, per_thread

_LOW = 0xFFFFFFFF
_NO_NAMES = frozen(np.empty(0, np.int32))


@inlined
def pack(score: Any, number: Any) -> Any:
    """Pack a score and a number into one sortable key. The score must not be negative."""
    return (np.int64(np.float32(score).view(np.int32)) << 32) | (_LOW - np.int64(number))


@inlined
def number_of(key: Any) -> Any:
    return _LOW - (key & _LOW)


@inlined
def score_of(key: Any) -> Any:
    return np.int32(key >> 32).view(np.float32)


@kernel
def move_best_to_front(keys: Array, count: Any, k: int) -> None:
    """Move the highest `k` of the first `count` keys to the front by quickselect.

    The keys must be distinct.
    """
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
    """Fill `best` with the highest of the first `count` keys, in order, and return how many."""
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
    fill: Callable[..., None],
    rows: int,
    k: int,
    *arguments: Any,
    scratch: Callable[[], tuple[Array, ...]],
    names: Array | None = None,
) -> Lists:
    """Run the kernel `fill(first_row, best, counts, *arguments, *scratch)` over all rows.

    For each of its rows the kernel calls `keep_best`. Each thread has its own scratch arrays,
    which the kernel leaves ready for its next call. `names` turns its numbers into items.
    """
    thread_scratch = per_thread(scratch)

    def work(start: int, stop: int) -> tuple[Array, Array, Array]:
        best = np.empty((stop - start, k), np.int64)
        counts = np.zeros(stop - start, np.int32)
        fill(start, best, counts, *arguments, *thread_scratch())
        numbers, scores = np.empty(counts.sum(), np.int32), np.empty(counts.sum(), np.float32)
        _unpack(best, counts, _NO_NAMES if names is None else frozen(names), numbers, scores)
        return counts, numbers, scores

    counts, others, scores = map(np.concatenate, zip(*in_chunks(work, rows, 2048), strict=True))
    return Lists(offsets_of(counts), frozen(others), frozen(scores))


@kernel
def _unpack(best: Array, counts: Array, names: Array, numbers: Array, scores: Array) -> None:
    filled = 0
    for row in range(len(counts)):
        for position in range(counts[row]):
            number = number_of(best[row, position])
            numbers[filled] = names[number] if len(names) else number
            scores[filled] = score_of(best[row, position])
            filled += 1
