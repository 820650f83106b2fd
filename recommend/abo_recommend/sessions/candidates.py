"""A session's candidates: what each part of the blend gives them, and the weighted sum of that."""

from typing import Any, NamedTuple

import numpy as np

from abo_core.compute.jit import Array, inlined, kernel, with_fixed_types
from abo_core.compute.prefetch import prefetch
from abo_core.compute.search import is_among_sorted
from abo_core.compute.slots import FREE, find_slot, new_slots
from abo_core.compute.top import keep_best, number_of, pack, score_of
from abo_core.domain.eligibility import may_meet, may_show
from abo_recommend.entries import ENTRY, MOST_BLENDED, source_number
from abo_recommend.sessions.neighbours import Votes, is_near_any, page_of
from abo_recommend.table.layout import Catalog, product_of

LISTS, NEIGHBOURS, FACTORS, REPEATS = range(4)  # the parts, in the order of their weights
_SIMILAR_SESSIONS, _SESSION_FACTORS, _SEEN_IN_SESSION = map(
    source_number, ("similar_sessions", "session_factors", "seen_in_session")
)
_LIST_DECAY, _SLOW_DECAY, _REPEAT_DECAY = 0.5, 0.85, 0.6  # for each product further back
_WEIGHED = 40  # the neighbours' best products, whose scores add up to about 1
_SHRINKAGE = 0.5  # so that one similar session does not count like many
_MOST_PROPOSED = 4096

# A share is a product's score in a list, over the sum of that list's first scores.
CANDIDATE = np.dtype(
    [
        *[(name, "f4") for name in ("lists", "neighbours", "factors", "repeats")],
        *[(name, "f4") for name in ("page_score", "all_scores")],
        *[(name, "f4") for name in ("page_share", "previous_share", "mean_share", "root_share")],
        ("on_topic", "f4"),  # shares, where a list counts by its overlap with the page's
        ("largest", "f4"),  # the largest term of `lists`, whose list names the `source`
        *[(name, "i4") for name in ("source", "listed", "age", "slot")],
    ]
)


