"""What may stand in for a product: by its category, its siblings, and the words of its title."""

import itertools
import random

import polars as pl
import pytest

import abo
from tests.support.shops import CASES, catalog_of, exported, visits_of

pytestmark = pytest.mark.quick


def test_a_narrow_category_borrows_from_its_sibling(tmp_path):
    events, catalog = sorted((CASES / "narrow-category-empty").iterdir())
    abo.build(events, catalog, home=tmp_path)
    assert list(exported(tmp_path, placement="alternatives")["U"]) == ["F"]


def test_the_category_is_evidence_and_purchases_do_not_lead_out_of_it(tmp_path):
    def product(title, path):
        return {"title": title, "category": f"Home > {path}"}

    catalog = catalog_of(
        viewed=product("Oak dining chair", "Seats > Chairs"),
        same=product("Pine dining chair", "Seats > Chairs"),
        sibling=product("Teak dining chair", "Seats > Garden"),
        misfiled=product("Beech dining chair", "Offers > Week"),
        complement=product("Felt pads", "Care > Floors"),
        pan={"title": "Pan", "category": "Kitchen > Pans"},
    )
    abo.build(visits_of(*["viewed complement"] * 5, event="purchase"), catalog, home=tmp_path)
    assert list(exported(tmp_path, placement="alternatives")["viewed"]) == [
        "same",
        "sibling",
        "misfiled",
    ]


@pytest.mark.parametrize("head_first", [False, True])
def test_without_categories_the_word_for_the_thing_counts_most(tmp_path, head_first):
    rng = random.Random(0)
    prices = {"mug": 4, "lamp": 30, "rug": 90, "spoon": 1, "clock": 15, "vase": 9}
    patterns = [f"{a}{b}" for a, b in itertools.product(["rose", "star", "fern", "dot"], "xyzuvw")]
    rows = []
    for (thing, price), pattern in itertools.product(prices.items(), patterns):
        words = [rng.choice(["pink", "blue", "large"]), pattern, thing]
        title = " ".join(words[::-1] if head_first else words)
        rows.append((f"{thing} {pattern}", title, price * rng.uniform(0.8, 1.2)))
    catalog = pl.DataFrame(rows, ["item_id", "title", "price"], orient="row")
    abo.build(visits_of([rows[0][0], rows[1][0]]), catalog, home=tmp_path)

    def same_thing(**options):
        firsts = abo.export(home=tmp_path, limit=3, **options)
        things = firsts.select(pl.col("item_id", "recommended_id").str.split(" ").list.first())
        return (things["item_id"] == things["recommended_id"]).mean()

    assert same_thing(model="similar") < 0.2
    assert same_thing(model="same_kind") > 0.95
    assert same_thing(placement="alternatives") > 0.95
