"""Looking lists up in the live generation, for the server, the CLI and the Python API."""

import logging
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypedDict

from abo_core.codec import CARDS, fill_kind, list_kind
from abo_core.control import not_published, read_control, read_info
from abo_core.errors import InputError
from abo_core.names import DEFAULT_PLACEMENT, MAX_ID_BYTES, PLACEMENTS
from abo_core.store_pb2 import Card, Ranking
from abo_core.stores import Readable, Shelf, StoreError

FIELDS = ("title", "category", "brand", "family_id", "price", "url", "image_url")
FALLBACK_SOURCE = "trending"
CONTROL_CACHE_SECONDS = 1.0

Item = dict[str, Any]  # item_id, score, source and the fields asked for

log = logging.getLogger(__name__)


class Result(TypedDict):
    item_id: str  # as asked, so it may be a family's
    fallback: bool
    items: list[Item]


class Answer(TypedDict):
    generation: str
    results: list[Result]


@dataclass(frozen=True)
class _Live:
    """What is kept in memory of a generation: enough to answer while the store is down."""

    generation: int
    sources: list[str]
    list_length: int
    fallback: Ranking
    fallback_cards: dict[str, bytes]


@dataclass(slots=True)
class _Query:
    ids: Sequence[str]
    placement: str
    limit: int | None
    exclude: frozenset[str]
    fields: Collection[str]
    family: bool


class Reader:
    """Safe to share between threads."""

    def __init__(self, store: Readable, retailer: str) -> None:
        self._store = store
        self._retailer = retailer
        self._cached: tuple[_Live | None, float] = (None, 0.0)  # and when it expires
        self._quiet_until = 0.0

    def generation(self) -> str:
        """The one that lookups are answered from."""
        return str(self._live().generation)

    def lookup(
        self,
        ids: Sequence[str],
        *,
        placement: str = DEFAULT_PLACEMENT,
        limit: int | None = None,
        exclude: Iterable[str] = (),
        fields: Collection[str] = (),
        family: bool = False,
    ) -> Answer:
        """One result per id, in order, all from one generation.

        An id is tried as a product's, unless `family` is set, and then as a family's.
        """
        query = _Query(ids, placement, limit, frozenset(exclude), fields, family)
        _check(query)
        live = self._live()
        try:
            while True:
                results, complete = self._read(live, query)
                # A missing row may have been pruned, but not from a generation that is still live.
                if complete or (current := self._refresh()).generation == live.generation:
                    break
                live = current
        except StoreError as error:
            self._report_outage(error)
            results = [_result(live, query, asked, None) for asked in ids]
            _add_fields(results, fields, live.fallback_cards)
        return {"generation": str(live.generation), "results": results}

    def _read(self, live: _Live, query: _Query) -> tuple[list[Result], bool]:
        """The results, and whether every row that was looked for was there."""
        kind = list_kind(query.placement, family=query.family)
        rows = self._rows(live.generation, kind, query.ids)
        missing = [asked for asked in query.ids if asked not in rows]
        if missing and not query.family:
            rows |= self._rows(live.generation, list_kind(query.placement, family=True), missing)
        results = [_result(live, query, asked, rows.get(asked)) for asked in query.ids]
        if not query.fields:
            return results, not missing
        shown = {item["item_id"] for result in results for item in result["items"]}
        cards = self._rows(live.generation, CARDS, shown)
        _add_fields(results, query.fields, cards)
        return results, not missing and len(cards) == len(shown)

    def _rows(self, generation: int, kind: str, ids: Iterable[str]) -> dict[str, bytes]:
        return self._store.read(Shelf(self._retailer, generation, kind), ids)

    def _live(self) -> _Live:
        live, expires = self._cached
        if live and time.monotonic() < expires:
            return live
        try:
            return self._refresh()
        except StoreError as error:
            if live is None:
                raise
            self._report_outage(error)
            self._cached = (live, time.monotonic() + CONTROL_CACHE_SECONDS)
            return live

    def _refresh(self) -> _Live:
        live, _ = self._cached
        loaded = None
        while True:
            expires = time.monotonic() + CONTROL_CACHE_SECONDS
            generation = read_control(self._store, self._retailer).live.id
            if not generation:
                self._cached = (None, 0.0)
                raise not_published(self._retailer)
            if live and live.generation == generation:
                self._cached = (live, expires)
                return live
            if loaded == generation:
                raise StoreError(f"generation {generation} is damaged: publish again or roll back")
            # The next turn confirms that it is still live, so was not pruned while being read.
            live, loaded = self._load(generation), generation

    def _load(self, generation: int) -> _Live | None:
        info = read_info(self._store, self._retailer, generation)
        if info is None:
            return None
        fills = self._rows(generation, fill_kind(adult=False), [""])
        fallback = Ranking.FromString(fills.get("", b""))
        cards = self._rows(generation, CARDS, fallback.item_ids)
        return _Live(generation, list(info.sources), info.list_length, fallback, cards)

    def _report_outage(self, error: StoreError) -> None:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + 10
            log.warning("the store is down, answering from memory: %s", error)


def _check(query: _Query) -> None:
    if query.placement not in PLACEMENTS:
        raise InputError(f"placement {query.placement!r:.60}: expected {', '.join(PLACEMENTS)}")
    if query.limit is not None and query.limit < 1:
        raise InputError(f"limit {query.limit}: expected 1 or more")
    for field in query.fields:
        if field not in FIELDS:
            raise InputError(f"field {field!r:.60}: expected {', '.join(FIELDS)}")
    if isinstance(query.ids, str):
        raise InputError("expected a list of ids, not one id")
    for asked in query.ids:
        try:
            valid = isinstance(asked, str) and 0 < len(asked.encode()) <= MAX_ID_BYTES
        except UnicodeEncodeError:
            valid = False
        if not valid:
            raise InputError(f"id {asked!r:.60}: expected text of 1 to {MAX_ID_BYTES:,} bytes")


def _result(live: _Live, query: _Query, asked: str, row: bytes | None) -> Result:
    entries: Iterable[tuple[str, float, str]] = ()
    if row is not None:
        ranking = Ranking.FromString(row)
        sources = [live.sources[source] for source in ranking.sources]
        entries = zip(ranking.item_ids, ranking.scores, sources, strict=True)
    elif query.placement != "bought_together":  # which is never padded with best sellers
        popular = (
            (item_id, score, FALLBACK_SOURCE)
            for item_id, score in zip(live.fallback.item_ids, live.fallback.scores, strict=True)
            if item_id != asked and item_id not in query.exclude
        )
        entries = islice(popular, live.list_length)
    items = [
        # Scores are stored in 32 bits; more digits would be noise.
        {"item_id": item_id, "score": float(f"{score:.7g}"), "source": source}
        for item_id, score, source in entries
        if item_id not in query.exclude
    ]
    return {"item_id": asked, "fallback": row is None, "items": items[: query.limit]}


def _add_fields(results: list[Result], fields: Collection[str], cards: dict[str, bytes]) -> None:
    names = dict.fromkeys(fields)
    for result in results:
        for item in result["items"]:
            card = Card.FromString(cards.get(item["item_id"], b""))
            for name in names:
                item[name] = getattr(card, name) if card.HasField(name) else None  # type: ignore[arg-type]
