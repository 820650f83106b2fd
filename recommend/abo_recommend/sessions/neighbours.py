"""What the most similar recent sessions hold.

Of the m newest sessions that share a product with the history, the k most similar vote:

    similarity = (sum of the shared products' weights) / length ** damping
    score(i)   = sum of  similarity * anchor weight * nearness(place of i - place of the anchor)

A session's anchor is the newest product of the history that it holds.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from abo_core.compute.arrays import frozen
from abo_core.compute.jit import Array, kernel, with_fixed_types
from abo_core.compute.prefetch import prefetch
from abo_core.compute.slots import FREE, find_slot, new_slots
from abo_core.compute.threads import per_thread
from abo_core.compute.top import keep_best, move_best_to_front, number_of, pack, score_of
from abo_core.domain.eligibility import is_near, may_show
from abo_recommend.sessions.index import LONGEST_SESSION, SessionIndex
from abo_recommend.table.layout import Catalog, product_of

HISTORY = 10  # the newest different products that count
_AGES = np.arange(HISTORY)
_GAPS = np.arange(-LONGEST_SESSION, LONGEST_SESSION + 1)
_LENGTHS = np.arange(LONGEST_SESSION + 1.0).clip(1)
_SPENT = 2**32


class Weights(NamedTuple):
    shared: Array  # by a product's age in the history, from 0
    anchor: Array  # the same
    length: Array  # by the session's length
    nearness: Array  # by the gap, from -LONGEST_SESSION
    barred: int  # how many of the history's newest products are never returned

    @staticmethod
    def of(shared: Array, anchor: Array, damping: float, nearness: Array, barred: int) -> "Weights":
        single = partial(frozen, dtype=np.float32)
        length = single(_LENGTHS**-damping)
        return Weights(single(shared), single(anchor), length, single(nearness), barred)


S_KNN = Weights.of(_AGES**0, _AGES**0, 0.5, _GAPS**0, barred=1)
VS_KNN = Weights.of(1 / (1 + _AGES), 1 - _AGES / HISTORY, 0, _GAPS**0, barred=1)
_NEARNESS = np.where(_GAPS < 0, 0.7, 1) / abs(_GAPS).clip(1)
# The whole history is barred, as the blend has its own repeats.
DEFAULT = Weights.of(0.5**_AGES, 0.7**_AGES, 0.5, _NEARNESS, HISTORY)


def history_of(clicks: Sequence[str], length: int = HISTORY) -> list[str]:
    """Return the newest different ids, newest first."""
    return list(dict.fromkeys(reversed(clicks)))[:length]


class Neighbours:
    """Safe to share between threads."""

    def __init__(self, recent: int, neighbours: int, weights: Weights = DEFAULT) -> None:
        self._weights, self._neighbours = weights, min(recent, neighbours)
        most = self._neighbours * LONGEST_SESSION

        def scratch() -> tuple[Array, ...]:
            slots = new_slots(most // 2)
            per_slot = np.zeros(len(slots), np.float32), np.zeros(len(slots), np.uint16)
            found = np.empty((recent, 2), np.int64), np.empty(recent, np.float32)
            lists = np.empty(max(most, recent) + 1, np.int64), np.empty(most + 1, np.uint32)
            return np.empty((HISTORY, 3), np.int64), *found, slots, *per_slot, *lists

        self._scratch = per_thread(scratch)

    def best(
        self,
        index: SessionIndex,
        catalog: Catalog,
        history: list[int],
        length: int,
        crossing_support: int,
    ) -> tuple[Array, Array]:
        """Return products and scores. The history is newest first, with -1 for unknown products.

        Its first known product stands for the page in the rules.
        """
        items, scores = np.empty(length, np.int64), np.empty(length, np.float32)
        given = np.array(history[:HISTORY], np.int64), self._weights, self._neighbours
        count = _vote(index, catalog, *given, crossing_support, items, scores, *self._scratch())
        return items[:count], scores[:count]


@kernel
def _newest_sessions(
    index: SessionIndex, history: Array, shared: Array, cursors: Array, found: Array, sums: Array
) -> int:
    """Merges the products' postings. `found` gets each session with its anchor's age."""
    for age, item in enumerate(history):
        start = stop = 0
        if 0 <= item < len(index.posting_offsets) - 1:
            start, stop = index.posting_offsets[item], index.posting_offsets[item + 1]
        cursors[age, 0], cursors[age, 1] = start, stop
        cursors[age, 2] = index.postings[start] if start < stop else _SPENT
    for count in range(len(found)):
        session = _SPENT
        for age in range(len(history)):
            session = min(session, cursors[age, 2])
        if session == _SPENT:
            return count
        prefetch(index.session_offsets, session)
        found[count, 0], sums[count] = session, 0
        for age in range(len(history) - 1, -1, -1):
            if cursors[age, 2] == session:
                sums[count] += shared[age]
                found[count, 1] = age
                at = cursors[age, 0] = cursors[age, 0] + 1
                cursors[age, 2] = index.postings[at] if at < cursors[age, 1] else _SPENT
    return len(found)


@with_fixed_types
@kernel
def _vote(
    index: SessionIndex,
    catalog: Catalog,
    history: Array,
    weights: Weights,
    neighbours: int,
    crossing_support: int,
    items: Array,
    scores: Array,
    cursors: Array,
    found: Array,
    sums: Array,
    slots: Array,
    totals: Array,
    support: Array,
    keys: Array,
    touched: Array,
) -> int:
    offsets, sessions = index.session_offsets, index.session_items
    count = _newest_sessions(index, history, weights.shared, cursors, found, sums)
    for rank in range(count):
        start, stop = offsets[found[rank, 0]], offsets[found[rank, 0] + 1]
        prefetch(sessions, start)
        keys[rank] = pack(sums[rank] * weights.length[stop - start], rank)  # newer wins a tie
    move_best_to_front(keys, count, min(count, neighbours))

    met = 0
    for key in keys[: min(count, neighbours)]:
        session, age = found[number_of(key), 0], found[number_of(key), 1]
        start, stop = offsets[session], offsets[session + 1]
        anchor = start
        while anchor < stop - 1 and sessions[anchor] != history[age]:
            anchor += 1
        weight = score_of(key) * weights.anchor[age]
        for at in range(start, stop):
            slot = touched[met] = find_slot(slots, sessions[at])
            met += slots[slot] == FREE
            slots[slot] = sessions[at]
            totals[slot] += weight * weights.nearness[at - anchor + LONGEST_SESSION]
            support[slot] += 1
            prefetch(catalog.base.features, sessions[at])

    page = -1
    for item in history[::-1]:
        page = item if item >= 0 else page
    viewed, kept = product_of(catalog, page)[0], 0
    for slot in touched[:met]:
        item, other = slots[slot], product_of(catalog, slots[slot])[0]
        fits, is_supported = may_show(viewed, other), support[slot] >= crossing_support
        for age, earlier in enumerate(history):
            fits &= (earlier != item) | (age >= weights.barred)
            if earlier >= 0 and not is_supported:
                is_supported = is_near(product_of(catalog, earlier)[0], other)
        keys[kept] = pack(totals[slot], item)
        kept += fits & is_supported
        slots[slot], totals[slot], support[slot] = FREE, 0, 0
    kept = keep_best(keys, kept, items)
    for rank in range(kept):
        items[rank], scores[rank] = number_of(items[rank]), score_of(items[rank])
    return int(kept)
