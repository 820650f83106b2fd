"""Reading one generation, and starting over if it is pruned meanwhile."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from abo_core.domain.experiments import Variant
from abo_core.errors import AboError
from abo_core.settings import RequestTime
from abo_core.storage.codec import CARDS, fill_kind, list_kind
from abo_core.storage.control import not_published, read_control, read_info
from abo_core.store_pb2 import Card, Ranking
from abo_core.stores import KeyPrefix, Readable, StoreError

T = TypeVar("T")
Entry = tuple[str, float, str]  # an id, its score and its source

FALLBACK_SOURCE = "trending"
CONTROL_CACHE_SECONDS = 1.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Generation:
    """What is kept in memory of one: enough to answer while the store is down."""

    id: int
    sources: list[str]
    list_length: int
    newest_event: int  # milliseconds
    ranking: RequestTime
    session_files: Mapping[str, int]
    fallback: list[Entry]
    fallback_cards: dict[str, bytes]


@dataclass(slots=True)
class Snapshot:
    retailer: str
    generation: Generation
    store: Readable | None  # none while it is down
    variant: str = ""  # of the generation's experiment
    speakers: dict[str, str] = field(default_factory=dict)  # for families whose lists were read
    missed: bool = False  # a row that was looked for

    @property
    def treatment(self) -> Variant | None:
        experiment = self.generation.ranking.experiment
        return experiment.variants[self.variant] if experiment and self.variant else None

    def lists(self, ids: Collection[str], placement: str, family: bool) -> dict[str, list[Entry]]:
        """An id is tried as a product's, unless `family` is set, and then as a family's."""
        variant = self.variant if (own := self.treatment) and own.has_own_lists else ""
        rows = self._rows(list_kind(placement, family=family), ids, variant)
        if not family and (missing := [asked for asked in ids if asked not in rows]):
            rows |= self._rows(list_kind(placement, family=True), missing, variant)
        sources, lists = self.generation.sources, {}
        for asked, row in rows.items():
            ranking = Ranking.FromString(row)
            if ranking.member:
                self.speakers[asked] = ranking.member
            names = [sources[source] for source in ranking.sources]
            lists[asked] = list(zip(ranking.item_ids, ranking.scores, names, strict=True))
        return lists

    def cards(self, ids: Collection[str]) -> dict[str, Card]:
        known = self._rows(CARDS, ids) if self.store else self.generation.fallback_cards
        return {own: Card.FromString(known[own]) for own in ids if own in known}

    def fill(self, category: str, adult: bool) -> dict[str, float]:
        """Return the category's popular products, best first, with their popularity."""
        row = Ranking.FromString(self._rows(fill_kind(adult=adult), [category]).get(category, b""))
        return dict(zip(row.item_ids, row.scores, strict=True))

    def _rows(self, kind: str, ids: Collection[str], variant: str = "") -> dict[str, bytes]:
        if self.store is None or not ids:
            return {}
        rows = self.store.read(KeyPrefix(self.retailer, self.generation.id, kind, variant), ids)
        self.missed |= len(rows) < len(ids)
        return rows


class Generations:
    """Follows a retailer's live generation. Safe to share between threads."""

    def __init__(
        self, store: Readable, retailer: str, on_deleted: Callable[[], None] = lambda: None
    ) -> None:
        self._store, self._on_deleted = store, on_deleted
        self._created_at: int | None = None  # of the control record that was last seen
        self._retailer = retailer
        self._cached: tuple[Generation | None, float] = (None, 0.0)  # and when it expires
        self._quiet_until = 0.0
        self._catching_up = threading.Lock()

    def read(self, work: Callable[[Snapshot], T], visitor: str | None = None) -> T:
        def of(live: Generation, store: Readable | None) -> Snapshot:
            experiment = live.ranking.experiment
            variant = experiment.variant_of(visitor) if experiment and visitor else ""
            return Snapshot(self._retailer, live, store, variant)

        live = self.live()
        try:
            while True:
                result = work(snapshot := of(live, self._store))
                # A missing row may have been pruned, but not from a generation that is still live.
                if not snapshot.missed or (current := self._refresh()).id == live.id:
                    return result
                live = current
        except StoreError as error:
            self._report_outage(error)
            return work(of(live, None))

    def live(self, fresh: bool = False) -> Generation:
        live, expires = self._cached
        if live and not fresh and time.monotonic() < expires:
            return live
        if live:  # other threads go on with it meanwhile
            self._cached = (live, time.monotonic() + CONTROL_CACHE_SECONDS)
        try:
            return self._refresh()
        except StoreError as error:
            if live is None:
                raise
            self._report_outage(error)
            if self._catching_up.acquire(blocking=False):
                threading.Thread(target=self._catch_up, daemon=True).start()
            return live

    def _catch_up(self) -> None:
        """Without a lookup's deadline, which on a slow store no change of generation would meet."""
        try:
            with suppress(AboError):
                self._refresh()
        finally:
            self._catching_up.release()

    def _refresh(self) -> Generation:
        live, _ = self._cached
        loaded = None
        while True:
            expires = time.monotonic() + CONTROL_CACHE_SECONDS
            record = read_control(self._store, self._retailer)
            seen, self._created_at = (
                self._created_at,
                record.created_at if record.revision else None,
            )
            if seen not in (None, self._created_at):
                self._on_deleted()
            if not (generation := record.live.id):
                self._cached = (None, 0.0)
                raise not_published(self._retailer)
            if live and live.id == generation:
                self._cached = (live, expires)
                return live
            if loaded == generation:
                raise StoreError(f"generation {generation} is damaged: publish again or roll back")
            # The next turn confirms that it is still live, so was not pruned while being read.
            live, loaded = self.load(generation), generation

    def load(self, generation: int) -> Generation | None:
        def rows(kind: str, ids: Iterable[str]) -> dict[str, bytes]:
            return self._store.read(KeyPrefix(self._retailer, generation, kind), ids)

        info = read_info(self._store, self._retailer, generation)
        if info is None:
            return None
        popular = Ranking.FromString(rows(fill_kind(adult=False), [""]).get("", b""))
        ranking, cards = (
            RequestTime.model_validate_json(info.ranking),
            rows(CARDS, popular.item_ids),
        )
        entries = [
            (item_id, score)
            for item_id, score in zip(popular.item_ids, popular.scores, strict=True)
            if ranking.suits_any_page(Card.FromString(cards.get(item_id, b"")).audience)
        ]
        return Generation(
            id=generation,
            sources=list(info.sources),
            list_length=info.list_length,
            newest_event=info.run.newest_event,
            ranking=ranking,
            session_files=dict(info.session_files),
            fallback=[(item_id, score, FALLBACK_SOURCE) for item_id, score in entries],
            fallback_cards=cards,
        )

    def _report_outage(self, error: StoreError) -> None:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + 10
            log.warning("the store is down, answering from memory: %s", error)
