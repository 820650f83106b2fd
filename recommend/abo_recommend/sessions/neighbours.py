"""What the most similar recent sessions hold.

Of the m newest sessions that share a product with the history, the k most similar vote:

    similarity = (sum of the shared products' weights) / length ** damping
    score(i)   = sum of  similarity * anchor weight * nearness(place of i - place of the anchor)

A session's anchor is the newest product of the history that it holds.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from abo_core.compute.arrays import frozen
from abo_core.compute.jit import Array, inlined, kernel, with_fixed_types
from abo_core.compute.prefetch import prefetch
from abo_core.compute.slots import FREE, find_slot, new_slots
from abo_core.compute.threads import per_thread
from abo_core.compute.top import keep_best, move_best_to_front, number_of, pack, score_of
from abo_core.domain.eligibility import is_near, may_show
from abo_recommend.sessions.index import LONGEST_SESSION, SessionIndex
from abo_recommend.table.layout import Catalog, product_of

HISTORY = 10  # the newest different products that count
RETRIEVED = 100  # products
_AGES = np.arange(HISTORY)
_GAPS = np.arange(-LONGEST_SESSION, LONGEST_SESSION + 1)
_LENGTHS = np.arange(LONGEST_SESSION + 1.0).clip(1)
_SPENT = 2**32
NO_SESSION = -1

# What the neighbours say of a product. `score` is the one above; a learnt blend reads the others.
TALLY = np.dtype(
    [
        ("score", "f4"),
        ("votes", "f4"),
        ("overlap", "f4"),  # of sessions that share several products
        ("rarity", "f4"),  # where a shared product counts by 1 / its number of sessions
        ("with_page", "f4"),
        ("with_previous", "f4"),
        ("beside_page", "f4"),
        ("following", "f4"),  # of sessions where it came right after the anchor
        ("fresh", "f4"),  # where newer sessions count more
        ("ages", "i4"),  # a bit for each product of the history that it was met with
    ]
)
_NEIGHBOUR = np.dtype(
    [("session", "i8"), ("ages", "i4"), ("anchor", "i4")]
    + [(name, "f4") for name in ("shared", "count", "rarity")],
    align=True,
)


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


class Votes(NamedTuple):
    """A search's result, which the same thread's next search overwrites."""

    items: Array  # the best products
    scores: Array
    slots: Array  # a hash table of all products that the neighbours hold
    places: Array  # by slot, in `tallies`
    tallies: Array
    counts: Array  # of the best products, the tallies and the neighbours


class _Scratch(NamedTuple):
    cursors: Array
    found: Array
    keys: Array
    touched: Array


class Neighbours:
    """Safe to share between threads."""

    def __init__(
        self, recent: int, neighbours: int, weights: Weights = DEFAULT, length: int = RETRIEVED
    ) -> None:
        self._weights, self._neighbours = weights, min(recent, neighbours)
        most = self._neighbours * LONGEST_SESSION

        def arrays() -> tuple[Votes, _Scratch]:
            best, slots = (
                (np.empty(length, np.int64), np.empty(length, np.float32)),
                new_slots(most // 2),
            )
            table = slots, np.empty(len(slots), np.int32), np.empty(most, TALLY)
            lists = np.empty(max(most, recent) + 1, np.int64), np.empty(most, np.uint32)
            found = np.empty((HISTORY, 4), np.int64), np.empty(recent, _NEIGHBOUR)
            return Votes(*best, *table, np.zeros(3, np.int64)), _Scratch(*found, *lists)

        self._arrays = per_thread(arrays)

    def votes(
        self,
        index: SessionIndex,
        catalog: Catalog,
        history: Array,
        crossing_support: int,
        skipped: int = NO_SESSION,
    ) -> Votes:
        """Let the sessions but `skipped` vote. The history is newest first, -1 where unknown.

        Its first known product stands for the page in the rules.
        """
        votes, scratch = self._arrays()
        given = history[:HISTORY], skipped, self._weights, self._neighbours, crossing_support
        _vote(index, catalog, *given, votes, scratch)
        return votes

    def best(
        self, index: SessionIndex, catalog: Catalog, history: list[int], crossing_support: int
    ) -> tuple[Array, Array]:
        """Return the best products, and their scores."""
        votes = self.votes(index, catalog, np.array(history, np.int64), crossing_support)
        return votes.items[: votes.counts[0]].copy(), votes.scores[: votes.counts[0]].copy()


@inlined
def page_of(history: Array) -> Any:
    """Return the newest known product, or -1."""
    page = -1
    for item in history[::-1]:
        page = item if item >= 0 else page
    return page


@inlined
def is_near_any(catalog: Catalog, history: Array, other: Any) -> bool:
    """Say whether a product is in one of the history's departments."""
    is_found = False
    for item in history:
        if item >= 0 and not is_found:
            is_found = is_near(product_of(catalog, item)[0], other)
    return is_found


