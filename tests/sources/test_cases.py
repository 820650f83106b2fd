"""The small inputs in `tests/cases`, each of which stands for a kind of fault."""

from datetime import datetime

import pytest

import abo
from tests.support.shops import CASES, exported

pytestmark = pytest.mark.quick

NOW = "2026-11-04"
# The other cases, each with the file that tests it.
ELSEWHERE = {
    "cart-complements": "recommend/test_placements.py",
    "late-rows-empty-window": "training/test_cleaning.py",
    "narrow-category-empty": "training/test_alternatives.py",
    "protection-variants": "training/test_service_lines.py",
    "stray-quote": "sources/test_formats.py",
}


@pytest.mark.parametrize("case", sorted(CASES.iterdir()), ids=lambda case: case.name)
def test_every_case_has_a_test(case):
    tests = CASES.parent / ELSEWHERE.get(case.name, "sources/test_cases.py")
    assert tests.read_text().count(f'"{case.name}') >= 1


def test_baskets_are_orders(tmp_path):
    abo.train(CASES / "baskets-read-as-views/till.csv", home=tmp_path)
    assert list(exported(tmp_path, placement="bought_together")["Tea"]) == ["Bun"]


def test_titles_and_categories_are_found_in_either_file(catalog, tmp_path):
    orders, products = sorted((CASES / "columns-ignored-silently").iterdir())
    expected = {"B": ("Red cup", "Kitchen"), "C": ("Rake", "Garden")}
    assert catalog.by_id(products, "title", "category") == {
        "A": ("Blue mug", "Kitchen"),
        **expected,
    }
    abo.build(orders, home=tmp_path)
    items = abo.show("A", placement="popular", fields=["title", "category"], home=tmp_path)["items"]
    assert {item["item_id"]: (item["title"], item["category"]) for item in items} == expected


def test_a_date_and_a_time_make_one_time(events):
    times = events(CASES / "date-and-time-apart/events.csv").rows["timestamp"].to_list()
    assert times == [datetime(2026, 11, 1, 9, 58, 11)] * 2 + [datetime(2026, 11, 2, 10, 5, 34)] * 2


def test_a_cell_of_skus_is_a_family(catalog):
    listings, long, orders = sorted((CASES / "etsy-sku-lists").iterdir())
    assert catalog.by_id(listings, "family_id") == {
        **dict.fromkeys(("MUG-S", "MUG-L"), "Blue mug"),
        **dict.fromkeys(("CUP-S", "CUP-L"), "Red cup"),
        "JUG": None,
    }
    assert abo.check(orders, listings).plan.not_recommended == {}
    found = abo.check(catalog=long).catalog
    assert (found.products, found.families) == (long.read_text().count("VARIANT"), 1)


def test_only_a_transaction_is_a_purchase(events):
    path = CASES / "event-column-unrecognised/events.csv"
    kinds = {("MUG", "view"), ("MUG", "purchase")}
    assert set(events(path).rows.select("item_id", "event").rows()) == kinds
    without_kinds = events(path, event_columns={"event": ""}).rows
    assert without_kinds.filter(event="purchase")["item_id"].to_list() == ["MUG"] * 3


def test_a_feeds_sale_price(catalog):
    assert catalog.by_id(CASES / "feed-sale-price/feed.xml", "price") == {"MUG": 200, "CUP": 120}


def test_magento(catalog, tmp_path):
    orders, products = sorted((CASES / "magento-export").iterdir())
    assert set(catalog.by_id(products, "category").values()) == {"Kitchen > Mugs", "Garden > Tools"}
    abo.train(orders, products, home=tmp_path)
    assert set().union(*exported(tmp_path).values()) == {"MUG", "CUP", "RAKE", "HOE"}


def test_a_missing_header(events):
    message = events.error(CASES / "no-header/till.csv")
    assert message.endswith("Add a first row that names the columns")


def test_a_ragged_row(catalog, save):
    path = CASES / "one-ragged-row/products.csv"
    assert "line 3 should have 3 fields but has 4" in catalog.error(path)
    large = save(path.read_text() + "".join(f"{n},Mugs,Mug\n" for n in range(4, 3000)))
    batch = catalog(large)
    assert (batch.rows.height, batch.dropped) == (2998, {f"broken, in {large} on line 3": 1})


def test_orders_and_lines(events):
    batch = events(CASES / "orders-and-lines-apart")
    assert batch.rows.select("order_id", "user_id", "item_id", "price", "timestamp").rows() == [
        ("1", "c1", "A", 5, datetime(2026, 11, 1, 10)),
        ("1", "c1", "B", 6, datetime(2026, 11, 1, 10)),
    ]
    assert batch.dropped == {"return or cancellation": 2}


@pytest.mark.parametrize("path", sorted((CASES / "other-containers").iterdir()), ids=str)
def test_other_containers(catalog, path):
    assert catalog.by_id(path, "title") == {"A": "Blue mug", "B": "Red cup"}


def test_prestashop(catalog):
    path = CASES / "prestashop-export/products.csv"
    assert catalog.for_sale(path) == ["1", "4"]
    assert catalog(path).rows.select("price", "category").rows() == [
        (n, "Tea") for n in (5, 6, 7, 4)
    ]


def test_one_setting_makes_rows_purchases():
    path = CASES / "purchases-without-order-id/sales.csv"
    found = abo.check(path, overrides={"input.event": "purchase"})
    assert (found.events.kinds, found.plan.visits) == ({"purchase": 18}, 9)


def test_a_metafield_replaces_no_standard_column(catalog):
    assert catalog.by_id(
        CASES / "shopify-metafields/products_export.csv", "family_id", "category"
    ) == {
        "A1": ("knife-a", "Knives"),
        "B1": ("knife-b", "Knives"),
        "C1": ("board", "Boards"),
    }


def test_another_encoding(events):
    path = CASES / "windows-1252/orders.csv"
    assert "input.encoding" in events.error(path)
    assert events(path, encoding="cp1252").rows["item_id"].to_list() == ["A", "B"]


def test_woocommerce_in_russian(catalog):
    assert catalog.for_sale(CASES / "woo-localised-header/products.csv") == ["1", "4"]


def test_woocommerce_without_a_price(catalog):
    path = CASES / "woo-no-price/products.csv"
    assert {*catalog.by_id(path, "title")} - {*catalog.for_sale(path)} == {
        "NOPRICE",
        "TEE-L",
        "GONE",
    }


def test_woocommerce_pending_review(catalog):
    assert catalog.by_id(CASES / "woo-pending/products.csv", "hidden") == {"A": True, "B": False}


@pytest.mark.parametrize(
    ("now", "prices"),
    [(NOW, [10, 10, 10]), ("2031-11-30T12:00", [10, 4, 10]), ("2020-01-01", [10, 10, 5])],
)
def test_woocommerce_sale_dates(catalog, now, prices):
    assert catalog(CASES / "woo-sale-dates/products.csv", now=now).rows["price"].to_list() == prices


def test_woocommerce_translations(catalog):
    path = CASES / "woo-translations/products.csv"
    assert catalog.by_id(path, "title") == {"MUG": "Blue mug", "CUP": "Red cup", "JUG": "Milk jug"}
    assert catalog.by_id(path, "title", language="DE") == {
        "MUG": "Blauer Becher",
        "CUP": "Rote Tasse",
    }
    assert "which input.language names; it has 'en', 'de'" in catalog.error(path, language="fr")
