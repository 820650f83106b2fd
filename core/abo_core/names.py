"""Public names and limits. The CLI imports this at start-up, so it imports nothing heavy."""

from typing import Literal, get_args

Placement = Literal["also_viewed", "bought_together", "alternatives"]
PLACEMENTS: tuple[Placement, ...] = get_args(Placement)
DEFAULT_PLACEMENT: Placement = "also_viewed"

Event = Literal["view", "search", "cart", "purchase"]
EVENTS: tuple[Event, ...] = get_args(Event)

FACETS = "category", "brand", "colour", "size"

DEFAULT_RETAILER = "default"
CATEGORY_SEPARATOR = " > "
BIGQUERY_PREFIX = "bq://"

MAX_ID_BYTES = 1024
MAX_LIST_LENGTH = 100
MAX_SUPPORT = 255  # shoppers that a pair can be required to have