@kernel
def _newest_sessions(
    index: SessionIndex, history: Array, skipped: int, shared: Array, cursors: Array, found: Array
) -> int:
    """Merge the products' postings into `found`, and return how many sessions it holds."""
    for age, item in enumerate(history):
        start = stop = 0
        if 0 <= item < len(index.posting_offsets) - 1:
            start, stop = index.posting_offsets[item], index.posting_offsets[item + 1]
        cursors[age, 0], cursors[age, 1], cursors[age, 3] = start, stop, stop - start
        cursors[age, 2] = index.postings[start] if start < stop else _SPENT
    count = 0
    while count < len(found):
        session = _SPENT
        for age in range(len(history)):
            session = min(session, cursors[age, 2])
        if session == _SPENT:
            break
        prefetch(index.session_offsets, session)
        neighbour = found[count]
        neighbour.session, neighbour.ages = session, 0
        neighbour.shared = neighbour.count = neighbour.rarity = 0
        for age in range(len(history) - 1, -1, -1):
            if cursors[age, 2] == session:
                neighbour.anchor, neighbour.ages = age, neighbour.ages | 1 << age
                neighbour.shared += shared[age]
                neighbour.count += 1
                neighbour.rarity += 1 / ((cursors[age, 3] + 3) * (1 + age / 3))
                at = cursors[age, 0] = cursors[age, 0] + 1
                cursors[age, 2] = index.postings[at] if at < cursors[age, 1] else _SPENT
        count += session != skipped
    return count


@with_fixed_types
@kernel
def _vote(
    index: SessionIndex,
    catalog: Catalog,
    history: Array,
    skipped: int,
    weights: Weights,
    neighbours: int,
    crossing_support: int,
    votes: Votes,
    scratch: _Scratch,
) -> None:
    offsets, sessions = index.session_offsets, index.session_items
    cursors, found, keys, touched = scratch
    slots, places, tallies = votes.slots, votes.places, votes.tallies
    for slot in touched[: votes.counts[1]]:
        slots[slot] = FREE
    count = _newest_sessions(index, history, skipped, weights.shared, cursors, found)
    for rank in range(count):
        start, stop = offsets[found[rank].session], offsets[found[rank].session + 1]
        prefetch(sessions, start)
        keys[rank] = pack(
            found[rank].shared * weights.length[stop - start], rank
        )  # newer wins a tie
    neighbours = min(count, neighbours)
    move_best_to_front(keys, count, neighbours)

    met = 0
    for key in keys[:neighbours]:
        neighbour = found[number_of(key)]
        start, stop = offsets[neighbour.session], offsets[neighbour.session + 1]
        anchor, ages, damping = start, neighbour.ages, weights.length[stop - start]
        while anchor < stop - 1 and sessions[anchor] != history[neighbour.anchor]:
            anchor += 1
        weight = score_of(key) * weights.anchor[neighbour.anchor]
        overlap = neighbour.count * (neighbour.count - np.float32(1)) * damping
        has_page, has_previous = np.float32(ages & 1), np.float32(ages >> 1 & 1)
        rarity = neighbour.rarity * damping
        fresh = weight * np.float32(1 / (1 + 8 * number_of(key) / count))
        for at in range(start, stop):
            slot = find_slot(slots, sessions[at])
            if slots[slot] == FREE:
                slots[slot], places[slot], touched[met] = sessions[at], met, slot
                tally = tallies[met]
                tally.score = tally.votes = tally.overlap = tally.rarity = 0
                tally.with_page = tally.with_previous = tally.beside_page = 0
                tally.following = tally.fresh = tally.ages = 0
                met += 1
                prefetch(catalog.base.features, sessions[at])
            tally = tallies[places[slot]]
            tally.score += weight * weights.nearness[at - anchor + LONGEST_SESSION]
            tally.votes += np.float32(1)
            tally.overlap += overlap
            tally.rarity += rarity
            tally.with_page += has_page * damping
            tally.with_previous += has_previous * damping
            tally.beside_page += has_page * np.float32(abs(at - anchor) == 1)
            tally.following += weight * np.float32(at == anchor + 1)
            tally.fresh += fresh
            tally.ages |= ages

    viewed, kept = product_of(catalog, page_of(history))[0], 0
    for place in range(met):
        item = slots[touched[place]]
        other = product_of(catalog, item)[0]
        fits = may_show(viewed, other)
        for earlier in history[: weights.barred]:
            fits &= earlier != item
        keys[kept] = pack(tallies[place].score, item)
        if tallies[place].votes >= crossing_support or is_near_any(catalog, history, other):
            kept += fits
    items, kept = votes.items, keep_best(keys, kept, votes.items)
    for rank in range(kept):
        items[rank], votes.scores[rank] = number_of(items[rank]), score_of(items[rank])
    votes.counts[0], votes.counts[1], votes.counts[2] = kept, met, neighbours