class Candidates(NamedTuple):
    """Arrays that one thread fills anew for each session."""

    entries: Array  # by the weighted sum, best first
    rows: Array  # of each entry, in `proposed`
    proposed: Array
    slots: Array
    places: Array
    keys: Array

    @staticmethod
    def new() -> "Candidates":
        best = np.empty(MOST_BLENDED, ENTRY), np.empty(MOST_BLENDED, np.int64)
        slots, keys = new_slots(_MOST_PROPOSED // 2), np.empty(_MOST_PROPOSED, np.int64)
        # The last row takes what does not fit.
        proposed = np.zeros(_MOST_PROPOSED + 1, CANDIDATE)
        return Candidates(*best, proposed, slots, np.empty(len(slots), np.int32), keys)


@inlined
def _place_of(found: Candidates, item: Any, count: int) -> tuple[int, int]:
    """Return the product's row, which is new if it had none, and the number of rows."""
    slot = find_slot(found.slots, item)
    if found.slots[slot] != FREE:
        return np.int64(found.places[slot]), count  # type: ignore[return-value]
    if count == _MOST_PROPOSED:
        return count, count
    found.slots[slot], found.places[slot], new = item, count, found.proposed[count]
    new.lists = new.neighbours = new.factors = new.repeats = 0
    new.page_score = new.all_scores = new.on_topic = new.listed = 0
    new.page_share = new.previous_share = new.mean_share = new.root_share = 0
    new.largest, new.age, new.slot = -1, 0, slot
    return count, count + 1


@inlined
def _overlap_with_page(entries: Array, total: float, found: Candidates) -> float:
    """Return about 1 for a list that equals the page's, and 0 for one that shares nothing."""
    overlap = 0.0
    for entry in entries:
        slot = find_slot(found.slots, entry.item)
        if found.slots[slot] != FREE and 0 <= entry.score < np.inf:
            overlap += np.sqrt(found.proposed[found.places[slot]].page_share * entry.score / total)
    return overlap


@kernel
def _add_lists(catalog: Catalog, lists: Array, ends: Array, length: int, found: Candidates) -> int:
    count = start = 0
    decays = (1 - _LIST_DECAY ** len(ends)) / (1 - _LIST_DECAY)
    for age, end in enumerate(ends):
        entries, start, total = lists[start:end], end, 0.0
        for entry in entries[:length]:
            total += entry.score
        total = total if 0 < total < np.inf else 1.0
        weight, slow_decay = _LIST_DECAY**age / decays, _SLOW_DECAY**age
        overlap = _overlap_with_page(entries, total, found) if age else 1.0
        for entry in entries:
            if not (0 <= entry.item < len(catalog.slots) and 0 <= entry.score < np.inf):
                continue
            prefetch(catalog.base.features, entry.item)
            place, count = _place_of(found, entry.item, count)
            candidate, share = found.proposed[place], entry.score / total
            candidate.lists += weight * share
            candidate.all_scores += slow_decay * entry.score
            candidate.on_topic += slow_decay * overlap * share
            candidate.mean_share += share / len(ends)
            candidate.root_share += np.sqrt(share) / len(ends)
            candidate.listed += 1
            if age == 0:
                candidate.page_score, candidate.page_share = entry.score, share
            elif age == 1:
                candidate.previous_share = share
            if weight * share > candidate.largest:
                candidate.largest, candidate.source = weight * share, entry.source
    return count


@with_fixed_types
@kernel
def gather(
    catalog: Catalog,
    history: Array,
    visits: Array,
    excluded: Array,
    lists: Array,
    ends: Array,
    list_length: int,
    votes: Votes,
    nearest: Array,
    weights: Array,
    found: Candidates,
) -> int:
    """Fill `found` with the products that may be shown, and return the number of its entries.

    `visits` counts the clicks on each product of the history, `lists` are those of its newest
    products, and `nearest` is what the factor model found. Of equal sums, the first met leads.
    """
    proposed, viewed = found.proposed, product_of(catalog, page_of(history))[0]
    count = _add_lists(catalog, lists, ends, list_length, found)

    total = votes.scores[: min(votes.counts[0], _WEIGHED)].sum() + _SHRINKAGE
    for rank in range(votes.counts[0]):
        place, count = _place_of(found, votes.items[rank], count)
        proposed[place].neighbours = votes.scores[rank] / total

    total = 0.0
    for entry in nearest:
        other = product_of(catalog, entry.item)[0]
        if may_show(viewed, other) and is_near_any(catalog, history, other):
            place, count = _place_of(found, entry.item, count)
            proposed[place].factors = entry.score
            total += entry.score
    for place in range(count if total > 0 else 0):
        proposed[place].factors /= total

    decay = 1.0
    for age in range(1, len(history)):
        if history[age] >= 0 and visits[age]:
            place, count = _place_of(found, history[age], count)
            proposed[place].repeats, proposed[place].age = decay * np.sqrt(visits[age]), age
            decay *= _REPEAT_DECAY

    kept = 0
    for place in range(count):
        candidate = proposed[place]
        item, largest = found.slots[candidate.slot], weights[LISTS] * candidate.lists
        total, is_proposed = largest, weights[LISTS] > 0 and candidate.listed > 0
        for part, source in (
            (weights[NEIGHBOURS] * candidate.neighbours, _SIMILAR_SESSIONS),
            (weights[FACTORS] * candidate.factors, _SESSION_FACTORS),
            (weights[REPEATS] * candidate.repeats, _SEEN_IN_SESSION),
        ):
            total += part
            if part > largest:
                largest, candidate.source, is_proposed = part, source, True
        other = product_of(catalog, item)[0]
        is_left_out = item == history[0] or catalog.hidden[item]
        for key in (np.int64(item), ~np.int64(other.family)):
            is_left_out |= is_among_sorted(excluded, 0, len(excluded), key)
        if is_proposed and not is_left_out and may_show(viewed, other) and may_meet(viewed, other):
            found.keys[kept] = pack(total, place)
            kept += 1
    kept = keep_best(found.keys, kept, found.rows)
    for rank in range(kept):
        key, entry = found.rows[rank], found.entries[rank]
        found.rows[rank], candidate = number_of(key), proposed[number_of(key)]
        entry.item, entry.score = found.slots[candidate.slot], score_of(key)
        entry.source = candidate.source
    for place in range(count):
        found.slots[proposed[place].slot] = FREE
    return int(kept)
