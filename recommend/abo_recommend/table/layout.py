"""The arrays of a product table. A product is its number, which follows the order of the ids."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from abo_core.compute.jit import Array, inlined, kernel, with_fixed_types
from abo_core.compute.siphash import fixed_hash
from abo_core.domain.attributes import Kind
from abo_core.domain.names import CATEGORY_SEPARATOR

# Names are hashes, and 0 where a product has none.
FEATURES = np.dtype(
    [
        *[(name, "<u8") for name in ("category", "department", "brand", "appearance")],
        ("text_start", "<i8"),
        *[(name, "<i4") for name in ("text_length", "family", "node", "events", "audience")],
        *[(name, "?") for name in ("adult", "recommendable", "barred", "is_ordered")],
        ("is_variant", "?"),  # it has a `family_id`
    ],
    align=True,
)
SEPARATOR = 10  # between the values of a card: a line break, which JSON has only in escaped form
POPULAR, TRENDING, NEW = ORDERS = range(3)
NO_NODE = NOT_LISTED = -1
UNPLACED = "\0"  # the path of the node that holds the products without a department


class Block(NamedTuple):
    """Some products, with a row of `features` and of `cells` for each."""

    features: Array
    # [product, attribute]: a number, the hash of a text, or a place in `terms`. NaN for none.
    cells: Array
    # A count, then as many hashes: a list's elements, or a category and all that it lies below.
    terms: Array
    # Each product's card: the JSON of its id and, unless the store holds them, of its attributes.
    text: Array


class Catalog(NamedTuple):
    """A generation's products, with what has changed since it was built."""

    base: Block
    changed: Block  # whose first row stands for an unknown product
    slots: Array  # each product's row in `changed`, or 0
    hidden: Array
    added: Array  # products that the orders lack, or hold under another category


class Orders(NamedTuple):
    """The products of each node, which is a category with all below it, in each of `ORDERS`."""

    members: Array  # [order, place]
    node_starts: Array
    next_nodes: Array  # what a page's list is backfilled from when a node is exhausted
    is_category: Array  # or else the node is the whole shop, or `UNPLACED`
    scores: Array  # [order, product]
    family_starts: Array  # by a family's number, which is that of its lowest product
    family_members: Array  # most popular first


class SortedIds(NamedTuple):
    offsets: Array
    data: Array

    def find(self, wanted: str) -> int:
        """Return the id's place, or -1."""
        return _find(self.offsets, self.data, wanted.encode(errors="surrogatepass"))

    def at(self, place: int) -> str:
        return self.data[self.offsets[place] : self.offsets[place + 1]].tobytes().decode()


class TableInfo(BaseModel):
    products: int
    attributes: dict[str, Kind]  # in the order of cells and cards
    has_cards: bool


@dataclass(frozen=True)
class ProductTable:
    info: TableInfo
    block: Block
    orders: Orders
    item_ids: SortedIds
    family_ids: SortedIds
    representatives: Array  # for each family id, the variant whose lists its page shows
    node_keys: Array  # in rising order
    # When each product's row of the catalog was written, in milliseconds. 0 if that is not
    # known, and `NOT_LISTED` for a product without a row.
    listed_at: Array

    def find_family(self, family_id: str) -> int:
        """Return the family's representative, or -1."""
        place = self.family_ids.find(family_id)
        return int(self.representatives[place]) if place >= 0 else -1

    def leaders(self, node: int, count: int) -> Array:
        """Return a node's most popular products."""
        start, stop = self.orders.node_starts[node : node + 2]
        return self.orders.members[POPULAR, start:stop][:count]

    def nearest_node(self, path: str, adult: bool) -> int:
        """Return the node of a folded category or else of its nearest parent that has one."""
        nodes = (self.node_of(parent, adult) for parent in [*paths_of(path), ""])
        return next(node for node in nodes if node != NO_NODE)

    def node_of(self, path: str, adult: bool) -> int:
        """Return the node of a folded category, "" being the whole shop, or `NO_NODE`."""
        key = np.uint64(node_key(path, adult))
        place = int(self.node_keys.searchsorted(key))
        return place if place < len(self.node_keys) and self.node_keys[place] == key else NO_NODE


DTYPES: dict[str, Any] = {
    "features": FEATURES,
    **dict.fromkeys(("cells", "terms"), "<f8"),
    **dict.fromkeys(("text", "item_ids", "family_ids"), "u1"),
    **dict.fromkeys(("item_id_offsets", "family_id_offsets", "node_starts", "listed_at"), "<i8"),
    **dict.fromkeys(("members", "next_nodes", "family_starts", "family_members"), "<i4"),
    "representatives": "<i4",
    "is_category": "?",
    "scores": "<f4",
    "node_keys": "<u8",
}


def paths_of(category: str) -> list[str]:
    """Return the category and those that it lies below, nearest first."""
    levels = category.split(CATEGORY_SEPARATOR) if category else []
    return list(accumulate(levels, lambda path, level: path + CATEGORY_SEPARATOR + level))[::-1]


def node_key(path: str, adult: bool) -> int:
    """Adult products have nodes of their own, since they never share a list with the others."""
    return fixed_hash(f"{int(adult)}{path}")


@inlined
def product_of(catalog: Catalog, item: Any) -> tuple[Any, Array, Array]:
    """Return a product's present features, its cells, and the terms that those refer to."""
    slot = catalog.slots[item] if item >= 0 else 0
    if slot == 0 and 0 <= item < len(catalog.base.features):
        return catalog.base.features[item], catalog.base.cells[item], catalog.base.terms
    return catalog.changed.features[slot], catalog.changed.cells[slot], catalog.changed.terms


@with_fixed_types
@kernel
def _find(offsets: Array, data: Array, wanted: bytes) -> int:
    low, high = 0, len(offsets) - 1
    while low < high:
        middle = (low + high) // 2
        start, length = offsets[middle], offsets[middle + 1] - offsets[middle]
        order = length - len(wanted)
        for at in range(min(length, len(wanted))):
            if data[start + at] != wanted[at]:
                order = np.int64(data[start + at]) - np.int64(wanted[at])
                break
        if order == 0:
            return middle
        low, high = (middle + 1, high) if order < 0 else (low, middle)
    return -1
