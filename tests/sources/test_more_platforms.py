"""Magento, PrestaShop, BigCommerce, Etsy, translated WooCommerce, Segment and Snowplow."""

import json
from datetime import datetime

import polars as pl
import pytest

import abo
from tests.support import exports

pytestmark = pytest.mark.quick

NOW = {"now": "2026-06-15"}
OFFER = "family_id", "category", "price", "available", "hidden"


def test_magento_variants_views_and_special_prices(catalog, save):
    path = save(exports.MAGENTO)
    assert catalog.by_id(path, *OFFER, **NOW) == {
        "TEE-S": ("TEE", "Men > Tops/Tees", 15, True, False),
        "TEE-M": ("TEE", "Men > Tops/Tees", 20, False, False),
        "PART": (None, None, 3, True, True),
        "CAP-S": ("CAP", "Hats", 9, True, True),
        "CARD": (None, "Gifts", 5, True, False),
    }
    assert catalog.by_id(path, "title", "brand", "colour", "size")["TEE-S"] == (
        "Tee S",
        "Acme",
        "Red",
        "S",
    )
    assert catalog.by_id(path, "title", language="de")["TEE-S"] == "Hemd S"
    assert "it has 'de'" in catalog.error(path, language="fr")


@pytest.mark.parametrize("disabled", ["2", "2.0", "2E+00", "Disabled"])
def test_a_platforms_code_counts_however_it_is_written(catalog, save, disabled):
    path = save(f"sku,product_online\nMUG,1\nCUP,{disabled}\n")
    assert catalog.by_id(path, "hidden") == {"MUG": False, "CUP": True}


def test_a_magento_order_lines_item_id_is_no_product(events, save):
    path = save(
        "item_id,status,created_at,sku,price,qty_ordered,increment_id,Customer ID\n"
        "1,complete,7/13/2016,MUG,5,1,100,7\n2,canceled,7/13/2016,CUP,5,1,101,8\n"
    )
    assert events(path).rows.select("item_id", "order_id", "user_id").rows() == [
        ("MUG", "100", "7")
    ]


def test_prestashops_product_list(catalog, save):
    path = save(
        '"Product ID";Image;Name;Reference;Category;"Price (tax excl.)";"Price (tax incl.)";'
        "Quantity;Status;Position\n1;a.jpg;Mug;R1;Home;10;12.100000;5;1;0\n2;;Cup;;Tea;5;6;5;0;1\n"
    )
    assert catalog.by_id(path, "category", "price", "hidden") == {
        "1": (None, 12.1, False),
        "2": ("Tea", 6, True),
    }


def test_prestashops_discounts_and_backorders(catalog, save):
    path = save(
        "ID;Active (0/1);Name *;Categories (x,y,z...);Price tax excluded;Discount percent;"
        "Discount to (yyyy-mm-dd);Quantity;Action when out of stock;Visibility\n"
        "1;1;Mug;Home,Tea;10,00;25;2026-06-15;0;1;both\n2;1;Cup;Home/Tea/Cups;8;50;2026-06-14;0;2;none\n"
    )
    assert catalog.by_id(path, *OFFER, now="2026-06-15T20:00") == {
        "1": (None, "Tea", 7.5, True, False),
        "2": (None, "Tea > Cups", 8, False, True),
    }


@pytest.mark.parametrize("export", exports.BIGCOMMERCE, ids=["current", "older"])
def test_bigcommerce_products(catalog, save, export):
    assert catalog.by_id(
        save(export), "title", "colour", "family_id", "price", "available", "hidden"
    ) == {
        "TEE-R": ("Tee - Red / S", "Red", "TEE", 15, True, False),
        "TEE-B": ("Tee - Blue / S", "Blue", "TEE", 22, False, False),
        "2": ("Mug", None, None, 9, True, False),
        "CAP": ("Cap", None, None, 7, False, True),
    }


def test_bigcommerce_orders(events, save):
    lines = (
        "Product ID: 1, Product Qty: 2, Product SKU: TEE-R, Product Name: Tee, red, Product Unit "
        "Price: 15.00, Product Total Price: 30.00|Product ID: 2, Product Qty: 1, Product SKU: , "
        "Product Name: Mug, Product Unit Price: 9.00"
    )
    path = save(
        "Order ID,Customer ID,Order Date,Order Status,Product Details\n"
        f'100,7,26/04/2026,Shipped,"{lines}"\n101,8,27/04/2026,Cancelled,"{lines}"\n'
    )
    assert events(path).rows.select("order_id", "item_id", "quantity", "price").rows() == [
        ("100", "TEE-R", 2, 15),
        ("100", "2", 1, 9),
    ]


