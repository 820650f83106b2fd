import polars as pl
import pytest

pytestmark = pytest.mark.quick


def column_of_csv(catalog, save, name, cells):
    rows = "".join(f"a;{cell}\n" for cell in cells)
    return catalog(save(f"item_id;{name}\n{rows}")).rows[name].to_list()


@pytest.mark.parametrize(
    "text",
    ["1299.5", "1299,50", "$1,299.50", "1.299,50 €", "1 299,50 kr", "CHF 1'299.50", "1.2995e3"],
)
def test_prices(catalog, text):
    assert catalog.column("price", [text]) == [1299.5]


def test_signs_and_whole_amounts(catalog):
    assert catalog.column("price", ["(2.50)", "−2,5", "2.5-", "€ 2,-"]) == [-2.5, -2.5, -2.5, 2]


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["1.299", "12,50"], 1299),
        (["1.299", "12.50"], 1.299),
        (["1,299", "12.50"], 1299),
        (["1,299", "12,50"], 1.299),
    ],
)
def test_the_whole_column_decides_the_decimal_mark(catalog, save, tiny_batches, cells, first):
    assert column_of_csv(catalog, save, "price", cells[:1] * 50 + cells[1:])[0] == first


def test_prices_show_the_decimal_mark_of_quantities(events):
    assert events(events.table(quantity=["1,200"], price=["0.25"])).rows["quantity"][0] == 1200


def test_quantities_with_three_decimals_are_no_thousands(events, save):
    path = save("order,sku,date,qty\n1,a,2025-01-31,1.000\n1,b,2025-01-31,2.000\n")
    assert events(path).rows["quantity"].to_list() == [1, 2]


def test_unclear_numbers_are_shown(catalog, save):
    assert "'1.299' could have decimals" in catalog.error(save("sku,price\na,1.299\nb,499\n"))
    thousands = save("sku,price\na,15.000\nb,25.000\n")
    assert "input.decimal_mark" in catalog.error(thousands)
    assert catalog.by_id(thousands, "price", decimal_mark=",") == {"a": 15_000, "b": 25_000}
    assert "'Price': 'about 5' is not a number" in catalog.error(save("sku,Price\na,about 5\n"))


@pytest.mark.parametrize("values", [["NaN", "inf", "n/a", ""], [float("nan"), float("-inf")]])
def test_prices_that_are_no_amount_are_null(catalog, values):
    assert set(catalog.column("price", values)) == {None}


def test_flags(catalog, save):
    yes, no = ["TRUE", "yes", "In Stock", "12"], ["False", "N", "out_of_stock", "0"]
    flags = column_of_csv(catalog, save, "available", [*yes, *no, ""])
    assert flags == [True] * 4 + [False] * 4 + [None]
    assert catalog.column("adult", [1, 0, None]) == [True, False, None]
    assert "'adult': 'maybe' is not yes or no" in catalog.error(catalog.table(adult=["maybe"]))


def test_catalog_text(catalog):
    assert catalog.column("brand", [" Acme ", " ", "NULL"]) == ["Acme", None, None]
    assert catalog.column("size", [42.0, 42.5]) == ["42", "42.5"]
    assert catalog.column("family_id", ["f", "N/A"]) == ["f", None]
    assert catalog.column("category", ["A>B >  C/D", "> A >> B >", " > "]) == [
        "A > B > C/D",
        "A > B",
        None,
    ]


def test_catalog_rows_that_are_no_products(catalog, save):
    batch = catalog(save("item_id,title,price\na,Mug,2\n,Jug,3\nTotal,,5\n"))
    assert batch.rows["item_id"].to_list() == ["a"]
    assert batch.dropped == {"no item_id": 1, "a row of totals": 1}


@pytest.mark.parametrize(
    "columns",
    [
        {"SKU": "right"},
        {"sku": "wrong", "product_id": "wrong", "Item ID": "right"},
        {"product": "wrong", "product_id": "right"},
    ],
)
def test_column_aliases(events, columns):
    table = pl.DataFrame({"customer_id": "u", "time": 1738333800, **columns})
    assert events(table).rows.select("user_id", "item_id").row(0) == ("u", "right")


def test_competing_aliases_are_named(catalog):
    message = catalog.error(pl.DataFrame({"sku": "a", "product_id": "b"}))
    assert "'sku' and 'product_id' could both be item_id" in message


def test_event_types(events):
    names = ["view", " Click", "ADD TO CART", "order", "wish", "wish", "", None]
    batch = events(events.table(event=names))
    assert batch.rows["event"].to_list() == ["view", "view", "cart", "purchase"]
    assert batch.dropped == {"unknown event type 'wish'": 2, "no event type": 2}


def test_reasons_are_few_and_come_through_when_no_row_does(events, tiny_batches):
    batch = events(events.table(event=[f"type {n}" for n in range(50)]))
    assert batch.rows.is_empty()
    assert (len(batch.dropped), sum(batch.dropped.values())) == (11, 50)


def test_without_types_an_order_column_means_purchases(events):
    assert events(events.table(order_id=["o"])).rows["event"][0] == "purchase"
    assert events(events.table(session_id=["s"])).rows["event"][0] == "view"


def test_returns_are_dropped(events):
    batch = events(events.table(event=["purchase"] * 4 + ["view"], quantity=[2, None, 0, -1, 0]))
    assert batch.rows["quantity"].to_list() == [2, None, 0]
    assert batch.dropped == {"return (quantity of zero or less)": 2}
