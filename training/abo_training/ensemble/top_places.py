"""Which candidates of a stored row a server will show first, once products have penalties."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from abo_core.compute.arrays import Lists, frozen
from abo_core.compute.jit import Array, kernel
from abo_core.compute.threads import in_chunks
from abo_core.compute.top import keep_best, number_of, pack, score_of
from abo_core.domain.eligibility import PlacementRules
from abo_core.domain.variety import (
    FIRST_PLACES,
    HELD_BACK,
    TOP_PLACES,
    are_twins,
    lot_of,
)

_JITTER = 0.05  # of a penalty, so that pages with the same scores do not all lose a product at once


class Layout(NamedTuple):
    """What decides a list's top places, besides the scores."""

    rules: PlacementRules
    per_family: int  # in a whole list


class ScoredRows(NamedTuple):
    pages: Array
    offsets: Array
    others: Array
    scores: Array

    @staticmethod
    def of(table: pl.DataFrame) -> "ScoredRows":
        return ScoredRows(frozen(table["item"]), *Lists.of(table))


def keys_for(rows: ScoredRows) -> tuple[Array, Array]:
    longest = int(np.diff(rows.offsets).max(initial=0))
    return np.empty(longest + 1, np.int64), np.empty(longest + 1, np.int64)


class TopPlaces:
    """Each page's top places, as positions in the rows or -1, and their margins over the next."""

    def __init__(
        self, rows: ScoredRows, item_features: Array, layout: Layout, penalties: Array
    ) -> None:
        self._rows, self._arguments = rows, (item_features, layout, penalties)
        self.places = np.empty((len(rows.pages), TOP_PLACES), np.int64)
        self.margins = np.zeros(self.places.shape, np.float32)
        self.update(np.arange(len(rows.pages)))

    def update(self, pages: Array) -> None:
        def fill(start: int, stop: int) -> None:
            results, scratch = (self.places, self.margins), keys_for(self._rows)
            _fill_top_places(self._rows, pages[start:stop], *self._arguments, *results, *scratch)

        in_chunks(fill, len(pages), 4096)


@kernel
def _penalised(rows: ScoredRows, page: int, at: int, penalties: Array) -> Any:
    other = rows.others[at]
    jitter = 1 + _JITTER * lot_of(rows.pages[page], other)
    return np.float32(rows.scores[at] - penalties[other] * jitter)


@kernel
def _fill_top_places(
    rows: ScoredRows,
    pages: Array,
    item_features: Array,
    layout: Layout,
    penalties: Array,
    places: Array,
    margins: Array,
    keys: Array,
    best: Array,
) -> None:
    """Find the candidates that a server will put in each page's top places, and their margins."""
    for page in pages:
        viewed, count = item_features[rows.pages[page]], 0
        for at in range(rows.offsets[page], rows.offsets[page + 1]):
            score = _penalised(rows, page, at, penalties)
            keys[count] = pack(score, at - rows.offsets[page])
            count += score > 0
        taken = late = done = 0
        runner_up = np.float32(0)
        while done < count and not runner_up:
            found = keep_best(keys[done:], count - done, best[: TOP_PLACES + 2])
            done += found
            for key in best[:found]:
                at = rows.offsets[page] + number_of(key)
                other, relatives = item_features[rows.others[at]], 0
                is_out = other.sold_out or (
                    layout.rules.substitutes and other.family == viewed.family
                )
                for place in places[page, :taken]:
                    relatives += item_features[rows.others[place]].family == other.family
                    is_out |= are_twins(item_features[rows.others[place]], other)
                is_late = relatives >= layout.rules.first_per_family
                is_out |= is_late and late == TOP_PLACES - FIRST_PLACES
                if is_out or relatives >= layout.per_family:
                    continue
                if taken == TOP_PLACES:
                    runner_up = score_of(key)
                    break
                places[page, taken], margins[page, taken] = at, score_of(key)
                taken, late = taken + 1, late + is_late
        for place in range(TOP_PLACES):
            margins[page, place] -= runner_up
            places[page, place] = places[page, place] if place < taken else -1


@kernel
def reorder(
    rows: ScoredRows,
    places: Array,
    penalties: Array,
    is_filled: bool,
    lengths: Array,
    order: Array,
    scores: Array,
    keys: Array,
    best: Array,
) -> None:
    filled = 0
    for page in range(len(lengths)):
        start, count = rows.offsets[page], 0
        for at in range(start, rows.offsets[page + 1]):
            score, is_on_top = rows.scores[at], False
            for place in places[page]:
                is_on_top |= place == at
            if not is_on_top:
                score = max(_penalised(rows, page, at, penalties), np.float32(HELD_BACK))
            keys[count] = pack(score, at - start)
            count += is_filled or score > HELD_BACK or places[page, -1] >= 0
        lengths[page] = keep_best(keys, count, best)
        for key in best[: lengths[page]]:
            order[filled], scores[filled] = start + number_of(key), score_of(key)
            filled += 1
