"""The columns of `input.attributes`, from the catalog to filters, fields and updates."""

from datetime import date

import polars as pl
import pytest

import abo
from tests.support.shops import visits_of

EVENTS = visits_of("a b c", "a b c")


def built(home, values, **settings):
    catalog = pl.DataFrame({"item_id": [*"abc"], "Extra Column": values, "cost": "SECRET"})
    config = {"input": {"attributes": ["extra_column"], **settings}, "learning": {"enabled": False}}
    abo.build(EVENTS, catalog, home=home, config=config)
    items = abo.show(placement="popular", fields=["extra_column"], home=home)["items"]
    return [item["extra_column"] for item in items]


@pytest.mark.parametrize(
    ("values", "expected", "condition"),
    [
        (["Wool", "Silk", None], ["Wool", "Silk", None], "extra_column = 'SILK'"),
        (["1.5", "20", ""], [1.5, 20, None], "extra_column > 2"),
        (["1,5", "20", "-3"], [1.5, 20, -3], "extra_column > 2"),
        (["007", "008", "9"], ["007", "008", "9"], "extra_column = 008"),
        (["No", "yes", None], [False, True, None], "extra_column"),
        ([False, True, False], [False, True, False], "extra_column = true"),
        (["x, y", "y, z", "x"], [["x", "y"], ["y", "z"], ["x"]], "extra_column = 'z'"),
        (["x, y|w", "z", None], [["x, y", "w"], ["z"], None], "extra_column IN ('z', 'x')"),
        (['["x", "y"]', '["z"]', "[]"], [["x", "y"], ["z"], None], "extra_column = 'z'"),
        ([["x, y"], ["z"], []], [["x, y"], ["z"], None], "extra_column != 'x, y'"),
        (
            [date(2024, 1, 5), date(2025, 1, 1), None],
            ["2024-01-05", "2025-01-01", None],
            "extra_column > '2024-06-01'",
        ),
    ],
)
def test_a_column_gets_the_type_of_its_values(tmp_path, values, expected, condition):
    assert built(tmp_path, values) == expected
    items = abo.show("a", filter=condition, home=tmp_path)["items"]
    assert [item["item_id"] for item in items] == ["b"]


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("text", ["x, y", "1", "2"], ["x, y", "1", "2"]),
        ("number", ["€ 1,50", "2", None], [1.5, 2, None]),
        ("date", ["31/01/2024", "01/02/2024", None], ["2024-01-31", "2024-02-01", None]),
    ],
)
def test_a_declared_type_wins(tmp_path, kind, values, expected):
    assert built(tmp_path, values, attribute_types={"extra_column": kind}) == expected


def test_other_columns_never_leave_training(tmp_path):
    built(tmp_path, ["x", "y", "z"])
    for options in ({"fields": ["cost"]}, {"filter": "cost = 'SECRET'"}):
        with pytest.raises(abo.InputError, match="'cost'"):
            abo.show("a", home=tmp_path, **options)
    for file in tmp_path.rglob("*.parquet"):
        assert not [name for name in pl.read_parquet_schema(file) if "cost" in name]


def test_a_missing_column_is_named(tmp_path):
    with pytest.raises(abo.InputError, match="has no column 'material'"):
        built(tmp_path, ["x", "y", "z"], attributes=["material"])


def test_updates_take_the_same_attributes(tmp_path, open_shop):
    built(tmp_path, ["x, y", "y", "x"])
    (shop := open_shop(tmp_path)).post({"item_id": "c", "extra_column": ["new"]})
    assert shop.ids("a", filter="extra_column = 'New'") == ["c"]
    for wrong in ({"cost": 1}, {"extra_column": {}}):
        assert shop.client.post("/v1/items", json={"item_id": "c"} | wrong).status_code == 400


def test_variants_inherit_what_shopify_writes_on_a_products_first_row(tmp_path):
    (catalog := tmp_path / "products.csv").write_text(
        'Handle,Title,Tags,Option1 Name,Option1 Value,Variant SKU\ntee,Tee,"eco, sale",Size,S,a\n'
        "tee,,,,M,b\nmug,Mug,,Title,Default Title,c\n"
    )
    abo.build(EVENTS, catalog, home=tmp_path / "home", config={"input": {"attributes": ["tags"]}})
    items = abo.show("c", filter="tags = 'sale' AND size = 'M'", home=tmp_path / "home")["items"]
    assert [item["item_id"] for item in items] == ["b"]
