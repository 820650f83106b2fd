"""Which rules a product matches, and what caps let through: for whole runs and single requests."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from abo_core.compute.jit import Array, kernel
from abo_core.domain.names import CATEGORY_SEPARATOR
from abo_core.domain.rules import Match
from abo_core.domain.schemas import folded_text
from abo_core.products import Product


class Matcher:
    """Gives a bit for each match. Fields are judged apart, so each value of one only once."""

    def __init__(self, matches: Sequence[Match]) -> None:
        self._bounds = {
            number: (own.min_price or 0, math.inf if own.max_price is None else own.max_price)
            for number, own in enumerate(matches)
            if (own.min_price, own.max_price) != (None, None)
        }
        self._any_price = sum(1 << n for n in range(len(matches)) if n not in self._bounds)
        self._matches = matches
        self.by_id = self._listed(lambda own: own.item_ids)
        self.by_brand = self._listed(lambda own: map(folded_text, own.brands))
        exact = self._listed(lambda own: map(_folded_path, own.categories))
        self.by_category = lru_cache(50_000)(partial(_with_parents, exact))
        self.by_price = lru_cache(50_000)(self._priced)

    def bits(self, own: Product) -> int:
        named = self.by_id(own.item_id) | self.by_id(own.family_id)
        described = self.by_category(own.category) & self.by_brand(own.brand)
        return named & described & self.by_price(own.price)

    def _listed(self, values: Callable[[Match], Any]) -> Callable[[object], int]:
        lists = [list(values(own)) for own in self._matches]
        free, bits = sum(1 << n for n, own in enumerate(lists) if not own), dict[object, int]()
        for number, own in enumerate(lists):
            for value in own:
                bits[value] = bits.get(value, free) | 1 << number
        return lambda value: bits.get(value, free)

    def _priced(self, price: float | None) -> int:
        if not price:
            return self._any_price
        bounds = self._bounds.items()
        return self._any_price | sum(1 << n for n, (low, high) in bounds if low <= price <= high)


def _folded_path(path: str) -> str:
    return CATEGORY_SEPARATOR.join(folded_text(level) for level in path.split(">"))


def _with_parents(exact: Callable[[object], int], category: object) -> int:
    levels, bits = str(category or "").split(CATEGORY_SEPARATOR), 0
    for depth in range(len(levels)):
        bits |= exact(CATEGORY_SEPARATOR.join(levels[: depth + 1]))
    return bits


def set_bits(bits: int) -> Iterator[int]:
    while bits:
        yield (lowest := bits & -bits).bit_length() - 1
        bits ^= lowest


@kernel
def apply_caps(offsets: Array, groups: Array, most: Array, length: int, kept: Array) -> None:
    """Marks each list's first `length` entries that fit. `groups[cap, entry]` is 0 for none."""
    for row in range(len(offsets) - 1):
        count = 0
        for at in range(offsets[row], offsets[row + 1]):
            fits = count < length
            for cap in range(len(most) if fits else 0):
                above = 0
                for earlier in range(offsets[row], at if groups[cap, at] else 0):
                    above += kept[earlier] & (groups[cap, earlier] == groups[cap, at])
                fits &= above < most[cap]
            kept[at] = fits
            count += fits
