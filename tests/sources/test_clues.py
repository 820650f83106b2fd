"""Columns that no alias names are used if their meaning is clear, and else stop the reading."""

import json
import re
from datetime import datetime, time

import polars as pl
import pytest

import abo
from abo import terminal

pytestmark = pytest.mark.quick

IDS = ["a", "b", "c"]


def hinted(message):
    """The settings that an error suggests, as `input` would hold them."""
    return re.findall(r"--set input\.([\w.]+)=", message)


@pytest.mark.parametrize(
    "columns",
    [
        {"Active": [1, 0, 1]},
        {"is_published": ["TRUE", "FALSE", None]},
        {"Status": ["Active", "Draft", "active"]},
        {"post_status": ["publish", "trash", "publish"]},
        {"Zustand": ["aktiv", "inaktiv", "aktiv"]},
        {"state": ["enabled", "disabled", "enabled"]},
        {"status": ["available", "sold out", "available"]},
        {"UnitsInStock": [3, 0, 9]},
        {"Qty": ["10+", "'-2", "1,200"]},
        {"x": ["https://schema.org/InStock", "Out of stock", "backorder"]},
        {"Discontinued": [0, 1, 0], "stock": [1, 1, 1]},
        {"end_of_life": [0, 1, 0]},
        {"visible_in_store": [1, 0, 1]},
        {"sold_out": [False, True, False]},
        {"deleted_at": [None, "2025-01-31 10:00:00", "0000-00-00 00:00:00"]},
        {"visible": ["yes"] * 3, "status": ["live", "archived", "live"], "hidden": [0, 0, 0]},
        {"quantity": [0, 5, 0], "stock_status": ["onbackorder", "outofstock", "instock"]},
    ],
    ids=lambda columns: "+".join(columns),
)
def test_stock_and_status_under_other_names(catalog, columns):
    assert catalog.for_sale(catalog.table(item_id=IDS, **columns)) == ["a", "c"]


@pytest.mark.parametrize(
    "columns",
    [
        {"published": ["1999", "2004", "2011"]},
        {"quantity": ["500 g", "1 l", "6 x 33 cl"]},
        {"state": ["TX", "CA", "NY"]},
        {"status": ["A", "A", "A"]},
        {"tax_status": ["taxable", "none", "taxable"]},
        {"low_stock_amount": [0, 2, 0], "track_inventory": [0, 0, 1]},
        {"in_stock": [1, 1, 1], "warehouse_stock": [0, 0, 4]},
    ],
    ids=lambda columns: "+".join(columns),
)
def test_other_columns_bar_no_product(catalog, columns):
    assert catalog.for_sale(catalog.table(item_id=IDS, **columns)) == IDS


@pytest.mark.parametrize(
    ("columns", "answer", "refusal"),
    [
        ({"Status": [1, 2, 1]}, {"product_statuses": {"2": "hidden"}}, "status"),
        ({"status": list("ADA")}, {"product_statuses": {"A": "active", "d": "hidden"}}, "status"),
        (
            {"warehouse_stock": [4, 0, 1]},
            {"catalog_columns": {"available": "warehouse_stock"}},
            "available",
        ),
        (
            {"On hand, Leeds": [4, 0, 1]},
            {"catalog_columns": {"available": "On hand, Leeds"}},
            "available",
        ),
        (
            {"reviews": ["enabled", "disabled", "enabled"]},
            {"catalog_columns": {"status": "reviews"}},
            "status",
        ),
    ],
)
def test_a_doubtful_column_stops_the_reading_and_its_hints_work(catalog, columns, answer, refusal):
    table = catalog.table(item_id=IDS, **columns)
    message = catalog.error(table)
    assert f"column {next(iter(columns))!r}" in message
    assert f"catalog_columns.{refusal}" in hinted(message)
    assert any(hint.startswith(next(iter(answer))) for hint in hinted(message))
    assert catalog.for_sale(table, **answer) == ["a", "c"]
    assert catalog.for_sale(table, catalog_columns={refusal: ""}) == IDS


def test_a_status_that_differs_only_far_down_is_noticed(catalog):
    table = pl.DataFrame({"id": range(6000), "status": ["A"] * 5999 + ["D"]})
    assert "input.product_statuses" in catalog.error(table)
    table = table.with_columns(pl.col("status").replace({"A": "active"}))
    assert "'D' is no known status" in catalog.error(table)


