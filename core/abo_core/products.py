"""Products as the rules see them at request time: the generation's card, with any live update."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, cast

import polars as pl

from abo_core.domain.audiences import audience_of
from abo_core.domain.eligibility import (
    PLACEMENT_RULES,
    department_of,
    fits_placement,
    is_blocked,
    is_near,
    may_meet,
    may_show,
)
from abo_core.domain.names import CATEGORY_SEPARATOR, Placement
from abo_core.domain.schemas import folded_text
from abo_core.settings import RuleSettings
from abo_core.snapshot import Entry, Snapshot
from abo_core.store_pb2 import Card

# An update holds until a build has seen a day more, by when its catalog will know of it too.
_SUPERSEDED_AFTER_MS = 86_400_000
# The kernels' own rules, uncompiled.
may_stand, _fits_placement, may_stand_beside, are_near = (
    cast(Any, rule).py_func for rule in (may_show, fits_placement, may_meet, is_near)
)

Fields = dict[str, tuple[Any, str]]  # each with its value, and the milliseconds at which it was set


class Product(NamedTuple):
    """What it lacks is 0, as in the kernels."""

    item_id: str
    recommendable: bool = True
    adult: bool = False
    family_id: str = ""
    family: str | int = 0
    category: str | int = 0
    brand: str | int = 0
    price: float = 0
    for_family: bool = False  # it stands for its family's page
    department: str | int = 0
    audience: int = 0
    events: int = 0


ANY_PAGE = Product("")


class _Cache(NamedTuple):
    generation: int
    products: dict[str, Product | None]
    fills: dict[tuple[str, bool], list[str]]


class Products:
    MOST_CACHED = 600_000

    def __init__(self, updates: Mapping[str, Fields]) -> None:
        self._updates = updates
        self._cache = _Cache(0, {}, {})

    def changed(self, ids: Collection[str]) -> None:
        """A new dictionary, so that a lookup that is under way cannot put an old product back."""
        if ids:
            known = self._cache.products.copy()
            for item_id in ids:
                known.pop(item_id, None)
            self._cache = self._cache._replace(products=known)

    def get(self, snapshot: Snapshot, ids: Iterable[str]) -> dict[str, Product]:
        known, found, missing = self._cached(snapshot).products, {}, []
        for item_id in ids:
            if product := known.get(item_id):
                found[item_id] = product
            elif item_id not in known:
                missing.append(item_id)
        if missing:
            root = snapshot.generation.ranking.category_root or ""
            new = {
                own: _as_product(own, card, root)
                for own, card in self.cards(snapshot, missing).items()
            }
            found |= new
            if snapshot.store:
                known.update(dict.fromkeys(missing) | new)
        return found

    def of_page(self, snapshot: Snapshot, page: str | None) -> Product | None:
        speaker = snapshot.speakers.get(page, page) if page else None
        product = self.get(snapshot, [speaker]).get(speaker) if speaker else None
        return (
            product._replace(for_family=True) if product and page in snapshot.speakers else product
        )

    def cards(self, snapshot: Snapshot, ids: Collection[str]) -> dict[str, Card]:
        cards = snapshot.cards(ids)
        if not self._updates and snapshot.generation.ranking.has_catalog:
            return cards
        updated = ((own, self._updated(snapshot, own, cards.get(own))) for own in ids)
        return {item_id: card for item_id, card in updated if card is not None}

    def fillers(self, snapshot: Snapshot, viewed: Product, placement: str) -> Iterator[Entry]:
        """The popular products of the category, its parents and the shop, as far as they fit."""
        rules = PLACEMENT_RULES[cast(Placement, placement)]
        levels = str(viewed.category).split(CATEGORY_SEPARATOR) if viewed.category else []
        stays = bool(rules.same_category and levels)
        fills = self._cached(snapshot).fills
        for depth in (
            range(len(levels), len(levels) - 1 if stays else -1, -1) if rules.filled else ()
        ):
            prefix = CATEGORY_SEPARATOR.join(levels[:depth]), viewed.adult
            if (popular := fills.get(prefix)) is None:
                popular = list(snapshot.fill(*prefix))
                if snapshot.store:
                    fills[prefix] = popular
            for item_id in popular:
                other = self.get(snapshot, [item_id]).get(item_id)
                if not (other and fits(viewed, other, placement) and are_near(viewed, other)):
                    continue
                if item_id != viewed.item_id:
                    yield item_id, 0.0, "category_fill" if depth else "shop_fill"

    def _cached(self, snapshot: Snapshot) -> _Cache:
        cache = self._cache
        if cache.generation != snapshot.generation.id or len(cache.products) > self.MOST_CACHED:
            cache = self._cache = _Cache(snapshot.generation.id, {}, {})
        return cache

    def _updated(self, snapshot: Snapshot, item_id: str, card: Card | None) -> Card | None:
        generation = snapshot.generation
        since = generation.newest_event - _SUPERSEDED_AFTER_MS
        fields = self._updates.get(item_id, {})
        changes = {name: value for name, (value, at) in fields.items() if int(at) > since}
        if card is None and not snapshot.store:  # it may have a card, which would say adult
            return Card(recommendable=False) if changes else None
        if changes or (card is None and not generation.ranking.has_catalog):
            card = card or Card()
            card.MergeFrom(
                Card(**{name: own for name, own in changes.items() if name != "item_id"})
            )
            if changes.keys() & {"title", "category"}:
                card.audience = _audience(card.title, card.category, generation.ranking.rules)
            is_out = card.barred or (card.HasField("available") and not card.available)
            card.recommendable = not (
                is_out or _is_blocked(item_id, card, generation.ranking.rules)
            )
        return card


def fits(viewed: Product, other: Product, placement: str) -> bool:
    rules = PLACEMENT_RULES[cast(Placement, placement)]
    return bool(
        may_stand(viewed, other)
        and may_stand_beside(viewed, other)
        and _fits_placement(viewed, other, viewed.for_family, rules)
    )


def _as_product(item_id: str, card: Card, root: str) -> Product:
    family = card.family_id or (card.family + 1 if card.HasField("family") else f"item {item_id}")
    names = folded_text(card.category) or 0, folded_text(card.brand) or 0
    return Product(
        item_id, card.recommendable, card.adult, card.family_id, family, *names, card.price
    )._replace(
        department=_department(names[0] or None, root) or 0,
        audience=card.audience,
        events=card.events,
    )


@lru_cache(maxsize=50_000)
def _department(category: str | None, root: str) -> str | None:
    row = pl.DataFrame({"folded_category": category}, {"folded_category": pl.String})
    return cast(str | None, row.select(department_of(root)).item())


@lru_cache(maxsize=50_000)
def _audience(title: str, category: str, rules: RuleSettings) -> int:
    return int(
        pl.DataFrame({"title": title, "category": category}).select(audience_of(rules)).item()
    )


def _is_blocked(item_id: str, card: Card, rules: RuleSettings) -> bool:
    if not (rules.block_items or rules.block_brands or rules.block_categories):
        return False
    fields = {name: getattr(card, name) for name in ("family_id", "brand", "category")}
    row = pl.DataFrame(fields | {"item_id": item_id})
    return bool(row.select(is_blocked(rules)).item())


def unique(entries: Iterable[Entry], shown: set[str]) -> Iterator[Entry]:
    for entry in entries:
        if entry[0] not in shown:
            shown.add(entry[0])
            yield entry