def test_etsys_sold_items_match_listings_by_sku_or_title(save):
    listings = save(
        "TITLE,DESCRIPTION,PRICE,CURRENCY_CODE,QUANTITY,TAGS,IMAGE1,SKU\n"
        'Mug,,10,USD,5,,a.jpg,"M-S,M-L"\nMom\'s cup,,8,USD,5,,b.jpg,\n',
        "EtsyListingsDownload.csv",
    )
    sold = save(
        "Sale Date,Item Name,Buyer,Quantity,Price,Transaction ID,Listing ID,Date Paid,"
        "Order ID,SKU\n"
        "12/31/25,Mug,Ann (ann1),1,10,1,11,12/31/2025,500,M-L\n"
        "12/31/25,Mom&#39;s cup,Ann (ann1),1,8,2,12,12/31/2025,500,\n"
    )
    found = abo.check(sold, listings)
    assert (found.events.orders, found.catalog.products, found.plan.not_recommended) == (1, 3, {})


@pytest.mark.parametrize("language", exports.WOOCOMMERCE_HEADERS)
def test_woocommerce_in_other_languages(catalog, save, language):
    rows = exports.WOOCOMMERCE.partition("\n")[2]
    translated = catalog(save(f"{exports.WOOCOMMERCE_HEADERS[language]}\n{rows}", "other.csv"))
    assert translated.rows.equals(catalog(save(exports.WOOCOMMERCE)).rows)


@pytest.mark.parametrize("has_barcode", [False, True])
def test_a_whole_woocommerce_export_in_any_language(catalog, save, has_barcode):
    first = [
        1,
        "simple",
        "MUG",
        *[""] * has_barcode,
        "Muki",
        1,
        0,
        "visible",
        "",
        "",
        "",
        "2026-01-01",
    ]
    first += ["taxable", "", 1, "", "", 0, 0, "", "", "", "", 1, "", 4, 10, "A > B", *[""] * 7]
    second = [2, "simple", "CUP", *first[3:]]
    second[first.index("taxable") + 2] = 0
    header = ["ID", *(f"sarake {chr(97 + n % 26) * (1 + n // 26)}" for n in range(len(first) - 1))]
    for place in range(first.index("taxable") + 7, first.index("taxable") + 11):
        header[place] += " (cm)"
    path = save("".join(",".join(map(str, row)) + "\n" for row in (header, first, second)))
    assert catalog.by_id(path, "title", *OFFER, **NOW) == {
        "MUG": ("Muki", None, "A > B", 10, True, False),
        "CUP": ("Muki", None, "A > B", 10, False, False),
    }


def test_part_of_a_woocommerce_export_in_an_unknown_language(catalog, save):
    path = save(
        "ID,Tyyppi,Nimi,Julkaistu,Varastossa?\n1,simple,Muki,1,1\n2,simple,Kuppi,0,1\n3,simple,Kannu,1,0\n"
    )
    assert "column 'Julkaistu'" in catalog.error(path)
    assert "column 'Varastossa?'" in catalog.error(path, catalog_columns={"status": "Julkaistu"})
    assert catalog.for_sale(
        path, catalog_columns={"status": "Julkaistu", "available": "Varastossa?"}
    ) == ["1"]


def test_a_feeds_sale_lasts_for_its_period(catalog, save):
    periods = [
        "2026-06-01T00:00+0200/2026-06-15T01:59+0200",
        "2026-06-01T00:00Z/2026-06-30T00:00Z",
        "",
    ]
    items = "".join(
        f"<item><id>{n}</id><price>10 EUR</price><sale_price>7 EUR</sale_price>"
        f"<sale_price_effective_date>{period}</sale_price_effective_date></item>"
        for n, period in enumerate(periods)
    )
    path = save(f"<rss><channel>{items}</channel></rss>", "feed.xml")
    assert catalog(path, **NOW).rows["price"].to_list() == [10, 7, 7]
    assert catalog(path, catalog_columns={"price": "price"}).rows["price"].to_list() == [10] * 3


def test_a_field_that_only_a_feeds_last_product_has(catalog, save):
    items = "".join(f"<item><id>{n}</id><price>9</price></item>" for n in range(1100))
    last = "<item><id>z</id><price>9</price><sale_price>5</sale_price></item>"
    assert (
        catalog(save(f"<rss><channel>{items}{last}</channel></rss>", "f.xml")).rows["price"][-1]
        == 5
    )


