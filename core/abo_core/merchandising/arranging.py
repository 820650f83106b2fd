"""The rules at request time. A generation's lists already reflect its boosts and caps."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial, reduce
from itertools import compress, islice
from operator import itemgetter, or_

import numpy as np

from abo_core.domain.names import DEFAULT_PLACEMENT, PLACEMENTS
from abo_core.domain.rules import Rule
from abo_core.merchandising.matching import Matcher, apply_caps, set_bits
from abo_core.products import ANY_PAGE, Product, Products, may_stand, unique
from abo_core.snapshot import Entry, Snapshot

# What is scored at request time, so has met no boost yet.
FRESH_SOURCES = frozenset(
    {"live_together", "live_trending", "similar_sessions", "seen_in_session", "session_factors"}
)
_ID = itemgetter(0)
_MOST_REMEMBERED = 200_000  # lists, of some 300 bytes each
_SPARE = 2  # fillers beyond the missing ones, for caps to choose from


class Plan:
    """The rules from now until `expires`, as bits. `ranked_at` is when the lists met theirs."""

    def __init__(self, rules: Sequence[Rule], hidden: Collection[str], ranked_at: datetime) -> None:
        now = datetime.now(UTC)
        self.rules, self._hidden = rules, hidden
        changes = (own for rule in rules for own in (rule.starts, rule.ends) if own and own > now)
        self.expires = min((own.timestamp() for own in changes), default=float("inf"))
        self._pages, self._products = (
            Matcher([getattr(own, side) for own in rules]) for side in ("pages", "products")
        )

        def bits(holds: Callable[[Rule], bool]) -> int:
            return sum(holds(own) << number for number, own in enumerate(rules))

        self._on = bits(lambda own: own.is_on(now))
        self._changed = self._on ^ bits(lambda own: own.is_on(ranked_at))
        self._relative = bits(lambda own: own.products.is_relative)
        self._placements: dict[str, int] = {
            name: bits(partial(Rule.covers, placement=name)) for name in PLACEMENTS
        }
        self._boosts = bits(lambda own: own.multiplier != 1)
        self._pins = self._on & bits(lambda own: own.action == "pin")
        self._blocks = self._on & bits(lambda own: own.action == "block")
        self._caps = self._on & bits(lambda own: own.action == "cap")
        self._known: dict[str, tuple[Product, int]] = {}
        self._speakers: dict[str, str] = {}
        self._edits: dict[tuple[str, str, bool], tuple[bytes, tuple[Entry, ...]]] = {}

    @property
    def is_current(self) -> bool:
        return time.time() < self.expires

    def fired(self, viewed: Product, other: Product, placement: str) -> list[Rule]:
        bits = self._placements[placement] & self._pages.bits(viewed) & self._on
        return [self.rules[number] for number in set_bits(self._matched(bits, viewed, other))]

    def arrange(
        self,
        products: Products,
        snapshot: Snapshot,
        page: str | None,
        entries: list[Entry],
        placement: str,
        length: int,
        excluded: Collection[str] = (),
        fillers: Iterable[Entry] | None = None,
    ) -> list[Entry]:
        """By default, what is taken out is made up for as the placement allows."""
        kept = self._unhidden(entries, products, snapshot)
        if not self.rules and len(kept) == len(entries) and fillers is None:
            return entries
        viewed = products.of_page(snapshot, page) or ANY_PAGE
        here = self._placements[placement] & self._pages.bits(viewed)
        blocks, caps = here & self._blocks, here & self._caps
        is_fresh = not FRESH_SOURCES.isdisjoint(map(itemgetter(2), kept))
        boosts = here & self._boosts & (self._changed | (self._on if is_fresh else 0))
        if blocks:
            kept = self._unblocked(blocks, viewed, kept, products, snapshot)
        if boosts:
            kept = self._boosted(boosts, viewed, kept, products.get(snapshot, map(_ID, kept)))
        if excluded and fillers is not None:
            kept = [own for own in kept if own[0] not in excluded]
        must_cap = caps and (is_fresh or fillers is not None or caps & self._changed)
        if must_cap:
            kept = self._capped(caps, viewed, kept, length, products, snapshot)

        wanted = length if fillers is not None else min(length, len(entries))
        if (missing := wanted - len(kept)) > 0:
            shown = {*map(_ID, entries), *excluded}
            if fillers is None:
                fillers = products.fillers(snapshot, viewed, placement)
            offered = unique(fillers, shown)
            while missing > 0 and (more := list(islice(offered, missing + _SPARE * bool(caps)))):
                more = self._unhidden(more, products, snapshot)
                kept = kept + self._unblocked(blocks, viewed, more, products, snapshot)
                if caps:
                    kept = self._capped(caps, viewed, kept, wanted, products, snapshot)
                missing = wanted - len(kept)
        if pins := here & self._pins:
            kept = self._pinned(pins, blocks, viewed, kept, products, snapshot)
        return kept

    def arrange_stored(
        self,
        products: Products,
        snapshot: Snapshot,
        page: str,
        entries: list[Entry],
        placement: str,
    ) -> list[Entry]:
        """For a generation's own list, of which the outcome is remembered as a few edits."""
        key = page, placement, page in snapshot.speakers
        if edits := self._edits.get(key):
            order, added = edits
            return [*map([*entries, *added].__getitem__, order)]
        length = snapshot.generation.list_length
        arranged = self.arrange(products, snapshot, page, entries, placement, length)[:length]
        if snapshot.store and not snapshot.missed:
            if len(self._edits) >= _MOST_REMEMBERED:
                self._edits = {}
            places = {own: place for place, own in enumerate(entries)}
            added = tuple(own for own in arranged if own not in places)
            places.update((own, place) for place, own in enumerate(added, len(entries)))
            self._edits[key] = bytes(map(places.__getitem__, arranged)), added
        return arranged

    def hidden_as(self, product: Product, snapshot: Snapshot) -> str | None:
        """Return the hidden id that covers the product: its own, or its family's."""
        if product.item_id in self._hidden:
            return product.item_id
        family_id = product.family_id
        if family_id in self._hidden:
            namesake = snapshot.cards([family_id]) if snapshot.store else {}
            return None if namesake else family_id
        return None

    def _unhidden(
        self, entries: list[Entry], products: Products, snapshot: Snapshot
    ) -> list[Entry]:
        if not self._hidden:
            return entries
        found = products.get(snapshot, map(_ID, entries))
        return [
            entry
            for entry in entries
            if not self.hidden_as(found.get(entry[0]) or Product(entry[0]), snapshot)
        ]

    def _matched(self, bits: int, viewed: Product, other: Product) -> int:
        return self._all_matched(bits, viewed, [other])[0]

    def _all_matched(self, bits: int, viewed: Product, others: Sequence[Product]) -> list[int]:
        if len(known := self._known) > Products.MOST_CACHED:
            known = self._known = {}
        found = []
        for other in others:
            if (own := known.get(other.item_id)) is None or own[0] is not other:
                own = known[other.item_id] = other, self._products.bits(other)
            found.append(bits & own[1])
        for number in set_bits(bits & self._relative & reduce(or_, found, 0)):
            bit, relates = 1 << number, self.rules[number].products.relates
            found = [
                own ^ bit if own & bit and not relates(viewed, other) else own
                for own, other in zip(found, others, strict=True)
            ]
        return found

    def _unblocked(
        self,
        blocks: int,
        viewed: Product,
        entries: list[Entry],
        products: Products,
        snapshot: Snapshot,
    ) -> list[Entry]:
        if not blocks:
            return entries
        found = products.get(snapshot, map(_ID, entries))
        barred = set(compress(found, self._all_matched(blocks, viewed, list(found.values()))))
        return [own for own in entries if own[0] not in barred] if barred else entries

    def _boosted(
        self, boosts: int, viewed: Product, entries: list[Entry], found: dict[str, Product]
    ) -> list[Entry]:
        def rescored(item_id: str, score: float, source: str) -> Entry:
            due = boosts & (self._on if source in FRESH_SOURCES else self._changed)
            for number in set_bits(
                self._matched(due, viewed, found[item_id]) if item_id in found else 0
            ):
                score *= self.rules[number].multiplier ** (1 if self._on >> number & 1 else -1)
            return item_id, score, source

        return sorted((rescored(*own) for own in entries), key=itemgetter(1), reverse=True)

    def _capped(
        self,
        caps: int,
        viewed: Product,
        entries: list[Entry],
        length: int,
        products: Products,
        snapshot: Snapshot,
    ) -> list[Entry]:
        found = products.get(snapshot, map(_ID, entries))
        others = [found.get(own[0], ANY_PAGE) for own in entries]
        matched = self._all_matched(caps, viewed, others)
        groups, most = [], []
        for number in set_bits(caps):
            rule, bit = self.rules[number], 1 << number
            group = itemgetter(Product._fields.index(rule.per))
            groups.append(
                [bits & bit and hash(group(own)) for own, bits in zip(others, matched, strict=True)]
            )
            most.append(rule.most)
        kept = np.empty(len(entries), bool)
        apply_caps(
            np.array([0, len(entries)]), np.array(groups, np.int64), np.array(most), length, kept
        )
        return list(compress(entries, kept.tolist()))

    def _speaker(self, family_id: str, products: Products, snapshot: Snapshot) -> Product | None:
        """The member that stands for a pinned family."""
        if family_id not in self._speakers and snapshot.store:
            asking = replace(snapshot, speakers={})
            asking.lists([family_id], DEFAULT_PLACEMENT, family=True)
            self._speakers[family_id] = asking.speakers.get(family_id, "")
            snapshot.missed |= asking.missed
        member = self._speakers.get(family_id)
        return products.get(snapshot, [member]).get(member) if member else None

    def _pinned(
        self,
        pins: int,
        blocks: int,
        viewed: Product,
        entries: list[Entry],
        products: Products,
        snapshot: Snapshot,
    ) -> list[Entry]:
        """Of two pins for one position, the earlier rule's comes first."""
        places: dict[str, int] = {}
        families = set[str | int]()  # that a pin stands for
        for number in sorted(set_bits(pins), key=lambda own: self.rules[own].position):
            rule, bit = self.rules[number], 1 << number
            found = products.get(snapshot, rule.products.item_ids)
            for named in rule.products.item_ids:
                other = found.get(named) or self._speaker(named, products, snapshot)
                if (
                    other
                    and not self.hidden_as(other, snapshot)
                    and (item_id := other.item_id) != viewed.item_id
                    and not (
                        viewed.family == other.family and (viewed.for_family or named != item_id)
                    )
                    and may_stand(viewed, other)
                    and self._matched(blocks | bit, viewed, other) == bit
                ):
                    free = max(places.values(), default=-1) + 1
                    places.setdefault(item_id, max(rule.position - 1, free))
                    if named != item_id or snapshot.generation.ranking.families_share_pages:
                        families.add(other.family)
        if families:
            listed = products.get(snapshot, map(_ID, entries))
            entries = [
                own for own in entries if listed.get(own[0], ANY_PAGE).family not in families
            ]
        arranged = [own for own in entries if own[0] not in places]
        for item_id, place in places.items():
            score = arranged[min(place, len(arranged) - 1)][1] if arranged else 1.0
            arranged.insert(place, (item_id, score, "pin"))
        return arranged