def test_an_offer_that_is_not_active_is_not_available(save, tmp_path):
    offers = save("sku,active,price\na,1,2\nb,0,3\n")
    lines = pl.DataFrame({"order_id": 1, "sku": ["a", "b"], "date": "2025-01-31"})
    assert abo.check(lines, offers=offers).plan.not_recommended == {"unavailable": 1}


@pytest.mark.parametrize(
    "columns",
    [
        {"behavior_type": ["pv", "fav", "buy"]},
        {"what": ["Product Viewed", "Product Removed", "Order Completed"]},
        {"Type": ["view", "wishlist", "purchase"]},
        {"type": ["clicks", "likes", "orders"]},
    ],
)
def test_the_kind_of_event_under_another_name(events, columns):
    rows = events(events.table(item_id=IDS, order_id=[None, None, "1"], **columns)).rows
    assert rows.select("item_id", "event").rows() == [("a", "view"), ("c", "purchase")]


@pytest.mark.parametrize("name", ["behavior_type", "action_type", "type", "purchased"])
def test_numbered_kinds_of_event_need_settings(events, name):
    table = events.table(**{name: [0, 1]})
    assert hinted(events.error(table)) == ["event_columns.event", "event_types.VALUE", "event"]
    named = {"event_columns": {"event": name}, "event_types": {"0": "view", "1": "purchase"}}
    assert events(table, **named).rows["event"].to_list() == ["view", "purchase"]
    assert events(table, event="cart").rows["event"].to_list() == ["cart", "cart"]


def test_what_rows_without_an_event_column_are(events):
    def kinds(**columns):
        return events(events.table(**columns)).rows["event"].to_list()

    assert kinds(order_id=["1", None, "(not set)"]) == ["purchase", "view", "view"]
    assert kinds(quantity=[2, None]) == ["purchase", "view"]
    assert (
        kinds(order_id=["1", "2"], Type=["DEBIT", "CASH"], channel=["search", "shop"])
        == ["purchase"] * 2
    )
    dated = events.table(item_id=["a"]).rename({"timestamp": "PurchaseDate"})
    assert events(dated).rows["event"].to_list() == ["purchase"]
    assert events(events.table(event=["view"]), event="purchase").rows["event"][0] == "view"


@pytest.mark.parametrize(
    "columns",
    [
        {"Fulfillment Status": ["fulfilled", "cancelled"], "Payment status": ["paid", "paid"]},
        {"Bestellstatus": ["Abgeschlossen", "Storniert"]},
        {"Status": ["Shipped", "Shipped - Returned to Seller"]},
        {"outcome": ["Delivered", "Canceled"]},
        {"is_returned": [0, 1]},
        {"cancelled_at": [None, "2025-02-01 10:00"]},
        {"Transaction Type": ["Sale", "Refund"]},
    ],
    ids=lambda columns: "+".join(columns),
)
def test_cancelled_orders_under_other_names(events, columns):
    batch = events(events.table(order_id=["1", "2"], **columns))
    assert (batch.rows["order_id"].to_list(), batch.dropped) == (
        ["1"],
        {"return or cancellation": 1},
    )


def test_statuses_that_are_codes_need_a_setting(events):
    table = events.table(order_id=["1", "2"], order_status=[4, 3])
    assert hinted(events.error(table)) == ["unsold_statuses", "event_columns.status"]
    assert events(table, unsold_statuses="3").rows["order_id"].to_list() == ["1"]
    assert events(table, event_columns={"status": ""}).rows.height == 2
    member = events.table(order_id=["1", "2"], membership=["open", "expired"])
    assert "column 'membership'" in events.error(member)


def test_the_hint_for_a_missing_shopper_offers_the_order_first(events):
    message = events.error(events.table(Bon=["1"]).drop("user_id"))
    assert hinted(message) == ["event_columns.order_id", "event_columns.user_id"]


def test_a_name_is_no_id_where_another_column_may_be(events):
    table = events.table(product_name=["Mug"], pizza_id=["7"]).drop("item_id")
    assert hinted(events.error(table)) == ["event_columns.item_id"]


