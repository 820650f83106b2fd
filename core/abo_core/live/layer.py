"""Blending what is happening now into a generation's lists."""

import logging
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np

from abo_core.compute.chance import most_expected
from abo_core.domain.eligibility import PLACEMENT_RULES
from abo_core.domain.names import DEFAULT_PLACEMENT
from abo_core.errors import AboError
from abo_core.live.messages import hash_of
from abo_core.live.state import LiveState, Neighbour
from abo_core.live.updates import Updates
from abo_core.products import ANY_PAGE, Product, Products, are_near, fits, unique
from abo_core.reader import Layer
from abo_core.sessions.blend import weighted_sum
from abo_core.settings import LiveSettings
from abo_core.snapshot import Entry, Snapshot
from abo_core.store_pb2 import Card

REDIS_SECONDS = 0.04  # that a lookup waits
_SYNC_SECONDS, _PAUSE_SECONDS = 0.25, 1.0
_NEIGHBOURS, _SCANNED, _TRENDING, _TRENDING_SHOWN = 15, 60, 200, 5
_LEAST_SHOPPERS = 2  # so that nobody changes a page alone
_SHRINKAGE = 2  # shoppers: with this many, a signal on a page without a history counts half
_EVIDENCE_SHARE = 0.5  # of a page's events, that are taken to stand behind its best product
_LEAST_SHARE = 0.01  # of those, that a neighbour needs
_TREND_SHARE = 0.1  # of the popularity of the category's best seller: about its events of a day

log = logging.getLogger(__name__)


