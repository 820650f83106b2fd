"""Best sellers and repeats, in the lists that a shop shows."""

import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import abo
from abo_core.domain.names import PLACEMENTS
from tests.support.shops import all_lists, catalog_of, exported, visits_of

PRODUCTS = 600


@pytest.fixture(scope="module")
def grocer():
    """Bananas are in half of all baskets, and in each one with p0. Half the products never sell."""
    rng, days = random.Random(0), []
    for day in range(6):
        baskets = [[f"p{(n := rng.randrange(PRODUCTS // 2))}", f"p{n ^ 1}"] for _ in range(400)]
        baskets += [["p0", "p1"]] * 5
        for basket in baskets:
            basket += ["banana"] * (rng.random() < 0.5 or "p0" in basket)
        days.append(visits_of(*baskets, event="purchase", day=day, user=f"u{day}-"))
    ids = ["banana", *(f"p{n}" for n in range(PRODUCTS - 1))]
    return pl.concat(days), pl.DataFrame({"item_id": ids})


def most_pages(home, placement):
    rows = abo.export(home=home, run="newest", placement=placement, limit=10)
    return rows["recommended_id"].value_counts()["count"].max(), rows["item_id"].n_unique()


def test_a_best_seller_keeps_a_tenth_of_the_pages_and_those_are_its_own(grocer, tmp_path):
    abo.train(*grocer, home=tmp_path / "one")
    for placement in PLACEMENTS:
        most, pages = most_pages(tmp_path / "one", placement)
        assert most <= max(30, pages // 10), placement
    lists = exported(tmp_path / "one")
    assert all(len(others) == 21 for others in lists.values())
    assert "banana" in list(lists["p0"])[:2]
    assert sum(next(iter(lists[f"p{n}"])) == f"p{n ^ 1}" for n in range(300)) > 285

    abo.train(*grocer, home=tmp_path / "many", config={"engine": {"partitions": 3}})
    assert_frame_equal(all_lists(tmp_path / "many"), all_lists(tmp_path / "one"), check_exact=True)


@pytest.mark.parametrize(("share", "least"), [(0.3, 0.2), (1, 0.9)])
def test_a_setting_moves_the_limit_and_a_rerank_keeps_it(grocer, tmp_path, share, least):
    config = {"rules": {"max_page_share": share}, "learning": {"enabled": False}}
    abo.build(*grocer, home=tmp_path, config=config)
    abo.rerank(home=tmp_path)
    most, pages = most_pages(tmp_path, "also_viewed")
    assert least < most / pages <= share


def test_penalties_from_a_sample_hold_on_all_pages(grocer, tmp_path, monkeypatch):
    monkeypatch.setattr("abo_training.ensemble.best_sellers.MOST_SAMPLED", 450)
    abo.train(*grocer, home=tmp_path, config={"learning": {"enabled": False}})
    assert most_pages(tmp_path, "also_viewed")[0] <= PRODUCTS // 10


def test_a_family_takes_three_of_the_first_six_and_comes_last_among_alternatives(tmp_path):
    tee = {"title": "Cotton tee", "family_id": "tee", "category": "Tops"}
    products = {f"tee{n}": tee | {"colour": f"colour {n}"} for n in range(7)}
    products |= {f"top{n}": {"title": f"Cotton top {n}", "category": "Tops"} for n in range(5)}
    abo.build(visits_of(*[list(products)[:7]] * 3), catalog_of(**products), home=tmp_path)

    def kinds(**options):
        return [other[:3] for other in exported(tmp_path, **options)["tee0"]]

    assert kinds()[:9] == ["tee"] * 3 + ["top"] * 3 + ["tee"] * 3
    assert kinds(placement="alternatives") == ["top"] * 5 + ["tee"] * 6
    assert kinds(filter="family_id = viewed.family_id") == ["tee"] * 6
    popular = abo.export(home=tmp_path, placement="popular")["recommended_id"].str.head(3)
    assert popular.to_list()[:7] == ["tee"] * 3 + ["top"] * 3 + ["tee"]


def test_products_that_look_the_same_appear_once(tmp_path):
    ribbon = {"title": "CHOCOLATE BOX RIBBONS", "available": True}
    products = {"85049G": ribbon, "85049g": ribbon | {"title": "Chocolate box  ribbons"}}
    products["box"] = {"title": "Gift box"}
    events = visits_of("box 85049G 85049g", "box 85049G", event="purchase")
    abo.build(events, catalog_of(**products), home=tmp_path)
    for placement in PLACEMENTS:
        lists = exported(tmp_path, placement=placement)
        assert list(lists["box"]) == ["85049G"]
        assert list(lists["85049G"]) == ["box"]
    assert list(exported(tmp_path, filter="item_id != '85049G'")["box"]) == ["85049g"]


def test_a_lookup_gives_up_on_thousands_of_twins(tmp_path):
    twins = pl.DataFrame({"item_id": [f"a{n}" for n in range(3000)], "title": "Poster"})
    catalog = pl.concat([twins, catalog_of(b={"title": "Frame"}, c={"title": "Hook"})])
    abo.build(visits_of("a0 b", "a1 b"), catalog, home=tmp_path)
    assert list(exported(tmp_path)["a7"]) == ["b"]
