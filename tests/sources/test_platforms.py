import gzip
import json
from datetime import datetime

import polars as pl
import pytest

import abo
from tests.support import exports
from tests.support.shops import exported

pytestmark = pytest.mark.quick


def table(batch, *columns):
    return {
        item_id: tuple(rest) for item_id, *rest in batch.rows.select("item_id", *columns).rows()
    }


@pytest.mark.parametrize("export", exports.SHOPIFY_PRODUCTS, ids=["old header", "new header"])
def test_shopify_variants_inherit_from_their_first_row(catalog, save, export):
    batch = catalog(save(export))
    assert table(batch, "title", "family_id", "size", "colour", "price", "available", "hidden") == {
        "007": ("Tee - S / Red", "tee", "S", "Red", 20, True, False),
        "tee/M/Red": ("Tee - M / Red", "tee", "M", "Red", 20, False, False),
        "T-MB": ("Tee - M / Blue", "tee", "M", "Blue", 22, True, False),
        "mug": ("Mug", "mug", None, None, 9, None, False),
        "CAP": ("Cap", "cap", None, None, 15, True, True),
        "PIN": ("Pin", "pin", None, None, 2, True, True),
    }
    description, *rest = table(batch, "description", "brand", "category", "image_url", "url")[
        "T-MB"
    ]
    assert [description.split(), *rest] == [
        ["Soft", "&", "light"],
        "Acme",
        "Shirts",
        "tee.jpg",
        "/products/tee",
    ]


def test_shopify_orders_alone(events, save):
    batch = events(save(exports.SHOPIFY_ORDERS))
    assert batch.dropped == {"return or cancellation": 4}
    assert batch.rows.select("order_id", "user_id", "item_id", "timestamp")[:3].rows() == [
        ("#1", "ann@example.org", "007", datetime(2026, 1, 30, 23, 30)),
        ("#1", "ann@example.org", "Mug", datetime(2026, 1, 30, 23, 30)),
        ("#2", None, "Tee - M / Red", datetime(2026, 1, 31, 9)),
    ]


def test_shopify_orders_join_by_sku_and_then_by_title(save, tmp_path):
    files = save(exports.SHOPIFY_ORDERS, "orders.csv"), save(exports.SHOPIFY_PRODUCTS[0])
    summary = abo.train(
        *files, home=tmp_path, config={"rules": {"cross_category_shoppers": 1}}
    ).summary
    assert summary.events.remarks == {
        "matched to a product by SKU": 1,
        "matched to a product by title and options": 3,
        "matched to no product": 1,
    }
    assert summary.not_recommended == {
        "hidden or a draft": 2,
        "not in the catalog": 1,
        "unavailable": 1,
    }
    together = exported(tmp_path, model="purchased_together")
    assert (list(together["mug"]), list(together["tee/M/Red"])) == (["007"], ["T-MB"])


def test_woocommerce_variations_inherit_from_their_parent(catalog, save):
    batch = catalog(save(exports.WOOCOMMERCE))
    assert table(batch, "title", "family_id", "category", "price", "available", "hidden") == {
        "H-R": ("Hoodie - Red", "10", "Clothes > Tops, warm", 40, True, False),
        "12": ("Hoodie - Blue", "10", "Clothes > Tops, warm", 45, False, False),
        "SOCK-S": ("Sock - S", "SOCK", "Clothes", 5, True, True),
        "007": ("Salt & pepper", None, "Kitchen", 3, True, True),
    }
    description, *rest = table(batch, "description", "colour", "image_url")["H-R"]
    assert [description.split(), *rest] == [["Warm", "and", "soft"], "Red", "a.jpg"]
    resaved = exports.WOOCOMMERCE.replace("\n10,", "\n10.0,").replace("'-1", "-1.0")
    assert catalog(save(resaved)).rows.equals(batch.rows)
    by_number = catalog(save(exports.WOOCOMMERCE), catalog_columns={"item_id": "ID"})
    assert by_number.rows["item_id"].to_list() == ["11", "12", "21", "30"]


@pytest.mark.parametrize("name", ["feed.xml", "feed.xml.gz", "feed"])
def test_a_merchant_feed(catalog, save, name):
    content = exports.FEED.encode()
    batch = catalog(save(gzip.compress(content) if name.endswith("gz") else content, name))
    assert table(batch, "title", "description", "category", "price", "available", "adult") == {
        "007": ("Tee & top", "Soft", "Clothes > Tops", 1299, False, None),
        "靴": ("Shoe", "Firm", None, None, True, True),
    }


def test_a_merchant_feed_as_atom_or_tsv(catalog, save):
    atom = """<feed xmlns="http://www.w3.org/2005/Atom" xmlns:g="http://base.google.com/ns/1.0">
    <entry><id>tag:1</id><g:id>007</g:id><summary>Soft</summary><link href="/tee"/>
    <g:item_group_id>t</g:item_group_id><g:price>15.00 USD</g:price></entry></feed>"""
    tsv = "id\tdescription\tlink\titem group id\tg:price\n007\tSoft\t/tee\tt\t15.00 USD\n"
    for path in (save(atom, "feed.xml"), save(tsv, "feed.txt")):
        found = table(catalog(path), "description", "url", "family_id", "price")
        assert found == {"007": ("Soft", "/tee", "t", 15)}


@pytest.mark.parametrize("form", ["parquet", "json", "json with numbers as text", "pandas"])
def test_ga4_events(events, tmp_path, form):
    source, nested = tmp_path / "events", exports.ga4_events()
    if form == "parquet":
        nested.write_parquet(source)
    elif form == "pandas":
        source = nested.to_pandas()
    else:
        rows = nested.to_dicts()
        if "text" in form:  # and without nulls, as BigQuery exports it
            rows = json.loads(json.dumps(rows), parse_int=str)
            rows = [{key: value for key, value in row.items() if value is not None} for row in rows]
        source.write_text("\n".join(map(json.dumps, rows)))
    batch = events(source)
    assert batch.dropped == {
        "not about a product": 1,
        "a view of over 3 products, so an impression": 1,
        "unknown event type 'begin_checkout'": 1,
        "no item_id": 1,
        "return or cancellation": 1,
    }
    assert batch.rows.select("event", "item_id", "user_id", "session_id").rows() == [
        ("view", "007", None, "d1"),
        ("cart", "007", None, "d1"),
        ("purchase", "007", "u1", "d1"),
        ("purchase", "7", "u1", "d1"),
        ("purchase", "a/b", None, "d2"),
        ("purchase", "NA", None, None),
    ]
    assert batch.rows["order_id"].drop_nulls().n_unique() == 3
    assert batch.rows["timestamp"][0] == datetime(2026, 1, 31, 10, 0, 1)


def test_ga4_items_that_were_flattened_to_text_are_explained(events):
    flattened = exports.ga4_events().with_columns(items=pl.lit("[{'item_id': None}]"))
    assert "column 'items' is not nested as the platform does it" in events.error(flattened)
