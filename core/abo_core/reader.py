"""Looking lists up in the live generation, for the server, the CLI and the Python API."""

from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import Any, TypedDict

from abo_core.errors import InputError
from abo_core.names import DEFAULT_PLACEMENT, MAX_ID_BYTES, PLACEMENTS
from abo_core.snapshot import Entry, Generations, Snapshot
from abo_core.store_pb2 import Card
from abo_core.stores import Readable

FIELDS = ("title", "category", "brand", "family_id", "colour", "size", "price", "url", "image_url")

Item = dict[str, Any]  # item_id, score, source and the fields asked for


class Result(TypedDict):
    item_id: str  # as asked, so it may be a family's
    fallback: bool
    items: list[Item]


class Answer(TypedDict):
    generation: str
    results: list[Result]


class Layer:
    """What has changed since the generation was built: here, nothing."""

    def lists(
        self, snapshot: Snapshot, ids: Collection[str], placement: str, family: bool
    ) -> dict[str, list[Entry]]:
        return snapshot.lists(ids, placement, family)

    def cards(self, snapshot: Snapshot, ids: Collection[str]) -> dict[str, Card]:
        return snapshot.cards(ids)

    def fallback(self, snapshot: Snapshot) -> list[Entry]:
        return snapshot.generation.fallback

    def still_allowed(self, snapshot: Snapshot, page: str, entries: list[Entry]) -> list[Entry]:
        """Of entries that the rules allowed on this product's page when they were built."""
        return entries


class Reader:
    """Safe to share between threads."""

    def __init__(self, store: Readable, retailer: str, layer: Layer | None = None) -> None:
        self.generations = Generations(store, retailer)
        self.layer = layer or Layer()

    def generation(self) -> str:
        """The one that lookups are answered from."""
        return str(self.generations.live().id)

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
        """One result per id, in order, all from one generation."""
        check_query(ids, limit, fields)
        if placement not in PLACEMENTS:
            raise InputError(f"placement {placement!r:.60}: expected {', '.join(PLACEMENTS)}")
        excluded = frozenset(exclude)

        def answer(snapshot: Snapshot) -> Answer:
            lists = self.layer.lists(snapshot, dict.fromkeys(ids), placement, family)
            results: list[Result] = []
            length = min(limit or snapshot.generation.list_length, snapshot.generation.list_length)
            for asked in ids:
                entries = lists.get(asked)
                if entries is None and placement != "bought_together":  # which is never padded
                    entries = [own for own in self.layer.fallback(snapshot) if own[0] != asked]
                items = as_items(entries or (), excluded, length)
                results.append({"item_id": asked, "fallback": asked not in lists, "items": items})
            self.add_fields(snapshot, [item for own in results for item in own["items"]], fields)
            return {"generation": str(snapshot.generation.id), "results": results}

        return self.generations.read(answer)

    def add_fields(self, snapshot: Snapshot, items: list[Item], fields: Collection[str]) -> None:
        if fields:
            cards = self.layer.cards(snapshot, {item["item_id"] for item in items})
            for item in items:
                card = cards.get(item["item_id"]) or Card()
                for name in fields:
                    item[name] = getattr(card, name) if card.HasField(name) else None  # type: ignore[arg-type]


def as_items(entries: Iterable[Entry], excluded: Collection[str], length: int) -> list[Item]:
    items = (
        # Scores are stored in 32 bits; more digits would be noise.
        {"item_id": item_id, "score": float(f"{score:.7g}"), "source": source}
        for item_id, score, source in entries
        if item_id not in excluded
    )
    return list(islice(items, length))


def check_query(ids: Sequence[str], limit: int | None, fields: Collection[str]) -> None:
    if limit is not None and limit < 1:
        raise InputError(f"limit {limit}: expected 1 or more")
    for field in fields:
        if field not in FIELDS:
            raise InputError(f"field {field!r:.60}: expected {', '.join(FIELDS)}")
    if isinstance(ids, str):
        raise InputError("expected a list of ids, not one id")
    for asked in ids:
        try:
            valid = isinstance(asked, str) and 0 < len(asked.encode()) <= MAX_ID_BYTES
        except UnicodeEncodeError:
            valid = False
        if not valid:
            raise InputError(f"id {asked!r:.60}: expected text of 1 to {MAX_ID_BYTES:,} bytes")
