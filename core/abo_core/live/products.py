"""Products as the rules see them at request time: the generation's card, with any update."""

from collections.abc import Collection
from typing import Any, NamedTuple, cast

import polars as pl

from abo_core.live.updates import Fields, Updates
from abo_core.names import CATEGORY_SEPARATOR, Placement
from abo_core.rules import PLACEMENT_RULES, fits_placement, is_blocked, may_show
from abo_core.schemas import folded_text
from abo_core.settings import RuleSettings
from abo_core.snapshot import Snapshot
from abo_core.store_pb2 import Card

# An update holds until a build has seen a day more, by when its catalog will know of it too.
_SUPERSEDED_AFTER_MS = 86_400_000
_MOST_CACHED = 200_000
# The kernels' own rules, uncompiled.
_may_show, _fits_placement = (cast(Any, rule).py_func for rule in (may_show, fits_placement))


class Product(NamedTuple):
    card: Card
    recommendable: bool
    adult: bool
    family: str | int
    category: str | int  # 0 for none, as in the kernels
    department: str


class Products:
    def __init__(self, updates: Updates) -> None:
        self._updates = updates
        self._cache: tuple[int, dict[str, Product | None]] = 0, {}

    def changed(self, ids: Collection[str]) -> None:
        """A new dictionary, so that a lookup that is under way cannot put an old product back."""
        if ids:
            generation, known = self._cache
            known = known.copy()
            for item_id in ids:
                known.pop(item_id, None)
            self._cache = generation, known

    def get(self, snapshot: Snapshot, ids: Collection[str]) -> dict[str, Product]:
        generation, known = self._cache
        if generation != snapshot.generation.id or len(known) > _MOST_CACHED:
            known = {}
            self._cache = snapshot.generation.id, known
        found = {item_id: known[item_id] for item_id in ids if item_id in known}
        if missing := [item_id for item_id in ids if item_id not in found]:
            cards = snapshot.cards(missing)
            found |= {own: self._product(snapshot, own, cards.get(own)) for own in missing}
            if snapshot.store:
                known.update(found)
        return {item_id: product for item_id, product in found.items() if product}

    def _product(self, snapshot: Snapshot, item_id: str, card: Card | None) -> Product | None:
        generation = snapshot.generation
        since = generation.newest_event - _SUPERSEDED_AFTER_MS
        fields: Fields = self._updates.fields.get(item_id, {})
        changes = {name: value for name, (value, at) in fields.items() if int(at) > since}
        if card is None and not snapshot.store:  # it may have a card, which would say adult
            return _as_product(item_id, Card(recommendable=False)) if changes else None
        if changes or (card is None and not generation.ranking.has_catalog):
            card = card or Card()
            card.MergeFrom(
                Card(**{name: own for name, own in changes.items() if name != "item_id"})
            )
            is_out = card.barred or (card.HasField("available") and not card.available)
            card.recommendable = not (
                is_out or _is_blocked(item_id, card, generation.ranking.rules)
            )
        return None if card is None else _as_product(item_id, card)


def fits(viewed: Product, other: Product, placement: str) -> bool:
    rules = PLACEMENT_RULES[cast(Placement, placement)]
    return bool(_may_show(viewed, other) and _fits_placement(viewed, other, False, rules))


def _as_product(item_id: str, card: Card) -> Product:
    category = folded_text(card.category)
    family = card.family_id or (card.family if card.HasField("family") else f"item {item_id}")
    department = category.partition(CATEGORY_SEPARATOR)[0]
    return Product(card, card.recommendable, card.adult, family, category or 0, department)


def _is_blocked(item_id: str, card: Card, rules: RuleSettings) -> bool:
    if not (rules.block_items or rules.block_brands or rules.block_categories):
        return False
    row = pl.DataFrame({"item_id": item_id, "brand": card.brand, "category": card.category})
    return bool(row.select(is_blocked(rules)).item())
