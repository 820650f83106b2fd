"""Answering for a session from the live generation."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NotRequired, TypedDict

import numpy as np
import polars as pl

from abo_core.compute.jit import Array
from abo_core.domain.names import DEFAULT_PLACEMENT, FACETS, MAX_LIST_LENGTH
from abo_core.domain.schemas import folded_text
from abo_core.errors import InputError
from abo_core.products import Product, are_near, may_stand_beside, unique
from abo_core.reader import Item, Reader, as_items, check_query
from abo_core.sessions.blend import LISTS_USED, NEIGHBOURS_USED, blend_session, weighted_sum
from abo_core.sessions.index import PRODUCT_SCHEMA, VISIT_SCHEMA, SessionIndex
from abo_core.sessions.loading import Indexes
from abo_core.sessions.neighbours import Neighbours, history_of
from abo_core.sessions.towers import CONTEXT_LENGTH, Towers
from abo_core.settings import SessionSettings
from abo_core.snapshot import Entry, Snapshot

_INDEX_WAIT_SECONDS = 0.1  # enough for a small shop's, so that its answers never vary
_BOOT_WAIT_SECONDS = 10  # gunicorn allows a worker 30
_neighbours = lru_cache(maxsize=8)(Neighbours)


class SessionAnswer(TypedDict):
    generation: str
    variant: NotRequired[str]
    fallback: bool
    items: list[Item]


class SessionRecommender:
    """Safe to share between threads."""

    def __init__(self, reader: Reader, indexes: Indexes) -> None:
        self._reader, self._indexes = reader, indexes

    def warm_up(self, wait: float | None = _BOOT_WAIT_SECONDS) -> None:
        """Loads the kernels and, unless that takes long, the index."""
        one = pl.DataFrame([("a", 0, False, True, [])], PRODUCT_SCHEMA, orient="row")
        index = SessionIndex.of(one, VISIT_SCHEMA.to_frame())
        Neighbours(1, 1).best(index, index.numbers(["a"]), 1, 1)
        self._indexes.of(self._reader.generations.live(), wait)

    def recommend(
        self,
        clicks: Sequence[str],
        *,
        limit: int | None = None,
        exclude: Iterable[str] = (),
        fields: Collection[str] = (),
        facets: Collection[str] = (),
        visitor: str | None = None,
    ) -> SessionAnswer:
        """`clicks` are oldest first. The newest is the page, and is never returned."""
        check_query(clicks, limit, fields, visitor)
        if unknown := set(facets) - set(FACETS):
            raise InputError(f"facet {min(unknown)!r:.60}: expected {', '.join(FACETS)}")
        excluded = {*exclude, *clicks[-1:]}

        def answer(snapshot: Snapshot) -> SessionAnswer:
            length = min(limit or snapshot.generation.list_length, MAX_LIST_LENGTH)
            entries, is_adult = self.rank(snapshot, clicks, MAX_LIST_LENGTH if facets else length)
            is_known = bool(entries)
            if facets and is_known:
                entries = self._alike(snapshot, clicks[-1], entries, facets)
            layer, page = self._reader.layer, clicks[-1] if clicks else None
            is_filled = not is_adult and not (facets and is_known)

            def popular() -> Iterator[Entry]:
                viewed = self._viewed(snapshot, clicks)[:1]
                if is_filled and viewed and (viewed[0].department or viewed[0].audience):
                    yield from layer.products.fillers(snapshot, viewed[0], DEFAULT_PLACEMENT)
                    return
                for own, _, source in layer.fallback(snapshot) if is_filled else ():
                    yield own, 0.0, source

            if plan := self._reader.merchandiser.plan(snapshot):
                given = snapshot, page, entries, DEFAULT_PLACEMENT, length, excluded, popular()
                items = as_items(plan.arrange(layer.products, *given), excluded, length)
            elif len(items := as_items(entries, excluded, length)) < length:
                shown = {*excluded, *(item["item_id"] for item in items)}
                items += as_items(unique(popular(), set()), shown, length - len(items))
            self._reader.add_fields(snapshot, items, fields)
            generation = str(snapshot.generation.id)
            found: SessionAnswer = {
                "generation": generation,
                "fallback": not is_known,
                "items": items,
            }
            if snapshot.variant:
                found["variant"] = snapshot.variant
            return found

        return self._reader.generations.read(answer, visitor)

    def _alike(
        self, snapshot: Snapshot, page: str, entries: list[Entry], facets: Collection[str]
    ) -> list[Entry]:
        """A facet that the page's product lacks restricts nothing."""
        layer = self._reader.layer
        if (viewed := layer.cards(snapshot, [page]).get(page)) is None:
            return entries
        product = layer.products.of_page(snapshot, page)
        fills = list(layer.products.fillers(snapshot, product, "alternatives")) if product else []
        entries = weighted_sum([(1, entries), (1, fills)])
        cards = layer.cards(snapshot, [own for own, *_ in entries])
        wanted = {name: folded_text(value) for name in facets if (value := getattr(viewed, name))}
        return [
            entry
            for entry in entries
            if (card := cards.get(entry[0]))
            if all(folded_text(getattr(card, name)) == value for name, value in wanted.items())
        ]

    def rank(
        self, snapshot: Snapshot, clicks: Sequence[str], length: int
    ) -> tuple[list[Entry], bool]:
        """The entries, and whether the page is an adult product's."""
        layer, generation = self._reader.layer, snapshot.generation
        history = history_of(clicks)
        cards = layer.cards(snapshot, history)
        is_adult = next((cards[own].adult for own in history if own in cards), False)
        # A product from the other side of the adult rule must not lead to its like.
        history = [
            own
            for own in history
            if (own in cards and cards[own].adult) == is_adult or own not in cards
        ]
        lists = layer.lists(snapshot, history[:LISTS_USED], DEFAULT_PLACEMENT, family=False)
        # A family's id has no card, so its list is judged by its first product.
        for unknown in [own for own in lists if own not in cards and lists[own]]:
            first = layer.cards(snapshot, [lists[unknown][0][0]])
            if any(card.adult != is_adult for card in first.values()):
                del lists[unknown]
        settings = generation.ranking.sessions or SessionSettings()
        similar, matches = list[Entry](), list[Entry]()
        if history and (loaded := self._indexes.of(generation, _INDEX_WAIT_SECONDS)):
            index, count = loaded.sessions, max(length, NEIGHBOURS_USED)
            numbers = index.numbers(history)
            support = generation.ranking.rules.cross_category_shoppers
            search = _neighbours(settings.recent, settings.neighbours)
            similar = _entries(index, *search.best(index, numbers, count, support), "")
            similar = layer.still_allowed(snapshot, history[0], similar)
            if loaded.towers:
                matches = nearest_products(index, loaded.towers, clicks, numbers, count)
                matches = layer.still_allowed(snapshot, history[0], matches)
        repeats = [
            own
            for own in history
            if own != clicks[-1] and own in cards and cards[own].recommendable
        ]
        ordered = [lists[own] for own in history if own in lists]
        neighbours = {item_id: score for item_id, score, _ in similar}
        entries = blend_session(clicks, repeats, ordered, neighbours, settings, matches)
        listed = {item_id for entries in ordered for item_id, *_ in entries}
        return self._suitable(snapshot, clicks, entries, listed), is_adult

    def _viewed(self, snapshot: Snapshot, clicks: Sequence[str]) -> list[Product]:
        """Return the session's known products, newest first."""
        if snapshot.generation.ranking.category_root is None:
            return []
        products = self._reader.layer.products
        found = (products.of_page(snapshot, item_id) for item_id in history_of(clicks))
        return [product for product in found if product]

    def _suitable(
        self, snapshot: Snapshot, clicks: Sequence[str], entries: list[Entry], listed: set[str]
    ) -> list[Entry]:
        """Only the stored lists, whose products are `listed`, hold evidence across departments."""
        viewed = self._viewed(snapshot, clicks)
        if not any(product.department or product.audience for product in viewed):
            return entries
        others = self._reader.layer.products.get(snapshot, (item_id for item_id, *_ in entries))
        return [
            entry
            for entry in entries
            if (other := others.get(entry[0])) and may_stand_beside(viewed[0], other)
            if entry[0] in listed or any(are_near(product, other) for product in viewed)
        ]


def nearest_products(
    index: SessionIndex, towers: Towers, clicks: Sequence[str], history: list[int], count: int
) -> list[Entry]:
    """Within the top-level categories of the `history`, whose first known product is the page."""
    known = index.facts[[own for own in history if own >= 0]]
    if not len(known):
        return []
    context = index.numbers(list(dict.fromkeys(reversed(clicks)))[:CONTEXT_LENGTH])
    items, scores = towers.nearest(context, count + len(context))
    found, departments = index.facts[items], {0, *known["department"].tolist()}
    is_anywhere, seen = not known["department"].all(), set(context)
    fits = (found["adult"] == known["adult"][0]) & np.array(
        [
            item not in seen and (is_anywhere or department in departments)
            for item, department in zip(items.tolist(), found["department"].tolist(), strict=True)
        ],
        bool,
    )
    return _entries(index, items[fits], scores[fits], "session_factors")


def _entries(index: SessionIndex, items: Array, scores: Array, source: str) -> list[Entry]:
    pairs = zip(index.ids(items), scores.tolist(), strict=True)
    return [(item_id, score, source) for item_id, score in pairs]
