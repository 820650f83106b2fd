"""A product's attributes: what filters, rules, `fields` and product updates can name."""

from typing import Literal

# An id is compared exactly, and text without regard to case and spacing.
Kind = Literal["id", "text", "category", "number", "flag", "date", "list"]
DeclaredKind = Literal["text", "number", "flag", "date", "list"]

# In the order in which a card holds them, so those that widgets ask for come first.
STANDARD_ATTRIBUTES: dict[str, Kind] = {
    "item_id": "id",
    "title": "text",
    "price": "number",
    "url": "id",
    "image_url": "id",
    "category": "category",
    "brand": "text",
    "family_id": "id",
    "colour": "text",
    "size": "text",
    "creator": "text",
    "publisher": "text",
    "available": "flag",
    "adult": "flag",
}
MAX_DECLARED = 50
ATTRIBUTE_PREFIX = "attribute:"
RESERVED_NAMES = frozenset({"score", "source", "viewed", "retailer"})


def column_of(attribute: str) -> str:
    """Return the name of an attribute's column in a run, where no shop's own name can clash."""
    return attribute if attribute in STANDARD_ATTRIBUTES else ATTRIBUTE_PREFIX + attribute


def fits_kind(value: object, kind: Kind) -> bool:
    """Say whether a value from JSON can be that of an attribute."""
    if kind == "number":
        return isinstance(value, int | float) and not isinstance(value, bool)
    return isinstance(value, {"flag": bool, "list": list}.get(kind, str))