@pytest.mark.parametrize(
    "columns",
    [
        {"transaction_date": "31/01/2025", "transaction_time": "2:30 PM"},
        {"InvoiceDate": datetime(2025, 1, 31), "InvoiceTime": time(14, 30)},
        {"date": 20250131, "timestamp": "15:30:00+01:00"},
        {"Datum": "31.01.2025", "Uhrzeit": "14:30"},
        {"Ship Date": "2025-02-03", "Sold date": "2025-01-31 14:30", "Delivery time": "09:00"},
    ],
    ids=lambda columns: "+".join(columns),
)
def test_times_in_other_columns(events, columns):
    table = pl.DataFrame({"order_id": 1, "sku": "a", **columns})
    assert events(table).rows["timestamp"].to_list() == [datetime(2025, 1, 31, 14, 30)]


def test_a_day_without_orders(events, save):
    assert events(save("Date,Time,Order,SKU,Status\n")).rows.is_empty()


@pytest.mark.parametrize(
    "columns",
    [
        {"Sub-Category": "B", "Category": "A", "Sub Sub Category": "C"},
        {"masterCategory": "A", "subCategory": "B", "articleType": "C"},
        {"category_level_1": "A", "category_level_2": "B", "category_level_3": "C", "cat4": None},
        {"primary_category": "A", "secondary_category": "B", "tertiary_category": "C"},
        {"department": "A", "category": "A > B", "subcategory": "C"},
        {"category1": "A > B > C", "category2": "Sale > Today"},
        {"Categories": "Sale, A > B > C", "product_type": "simple"},
    ],
    ids=lambda columns: "+".join(columns),
)
def test_category_levels_in_several_columns(catalog, columns):
    assert catalog(pl.DataFrame({"id": "a", **columns})).rows["category"][0] == "A > B > C"


def test_levels_can_be_named(save):
    path = save("id,Group,Kind,Weight\n1,A,B,2\n")
    found = abo.check(catalog=path, overrides={"input.catalog_columns.category": "Group > Kind"})
    assert found.catalog.reading.mappings == ["category = Group > Kind, item_id = id"]


def test_unused_columns_are_listed(save, capsys):
    lines = save("order,sku,date,Colour,Note\n1,a,2025-01-31,red,x\n", "lines.csv")
    terminal.print_found(abo.check(lines, save("sku,name,Weight (kg)\na,Mug,1\n")))
    printed = capsys.readouterr().out
    assert "  not used: Colour, Note\n" in printed
    assert "  not used: Weight (kg)\n" in printed


def test_order_lines_give_their_products_most_used_values(tmp_path):
    lines = pl.DataFrame(
        {"order_id": [1, 1, 2, 2, 3], "sku": list("ababa"), "date": "2025-01-31"}
        | {"Brand": "Acme", "Unit price": [5, 0, 4, 7, 5], "Category": "A", "Sub-Category": "B"}
    )
    abo.build(lines, home=tmp_path)
    fields = ["brand", "price", "category"]
    shown = [abo.show(other, fields=fields, home=tmp_path)["items"][0] for other in "ba"]
    assert [[item[name] for name in fields] for item in shown] == [
        ["Acme", 5, "A > B"],
        ["Acme", 7, "A > B"],
    ]


def test_lists_and_objects_in_json(catalog, save):
    product = {"id": 1, "name": "Mug", "image": {"src": "a.jpg"}, "description": ["Blue"]}
    assert catalog.by_id(save(json.dumps([product]), "p.json"), "title") == {"1": "Mug"}
    listed = save(json.dumps([product | {"category": ["A", "B"]}]), "p.json")
    assert hinted(catalog.error(listed)) == ["catalog_columns.category"]


def test_only_repeated_ids_make_a_language_a_translation(catalog):
    books = catalog.table(item_id=list("abcdaef"), language=["en"] * 4 + ["de"] * 3)
    assert catalog.for_sale(books) == list("abcdef")
    assert catalog(books.with_columns(item_id=pl.lit("a"), retailer="language")).rows.height == 7
    translated = catalog.table(
        item_id=list("aab"), lang=["de", "en", "en"], title=["Krug", "Jug", "Cup"]
    )
    assert catalog.by_id(translated, "title") == {"a": "Jug", "b": "Cup"}
