"""Giving eligible products their places in a list, under the rules on repeats, caps and pins."""

from typing import Any, NamedTuple

import numpy as np

from abo_core.compute.jit import Array, inlined, kernel
from abo_core.domain.names import MAX_LIST_LENGTH
from abo_core.domain.rules import MAX_RULES
from abo_core.domain.variety import (
    FIRST_PLACES,
    HELD_BACK,
    TOP_PLACES,
    are_twins,
)
from abo_recommend.conditions import Program, holds
from abo_recommend.entries import ENTRY, source_number
from abo_recommend.query import MAX_OFFSET
from abo_recommend.rules import BRAND_CAP, FAMILY_CAP, CompiledRules
from abo_recommend.table.layout import FEATURES, Catalog, product_of

PIN_SOURCE = source_number("pin")
BOOSTED_LEADERS = 200  # of a shop's or a category's order; boosts reach no further
MOST_CANDIDATES = 1024
LAST_PLACE = MAX_OFFSET + MAX_LIST_LENGTH  # a place that no list reaches
_CHOSEN = np.dtype(
    [
        *[(name, "i4") for name in ("item", "source", "family", "earliest_place")],
        ("score", "f4"),
        *[(name, "u8") for name in ("brand", "appearance")],
    ],
    align=True,
)
_PINNED = np.dtype(
    [("item", "i4"), ("place", "i4"), ("family", "i4"), ("appearance", "u8")], align=True
)


class Scratch(NamedTuple):
    viewed: Array
    active: Array  # [action, rule]: the rules that hold on the page, after their count
    candidates: Array
    keys: Array
    chosen: Array
    waiting: Array
    pinned: Array

    @staticmethod
    def new() -> "Scratch":
        return Scratch(
            np.zeros(1, FEATURES),
            np.zeros((BRAND_CAP + 1, 4 * MAX_RULES + 8), np.int32),
            np.empty(MOST_CANDIDATES + BOOSTED_LEADERS, ENTRY),
            np.empty(MOST_CANDIDATES + BOOSTED_LEADERS, np.int64),
            np.empty(LAST_PLACE, _CHOSEN),
            np.empty(LAST_PLACE + 1, _CHOSEN),
            np.empty(LAST_PLACE, _PINNED),
        )


@kernel
def passes(program: Program, start: Any, product: Any, page: Any) -> bool:
    """Run a condition. `product` and `page` are each a pair of cells and terms."""
    return holds(program, start, product[0], product[1], page[0], page[1])


@inlined
def _is_capped(
    catalog: Catalog, rules: CompiledRules, offered: Any, page: Any, count: int, scratch: Scratch
) -> bool:
    for action in (FAMILY_CAP, BRAND_CAP):
        for number in range(1, scratch.active[action, 0] + 1):
            rule, alike = rules.rules[scratch.active[action, number]], 0
            for earlier in scratch.chosen[:count]:
                if action == FAMILY_CAP:
                    is_alike = earlier.family == offered.family
                else:
                    is_alike = earlier.brand == offered.brand and offered.brand != 0
                if is_alike:
                    alike += passes(
                        rules.program, rule.products, product_of(catalog, earlier.item)[1:], page
                    )
            if alike >= rule.most and passes(
                rules.program, rule.products, product_of(catalog, offered.item)[1:], page
            ):
                return True
    return False


@inlined
def earliest_place(settings: Any, viewed: Any, offered: Any, chosen: Array) -> int:
    if settings.substitutes and offered.family == viewed.family:
        return LAST_PLACE
    if offered.score == HELD_BACK:
        return TOP_PLACES
    relatives = 0
    for earlier in chosen[: len(chosen) * (len(chosen) < FIRST_PLACES)]:
        relatives += earlier.family == offered.family
    return FIRST_PLACES if relatives >= settings.first_per_family else 0


@inlined
def admit(
    catalog: Catalog,
    rules: CompiledRules,
    settings: Any,
    page: Any,
    offered: Any,
    count: int,
    scratch: Scratch,
) -> bool:
    """Put a product in the list's next place, unless it repeats an earlier one or is capped."""
    is_repeat = False
    for earlier in scratch.chosen[:count]:
        is_repeat |= earlier.item == offered.item
        is_repeat |= settings.other_families and earlier.family == offered.family
        is_repeat |= settings.avoids_repeats and are_twins(earlier, offered)
    if is_repeat or _is_capped(catalog, rules, offered, page, count, scratch):
        return False
    scratch.chosen[count] = offered
    if count and offered.earliest_place:
        scratch.chosen[count].score = min(offered.score, scratch.chosen[count - 1].score)
    return True


@kernel
def admit_waiting(
    catalog: Catalog,
    rules: CompiledRules,
    settings: Any,
    page: Any,
    count: int,
    waiting: int,
    place: int,
    scratch: Scratch,
) -> tuple[int, int]:
    """Admit those that waited for this place. Return how many are chosen, and how many wait."""
    left = 0
    for offered in scratch.waiting[:waiting]:
        if offered.earliest_place > place:
            scratch.waiting[left] = offered
            left += 1
        elif count < settings.offset + settings.limit:
            count += admit(catalog, rules, settings, page, offered, count, scratch)
    return count, left


@kernel
def write_list(settings: Any, count: int, pins: int, scratch: Scratch, result: Array) -> int:
    """Merge the pins into the chosen products, and return the length of the page's part."""
    taken = pin = length = 0
    while length < settings.limit and (taken < count or pin < pins):
        entry, place = result[length], taken + pin
        if pin < pins and (scratch.pinned[pin].place <= place or taken == count):
            entry.item, entry.source = scratch.pinned[pin].item, PIN_SOURCE
            entry.score = scratch.chosen[min(taken, count - 1)].score if count else 1
            pin += 1
        else:
            chosen = scratch.chosen[taken]
            entry.item, entry.score, entry.source = chosen.item, chosen.score, chosen.source
            taken += 1
        length += place >= settings.offset
    return length
