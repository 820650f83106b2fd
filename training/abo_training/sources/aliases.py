"""What shops call our columns and event types. Names are compared by `simplify`."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple


def simplify(name: str) -> str:
    """Normalise a name, so that `Item ID`, `itemId` and `g:item_id` match. Drop bracketed units."""
    return re.sub(r"^g:|\(.*\)|[\W_]", "", unicodedata.normalize("NFKC", name).lower())


def _by_alias(aliases: Mapping[str, str]) -> dict[str, str]:
    return {
        simplify(alias): name for name, rest in aliases.items() for alias in [name, *rest.split()]
    }


class ColumnNames(NamedTuple):
    setting: str  # the setting under `input` that overrides the aliases
    aliases: Mapping[str, str]
    fallbacks: Mapping[str, Sequence[str]]  # tried in order where no alias matches
    required: Sequence[Sequence[str]]  # one column of each group must be present


_ITEM_ID = (
    "product_id sku product_sku item_sku variant_sku article_id article_number stock_code "
    "product_code item_code item_number"
)
SHOPPER_IDS = ("user_id", "session_id", "order_id")

EVENT_COLUMNS = ColumnNames(
    "event_columns",
    _by_alias(
        {
            "user_id": "user customer_id customer customer_number visitor_id client_id shopper_id",
            "session_id": "session visit_id user_session",
            "order_id": "order order_number order_no transaction_id invoice invoice_no "
            "invoice_number invoice_id basket_id",
            "item_id": f"{_ITEM_ID} item product",
            "timestamp": "time ts date datetime event_time event_timestamp event_date created_at "
            "order_date invoice_date purchase_date transaction_date",
            "event": "event_type event_name action type interaction",
            "quantity": "qty item_quantity",
            "price": "unit_price item_price",
            "attribution_token": "",
            "retailer": "",
        }
    ),
    {
        "user_id": ("customeremail", "email", "billingemail", "userpseudoid"),
        "status": ("orderstatus", "status", "financialstatus", "paymentstatus"),
        # Not `name` or `title`, which may be the customer's.
        "title": ("productname", "producttitle", "itemname", "itemdescription", "description"),
    },
    [["item_id"], ["timestamp"], SHOPPER_IDS],
)

CATALOG_COLUMNS = ColumnNames(
    "catalog_columns",
    _by_alias(
        {
            "item_id": f"{_ITEM_ID} id",
            "title": "name product_name product_title item_name",
            "description": "product_description",
            "category": "category_path product_category",
            "brand": "brand_name manufacturer",
            "creator": "author artist",
            "publisher": "record_label",
            "family_id": "family parent_id item_group_id",
            "colour": "color",
            "size": "",
            "price": "unit_price",
            "available": "availability in_stock is_available",
            "hidden": "is_hidden",
            "adult": "is_adult",
            "image_url": "image image_link",
            "url": "link product_url",
            "embedding": "embeddings",
            "retailer": "",
        }
    ),
    {
        "category": ("producttype", "googleproductcategory"),
        "brand": ("vendor",),
        "available": ("stockstatus", "stock", "stockquantity", "inventoryquantity", "inventory"),
    },
    [["item_id"]],
)

OFFER_COLUMNS = ColumnNames(
    "offer_columns",
    {
        alias: name
        for alias, name in CATALOG_COLUMNS.aliases.items()
        # An offer's own `id` is not its product's.
        if name in ("item_id", "price", "available", "retailer") and alias != "id"
    },
    {"available": CATALOG_COLUMNS.fallbacks["available"]},
    [["item_id"]],
)

ID_MAP_COLUMNS = ColumnNames(
    "",
    _by_alias({"from": "from_id old_id source_id alias", "to": "to_id new_id target_id item_id"}),
    {},
    [["from"], ["to"]],
)

EVENT_NAMES = _by_alias(
    {
        "view": "views viewed click clicked page_view product_view item_view view_item detail_view",
        "search": "searched search_click",
        "cart": "add_to_cart added_to_cart cart_add basket add_to_basket add_to_bag",
        "purchase": "purchases purchased order ordered buy bought sale transaction",
        "return": "returned refund refunded cancel cancelled canceled cancellation",
    }
)
UNSOLD_STATUSES = r"(?i)^\s*(?:wc-)?(?:cancell?ed|refunded|returned|void(?:ed)?|failed|expired)\s*$"

# Options' values, such as "Size", must not make a platform's row look more like its header.
_PLATFORM_COLUMNS = {"handle", "urlhandle", "option1name", "option1value", "published", "tags"}
_PLATFORM_COLUMNS |= {"lineitemname", "lineitemsku", "parent", "regularprice"}


def count_known_columns(names: Iterable[str]) -> int:
    simple = {simplify(name) for name in names if len(name) < 100}
    tables = EVENT_COLUMNS.aliases, CATALOG_COLUMNS.aliases, ID_MAP_COLUMNS.aliases
    known = {
        next((aliases[name] for aliases in tables if name in aliases), None) for name in simple
    }
    return len(known - {None}) + len(simple & _PLATFORM_COLUMNS)
