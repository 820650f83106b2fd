"""Input at the edges gives a right answer or a clear error."""

import polars as pl
import pytest

import abo
from tests.support.shops import all_lists, catalog_of, random_shop, visits_of

pytestmark = pytest.mark.quick

EVERYTHING = [f"p{number}" for number in range(300)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [("", "is empty"), ("\n\n", "is empty"), ("user_id,item_id,timestamp\n", "no usable events")],
)
@pytest.mark.parametrize("action", [abo.build, abo.check])
def test_files_without_rows(tmp_path, content, cause, action):
    (tmp_path / "events.csv").write_text(content)
    with pytest.raises(abo.InputError, match=f"events.csv: {cause}"):
        action(tmp_path / "events.csv", home=tmp_path / "home")


def test_one_row(tmp_path):
    with pytest.raises(abo.HeldError, match="the run is empty"):
        abo.build(visits_of("a"), home=tmp_path)
    abo.build(visits_of("a"), catalog_of(a={}, b={}), home=tmp_path)
    assert [item["item_id"] for item in abo.show("b", home=tmp_path)["items"]] == ["a"]


def test_one_user_who_saw_everything(tmp_path):
    abo.build(visits_of(EVERYTHING), home=tmp_path)
    assert abo.show("p7", home=tmp_path)["items"][0]["item_id"] in ("p6", "p8")
    assert all_lists(tmp_path)["score"].is_finite().all()
    with pytest.raises(abo.InputError, match="600 in a shopper's day with over 500 products"):
        abo.build(visits_of([f"p{number}" for number in range(600)]), home=tmp_path)


@pytest.mark.parametrize("products", [2, 10_000])
def test_a_bot_counts_as_one_shopper_or_not_at_all(tmp_path, products):
    events = visits_of("a b", "a b", "a b", "a c")
    clicks = ["a", *(f"x{number}" for number in range(1, products))] * (10_000 // products)
    bot = visits_of(clicks, user="bot").with_columns(timestamp=pl.first("timestamp"))
    abo.build([events, bot], home=tmp_path)
    assert abo.show("a", home=tmp_path)["items"][0]["item_id"] == "b"


def test_a_catalog_that_is_nearly_sold_out(tmp_path):
    events, catalog = random_shop(1)
    catalog = catalog.with_columns(available=pl.int_range(pl.len()) % 20 == 0, adult=False)
    catalog = catalog.with_columns(category=pl.lit("All"))  # or whole departments would be empty
    abo.build(events, catalog, home=tmp_path)
    lists = all_lists(tmp_path)
    assert set(lists["recommended_id"]) == set(catalog.filter("available")["item_id"])
    assert set(lists["item_id"]) >= set(catalog["item_id"])
    assert lists["score"].is_finite().all()
