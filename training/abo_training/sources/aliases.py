"""What shops call our columns and event types. Names are compared by `simplify`."""

import re
import unicodedata
from collections.abc import Iterable, Mapping


def simplify(name: str) -> str:
    """`Item ID`, `itemId` and `item_id` are one name, and a unit in brackets is no part of it."""
    return re.sub(r"\(.*\)|[\W_]", "", unicodedata.normalize("NFKC", name).lower())


def _by_alias(aliases: Mapping[str, str]) -> dict[str, str]:
    return {
        simplify(alias): name for name, rest in aliases.items() for alias in [name, *rest.split()]
    }


_ITEM_ID = "product_id sku product_sku article_id stock_code product_code item_code"

EVENT_COLUMNS = _by_alias(
    {
        "user_id": "user customer_id customer visitor_id client_id shopper_id",
        "session_id": "session visit_id user_session",
        "order_id": "order order_number order_no transaction_id invoice_no invoice_id basket_id",
        "item_id": f"{_ITEM_ID} item product",
        "timestamp": "time ts date datetime event_time event_timestamp event_date created_at "
        "order_date invoice_date",
        "event": "event_type event_name action type interaction",
        "quantity": "qty",
        "price": "unit_price item_price",
        "retailer": "",
    }
)

CATALOG_COLUMNS = _by_alias(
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
        "adult": "is_adult",
        "image_url": "image image_link",
        "url": "link product_url",
        "retailer": "",
    }
)

# An offer's own `id` is not its product's.
OFFER_COLUMNS = {
    alias: name
    for alias, name in CATALOG_COLUMNS.items()
    if name in ("item_id", "price", "available", "retailer") and alias != "id"
}

EVENT_NAMES = _by_alias(
    {
        "view": "views viewed click clicked page_view product_view item_view view_item detail_view",
        "search": "searched search_click",
        "cart": "add_to_cart added_to_cart cart_add basket add_to_basket add_to_bag",
        "purchase": "purchases purchased order ordered buy bought sale transaction",
    }
)


def count_known_columns(names: Iterable[str]) -> int:
    simple = {simplify(name) for name in names if len(name) < 100}
    return len({EVENT_COLUMNS.get(name) or CATALOG_COLUMNS.get(name) for name in simple} - {None})
