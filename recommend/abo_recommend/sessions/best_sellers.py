"""Keeping a best seller out of the top places of the sessions' lists where it belongs least."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from abo_core.compute.arrays import frozen
from abo_core.compute.jit import Array, kernel, with_fixed_types
from abo_core.domain.variety import HELD_BACK, TOP_PLACES

_FREE_PLACES = TOP_PLACES + 2  # as the selection may still drop a few products


class Thresholds(NamedTuple):
    """The score that each best seller must exceed to stand in the top places."""

    items: Array  # in rising order
    scores: Array

    @staticmethod
    def of(scores: Mapping[int, float]) -> "Thresholds":
        items = sorted(scores)
        return Thresholds(
            frozen(np.array(items), np.int64),
            frozen(np.array([scores[item] for item in items]), np.float32),
        )


@with_fixed_types
@kernel
def hold_back(entries: Array, history: Array, thresholds: Thresholds) -> None:
    """Move best sellers that miss their threshold behind the top places, and lower their scores.

    The session's own products stay where they are.
    """
    free = 0
    for at in range(len(entries)):
        item, score, source = entries[at].item, entries[at].score, entries[at].source
        place = np.searchsorted(thresholds.items, item)
        is_held = place < len(thresholds.items) and thresholds.items[place] == item
        is_held = is_held and score <= thresholds.scores[place]
        for earlier in history:
            is_held &= earlier != item
        if is_held:
            continue
        for held in range(at, free, -1):
            entries[held] = entries[held - 1]
            entries[held].score = score
        entries[free].item, entries[free].score, entries[free].source = item, score, source
        free += 1
        if free == _FREE_PLACES:
            return
    for entry in entries[free:]:  # too few to hide behind, so the selection backfills first
        entry.score = HELD_BACK