@pytest.mark.parametrize(
    "xml",
    [
        '<yml><shop><name>S</name><categories><category id="1">X</category><category id="2"/>'
        '</categories><offers><offer id="a" available="true"><name>Mug</name></offer>'
        '<offer id="b" available="false"><name>Cup</name></offer></offers></shop></yml>',
        "<SHOP><SHOPITEM><ITEM_ID>a</ITEM_ID><PRODUCTNAME>Mug</PRODUCTNAME><STOCK>1</STOCK><V><id>x</id>"
        "<name>S</name><size>S</size><price>1</price></V></SHOPITEM>"
        "<SHOPITEM><ITEM_ID>b</ITEM_ID><PRODUCTNAME>Cup</PRODUCTNAME><STOCK>0</STOCK></SHOPITEM></SHOP>",
        '<data><row sku="a" name="Mug" qty="2"/><row sku="b" name="Cup" qty="0"/></data>',
    ],
    ids=["attributes", "nested", "rows"],
)
def test_other_lists_in_xml(catalog, save, xml):
    assert catalog.by_id(save(xml, "feed.xml"), "title", "available") == {
        "a": ("Mug", True),
        "b": ("Cup", False),
    }


def tracked(form, rows, save):
    if form == "table":
        return pl.read_ndjson("\n".join(map(json.dumps, rows)).encode())
    if form == "csv":  # with JSON in its cells, as a warehouse exports it
        cells = [
            {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in r.items()}
            for r in rows
        ]
        return save(pl.DataFrame(cells, infer_schema_length=None).write_csv())
    return save(json.dumps(rows) if form == "array" else "\n".join(map(json.dumps, rows)), "e.json")


TRACKED = [
    ("view", "a", None, "d", None, datetime(2026, 1, 31, 10)),
    ("cart", "a", None, "d", None, datetime(2026, 1, 31, 10)),
    ("purchase", "a", "u", "d", "o", datetime(2026, 1, 31, 10)),
    ("purchase", "b", "u", "d", "o", datetime(2026, 1, 31, 10)),
]
COLUMNS = "event", "item_id", "user_id", "session_id", "order_id", "timestamp"


@pytest.mark.parametrize("form", ["lines", "array", "table", "csv"])
@pytest.mark.parametrize("is_flat", [False, True])
def test_segment(events, save, form, is_flat):
    def call(event, user=None, **properties):
        row = {"type": "track", "event": event, "anonymousId": "d", "userId": user}
        row |= {"timestamp": "2026-01-31T10:00:00.000Z", "event_text": event}
        return row | (properties if is_flat else {"properties": properties})

    both = [{"product_id": "a", "price": 5}, {"product_id": "b", "price": 6.5}]
    rows = [
        call("Product List Viewed", products=both),
        call("Product Viewed", product_id="a", sku="A-1"),
        call("Product Added", product_id="a"),
        call("Order Completed", "u", order_id="o", products=both),
    ]
    assert events(tracked(form, rows, save)).rows.select(COLUMNS).rows() == TRACKED


@pytest.mark.parametrize("form", ["lines", "table", "csv"])
def test_snowplow(events, save, form):
    vendor = "com_snowplowanalytics_snowplow_ecommerce"

    def action(kind, ids, user=None, order=None):
        return {
            "event": "unstruct",
            "event_name": "snowplow_ecommerce_action",
            "domain_userid": "d",
            "user_id": user,
            "derived_tstamp": "2026-01-31 10:00:00.000",
            f"unstruct_event_{vendor}_snowplow_ecommerce_action_1_0_2": {"type": kind},
            f"contexts_{vendor}_product_1": [{"id": item, "price": 5} for item in ids],
            f"contexts_{vendor}_transaction_1": order and [{"transaction_id": order}],
        }

    rows = [action("list_view", "abc"), action("product_view", "a"), action("add_to_cart", "a")]
    rows += [action("transaction", "ab", "u", "o"), action("refund", "a", "u", "o")]
    assert events(tracked(form, rows, save)).rows.select(COLUMNS).rows() == TRACKED


def test_snowplows_older_transactions(events, save):
    path = save(
        "event,collector_tstamp,domain_userid,user_id,tr_orderid,ti_orderid,ti_sku\n"
        "transaction,2026-01-31 10:00:00,d,u,o,,\ntransaction_item,2026-01-31 10:00:00,d,u,,o,a\n"
    )
    assert events(path).rows.select(COLUMNS).rows() == TRACKED[2:3]