class LiveLayer(Layer):
    """Safe to share between threads. While Redis is down, updates that it has seen still hold."""

    is_fixed = False

    def __init__(self, redis: Any, settings: LiveSettings, retailer: str) -> None:
        self._settings = settings
        self._state = LiveState(redis, settings, retailer)
        self._updates = Updates(redis, settings, retailer)
        self.products = Products(self._updates.fields)
        self._trending: list[tuple[str, float]] = []
        self._by_category: tuple[object, dict[object, list[tuple[str, float]]]] = None, {}
        self._syncing = threading.Lock()
        self._sync_at = self._paused_until = self._quiet_until = 0.0

    def catch_up(self) -> None:
        """Fully, which a lookup cannot wait for."""
        while self._sync() and self._is_up():
            pass

    def reset(self) -> None:
        with self._syncing:
            self._updates.reset()
            self._trending, self._sync_at = [], 0

    def session(self, session_id: str, user_key: bytes) -> list[str]:
        """Its products, oldest first. Without a key, no event has been posted yet."""
        if user_key and self._is_up():
            with self._tolerating():
                return self._state.session(hash_of(session_id, user_key))
        return []

    def lists(
        self, snapshot: Snapshot, ids: Collection[str], placement: str, family: bool
    ) -> dict[str, list[Entry]]:
        self._sync()
        lists, is_filled = snapshot.lists(ids, placement, family), PLACEMENT_RULES[placement].filled  # type: ignore[index]
        pages = {} if family else self.products.get(snapshot, ids)
        # Views say nothing of what is bought together, and that placement is never padded.
        neighbours = self._neighbours(list(pages)) if is_filled and snapshot.store else {}
        for asked in ids:
            daily = self.still_allowed(snapshot, asked, lists.get(asked, []), placement)
            is_new = asked in pages and (asked in self._updates.fields or neighbours.get(asked))
            if asked not in lists and not (is_new and snapshot.store):
                continue
            if is_filled and asked in pages:
                daily = self._blended(
                    snapshot, asked, pages[asked], daily, neighbours.get(asked, []), placement
                )
            lists[asked] = daily
        return lists

    def cards(self, snapshot: Snapshot, ids: Collection[str]) -> dict[str, Card]:
        self._sync()
        return self.products.cards(snapshot, ids)

    def fallback(self, snapshot: Snapshot) -> list[Entry]:
        """Its scores count events, so a trend's shoppers are simply added."""
        trends = self._trends(snapshot, category=0, adult=False)
        products = self.products.get(snapshot, [item_id for item_id, *_ in trends])
        suits = snapshot.generation.ranking.suits_any_page
        trends = [entry for entry in trends if suits(products.get(entry[0], ANY_PAGE).audience)]
        daily = self._allowed(snapshot, None, snapshot.generation.fallback)
        return weighted_sum([(1, daily), (1, trends)])

    def still_allowed(
        self,
        snapshot: Snapshot,
        page: str,
        entries: list[Entry],
        placement: str = DEFAULT_PLACEMENT,
    ) -> list[Entry]:
        updated = self._updates.fields
        if page not in updated and not any(entry[0] in updated for entry in entries):
            return entries
        viewed = self.products.of_page(snapshot, page)
        if viewed is None and entries:  # a session's unknown page, of the kind that its list is
            first = snapshot.cards([entries[0][0]]).get(entries[0][0]) or Card()
            viewed = ANY_PAGE._replace(adult=first.adult)
        return self._allowed(snapshot, viewed, entries, placement, everything=page in updated)

    def _allowed(
        self,
        snapshot: Snapshot,
        viewed: Product | None,
        entries: list[Entry],
        placement: str = DEFAULT_PLACEMENT,
        everything: bool = False,
    ) -> list[Entry]:
        doubtful = {own for own, *_ in entries if everything or own in self._updates.fields}
        products = self.products.get(snapshot, doubtful)
        barred = {
            own for own, other in products.items() if not fits(viewed or ANY_PAGE, other, placement)
        }
        return [entry for entry in entries if entry[0] not in barred]

    def _blended(
        self,
        snapshot: Snapshot,
        asked: str,
        viewed: Product,
        daily: list[Entry],
        neighbours: list[Neighbour],
        placement: str,
    ) -> list[Entry]:
        """A live signal counts by its share of all the evidence, the daily list's included."""
        others = self.products.get(snapshot, [neighbour.item_id for neighbour in neighbours])
        rules, history = snapshot.generation.ranking.rules, _EVIDENCE_SHARE * viewed.events
        supported = [
            neighbour
            for neighbour in neighbours
            if neighbour.shoppers >= max(_LEAST_SHOPPERS, _LEAST_SHARE * history)
            if (other := others.get(neighbour.item_id)) and fits(viewed, other, placement)
            if are_near(viewed, other) or _is_linked(neighbour, rules.cross_category_shoppers)
        ]
        top, weighted = (daily and daily[0][1]) or 1, [(1.0, daily)]
        if supported:
            best = max(neighbour.cosine for neighbour in supported)
            strengths = [
                (item_id, cosine / best * _share(shoppers, history), "live_together")
                for item_id, cosine, shoppers, _ in supported
            ]
            weighted.append((top * self._settings.neighbour_weight, strengths))
        trends = self._trends(snapshot, viewed.category, viewed.adult)
        others = self.products.get(snapshot, [item_id for item_id, *_ in trends])
        if trends := [
            (item_id, _share(shoppers, history), source)
            for item_id, shoppers, source in trends
            if item_id != asked and item_id in others and fits(viewed, others[item_id], placement)
        ]:
            weighted.append((top * self._settings.trending_weight, trends))
        entries = weighted_sum(weighted) if len(weighted) > 1 else daily
        if (missing := snapshot.generation.list_length - len(entries)) > 0:
            offered = unique(
                self.products.fillers(snapshot, viewed, placement), {own for own, *_ in entries}
            )
            entries = [*entries, *islice(offered, missing)]
        return entries

    def _trends(self, snapshot: Snapshot, category: str | int, adult: bool) -> list[Entry]:
        """Return the category's trends, or for 0 the shop's, each with its shoppers."""
        trending, (made_for, groups) = self._trending, self._by_category
        if made_for != (stamp := (id(trending), snapshot.generation.id, bool(snapshot.store))):
            products, groups = self.products.get(snapshot, [own for own, _ in trending]), {}
            for item_id, shoppers in trending:
                if (product := products.get(item_id)) and product.recommendable:
                    for own in {product.category, 0}:
                        groups.setdefault((own, product.adult), []).append((item_id, shoppers))
            self._by_category = stamp, groups
        best = groups.get((category, adult), [])[:_TRENDING_SHOWN]
        if not best or best[0][1] < _LEAST_SHOPPERS:
            return []
        leader = next(iter(snapshot.fill(str(category or ""), adult).values()), 0)
        least = max(_LEAST_SHOPPERS, _TREND_SHARE * leader)
        return [(item_id, count, "live_trending") for item_id, count in best if count >= least]

    def _neighbours(self, ids: list[str]) -> dict[str, list[Neighbour]]:
        if ids and self._is_up():
            with self._tolerating():
                return dict(
                    zip(ids, self._state.neighbours(ids, _NEIGHBOURS, _SCANNED), strict=True)
                )
        return {}

    def _sync(self) -> bool:
        """Whether there were updates, in which case the next call looks again."""
        if (
            time.monotonic() < self._sync_at
            or not self._is_up()
            or not self._syncing.acquire(False)
        ):
            return False
        changed: list[str] = []
        try:
            with self._tolerating():
                self.products.changed(changed := self._updates.catch_up())
                self._trending = self._state.trending(_TRENDING, time.time())
                self._by_category = None, {}
                self._sync_at = 0 if changed else time.monotonic() + _SYNC_SECONDS
        finally:
            self._syncing.release()
        return bool(changed)

    def _is_up(self) -> bool:
        return time.monotonic() >= self._paused_until

    @contextmanager
    def _tolerating(self) -> Iterator[None]:
        try:
            yield
        except AboError as error:
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            if time.monotonic() >= self._quiet_until:
                self._quiet_until = time.monotonic() + 10
                log.warning("answering without live data: %s", error)


def _share(shoppers: float, history: float) -> float:
    return shoppers / (shoppers + _SHRINKAGE + history)


def _is_linked(neighbour: Neighbour, least_shoppers: int) -> bool:
    is_beyond_chance = neighbour.expected <= most_expected(np.array(neighbour.shoppers))
    return neighbour.shoppers >= least_shoppers and bool(is_beyond_chance)
