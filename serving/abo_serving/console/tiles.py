"""Products as the pages show them."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from abo_core.snapshot import Snapshot
from abo_core.store_pb2 import Card
from abo_serving.console.desk import desk

_HUES = 8  # in the style sheet


@dataclass
class Tile:
    item_id: str
    card: Card
    is_known: bool
    hidden_as: str | None  # its own id or its family's
    page_id: str  # what the buttons act on: its family, if that shares a page
    source: str = ""
    shares: Mapping[str, float] = field(default_factory=dict)
    rules: list[str] = field(default_factory=list)
    change: str = ""  # beside another list

    @property
    def is_hidden(self) -> bool:
        return self.hidden_as is not None

    @property
    def title(self) -> str:
        return self.card.title or self.item_id

    @property
    def image(self) -> str | None:
        return (
            self.card.image_url if self.card.image_url.startswith(("http://", "https://")) else None
        )

    @property
    def kind(self) -> str:
        return self.card.category.rpartition(" > ")[2]

    @property
    def hue(self) -> int:
        return zlib.crc32((self.card.category or self.item_id).encode()) % _HUES


def tiles_of(ids: Iterable[str], snapshot: Snapshot | None = None) -> list[Tile]:
    ids = list(ids)
    snapshot, overrides = snapshot or desk.snapshot, desk.overrides
    cards = desk.shop.reader.layer.cards(snapshot, {snapshot.speakers.get(own, own) for own in ids})
    hidden_families = overrides.hidden & {card.family_id for card in cards.values()}
    hidden_families -= snapshot.cards(hidden_families).keys()

    def tile(own: str) -> Tile:
        known = cards.get(snapshot.speakers.get(own, own))
        card = known or Card()
        family = card.family_id if card.family_id in hidden_families else None
        page = card.family_id if snapshot.generation.ranking.families_share_pages else ""
        return Tile(
            own, card, known is not None, own if own in overrides.hidden else family, page or own
        )

    return list(map(tile, ids))


def side_by_side(before: list[Tile], after: list[Tile]) -> tuple[list[Tile], list[Tile]]:
    """Marks what came, went or moved."""
    old, new = ({own.item_id: place for place, own in enumerate(side)} for side in (before, after))
    for tile in before:
        tile.change = "" if tile.item_id in new else "gone"
    for place, tile in enumerate(after):
        moved = old.get(tile.item_id, place) - place
        tile.change = "new" if tile.item_id not in old else f"{moved:+}" if moved else ""
    return before, after
