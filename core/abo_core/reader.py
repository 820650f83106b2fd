"""Looking lists up in the live generation, for the server, the CLI and the Python API."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

from abo_core.domain.names import DEFAULT_PLACEMENT, MAX_ID_BYTES, check_ids, check_placement
from abo_core.domain.rules import Rule
from abo_core.errors import InputError
from abo_core.merchandising.merchandiser import Merchandiser
from abo_core.snapshot import Entry, Generations, Snapshot
from abo_core.store_pb2 import Card
from abo_core.stores import Readable

if TYPE_CHECKING:
    from abo_core.products import Products

FIELDS = ("title", "category", "brand", "family_id", "colour", "size", "price", "url", "image_url")

Item = dict[str, Any]  # item_id, score, source and the fields asked for


class Result(TypedDict):
    item_id: str  # as asked, so it may be a family's
    fallback: bool
    items: list[Item]


class Answer(TypedDict):
    generation: str
    variant: NotRequired[str]
    results: list[Result]


class Layer:
    """What has changed since the generation was built: here, nothing."""

    is_fixed = True

    @cached_property
    def products(self) -> "Products":
        from abo_core.products import Products

        return Products({})

    def reset(self) -> None:
        """Drop all that is remembered of a retailer that was deleted."""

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

    def __init__(
        self, store: Readable, retailer: str, layer: Layer | None = None, rules: Sequence[Rule] = ()
    ) -> None:
        self.merchandiser = Merchandiser(store, retailer, rules)
        self.layer = layer or Layer()
        self.generations = Generations(store, retailer, on_deleted=self.layer.reset)

    def generation(self) -> str:
        """The one that lookups are answered from. It readies what they need during an outage."""
        live = self.generations.live()
        self.merchandiser.overrides.get()
        return str(live.id)

    def lookup(
        self,
        ids: Sequence[str],
        *,
        placement: str = DEFAULT_PLACEMENT,
        limit: int | None = None,
        exclude: Iterable[str] = (),
        fields: Collection[str] = (),
        family: bool = False,
        visitor: str | None = None,
    ) -> Answer:
        """One result per id, in order, all from one generation."""
        check_query(ids, limit, fields, visitor)
        check_placement(placement)
        excluded = frozenset(exclude)

        def answer(snapshot: Snapshot) -> Answer:
            treatment = snapshot.treatment if placement == DEFAULT_PLACEMENT else None
            shown = (treatment and treatment.placement) or placement
            lists = self.layer.lists(snapshot, dict.fromkeys(ids), shown, family)
            plan, whole = self.merchandiser.plan(snapshot), snapshot.generation.list_length
            results: list[Result] = []
            for asked in ids:
                entries, fillers = lists.get(asked), None
                if entries is None:
                    # bought_together is never padded
                    popular = () if shown == "bought_together" else self.layer.fallback(snapshot)
                    entries, fillers = [own for own in popular if own[0] != asked], ()
                if plan and fillers is None and self.layer.is_fixed:
                    entries = plan.arrange_stored(
                        self.layer.products, snapshot, asked, entries, shown
                    )
                elif plan:
                    given = snapshot, asked, entries, shown, whole, excluded, fillers
                    entries = plan.arrange(self.layer.products, *given)
                items = as_items(entries, excluded, min(limit or whole, whole))
                results.append({"item_id": asked, "fallback": asked not in lists, "items": items})
            self.add_fields(snapshot, [item for own in results for item in own["items"]], fields)
            found: Answer = {"generation": str(snapshot.generation.id), "results": results}
            if snapshot.variant:
                found["variant"] = snapshot.variant
            return found

        return self.generations.read(answer, visitor)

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


def check_query(
    ids: Sequence[str], limit: int | None, fields: Collection[str], visitor: str | None
) -> None:
    if limit is not None and limit < 1:
        raise InputError(f"limit {limit}: expected 1 or more")
    for field in fields:
        if field not in FIELDS:
            raise InputError(f"field {field!r:.60}: expected {', '.join(FIELDS)}")
    check_ids(ids)
    if visitor and len(visitor) > MAX_ID_BYTES:
        raise InputError(f"visitor_id: is over {MAX_ID_BYTES:,} characters long")


def only_result(answer: Answer) -> dict[str, Any]:
    (only,) = answer["results"]
    found = {name: own for name, own in answer.items() if name != "results"}
    return found | {"fallback": only["fallback"], "items": only["items"]}
