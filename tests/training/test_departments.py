"""What may cross from one department, or one audience, to another."""

from collections import defaultdict
from itertools import permutations

import polars as pl
import pytest
from scipy.stats import poisson

import abo
from abo_core.domain.audiences import audience_of
from abo_core.settings import RuleSettings
from tests.support.shops import all_lists, catalog_of, random_shop, visits_of


def everywhere(home, page):
    """All that any placement, or a session, shows on the page."""
    answers = [
        abo.show(page, placement=name, home=home) for name in ("also_viewed", "bought_together")
    ]
    answers.append(abo.recommend_for_session([page], home=home))
    return {item["item_id"] for answer in answers for item in answer["items"]}


@pytest.mark.parametrize("root", ["", "Shop > ", "Root > Default > "])
def test_only_direct_evidence_crosses_departments(tmp_path, root):
    def product(department, title, **more):
        return {"category": root + department, "title": title, "brand": "Acme"} | more

    catalog = catalog_of(
        hose=product("Garden > Water", "green rubber hose", family_id="hoses"),
        long_hose=product("Garden > Water", "long hose", family_id="hoses"),
        rake=product("Garden > Tools", "rake"),
        boots=product("Shoes > Boots", "boots"),
        socks=product("Shoes > Socks", "socks"),
        duck=product("Bath > Fun", "green rubber duck"),
    )
    baskets = ["hose boots", "long_hose boots", "hose rake", "hose duck", *["boots socks"] * 5]
    abo.build(visits_of(*baskets, event="purchase"), catalog, home=tmp_path)
    assert everywhere(tmp_path, "hose") == {"long_hose", "rake", "boots"}
    assert everywhere(tmp_path, "duck") == set()
    abo.hide(["rake"], home=tmp_path)  # which makes room for a filler
    assert everywhere(tmp_path, "hose") == {"long_hose", "boots"}


def test_best_sellers_that_meet_by_chance_are_not_linked(tmp_path):
    baskets = ["pan lid"] * 500 + ["sock shoe"] * 500 + ["pan sock"] * 20 + ["lid polish"] * 20
    departments = {
        "pan": "Kitchen",
        "lid": "Kitchen",
        "sock": "Feet",
        "shoe": "Feet",
        "polish": "Care",
    }
    catalog = catalog_of(**{item: {"category": name} for item, name in departments.items()})
    abo.build(visits_of(*baskets), catalog, home=tmp_path)
    assert (everywhere(tmp_path, "pan"), everywhere(tmp_path, "lid")) == (
        {"lid"},
        {"pan", "polish"},
    )


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize("seed", [1, 2])
def test_links_equal_a_plain_count(tmp_path, seed, partitions):
    events, catalog = random_shop(seed)
    events = events.with_columns(user_id=pl.coalesce("user_id", "session_id")).drop("session_id")
    abo.train(events, catalog, home=tmp_path, overrides={"engine.partitions": partitions})
    products = pl.read_parquet(next(tmp_path.rglob("products")))
    family, department = (
        dict(products.select("item_id", name).rows()) for name in ("family", "department")
    )
    pairs, shoppers = defaultdict(int), defaultdict(set)
    for (user, _), visit in events.group_by("user_id", pl.col("timestamp").dt.date()):
        families = {family[item] for item in visit["item_id"]}
        crosses = len({department[item] for item in visit["item_id"]} - {None}) > 1
        for one, other in permutations(families, 2):
            pairs[one] += 1
            shoppers[one, other] |= {user} if crosses else set()
    total = max(sum(pairs.values()), 2000)
    expected = {
        (one, other)
        for (one, other), users in shoppers.items()
        if len(users) >= 2 and poisson.sf(len(users) - 1, pairs[one] * pairs[other] / total) <= 0.01
    }
    found = {
        (one, other)
        for one, linked in products.select("family", "linked").rows()
        for other in linked
    }
    assert found == expected
    assert expected


def test_a_best_sellers_sample_is_the_same_in_any_partitions(tmp_path, monkeypatch):
    monkeypatch.setattr("abo_training.preparation.links.MOST_PAIRS", 80)
    for partitions in (1, 3):
        home = tmp_path / str(partitions)
        abo.train(*random_shop(3), home=home, overrides={"engine.partitions": partitions})
    assert all_lists(tmp_path / "1").equals(all_lists(tmp_path / "3"))


def test_childrens_products_and_underwear_meet_only_by_a_pin(tmp_path):
    categories = {
        "shorts": "Clothes > Kids",
        "thong": "Clothes > Lingerie",
        "coat": "Clothes > Coats",
    }
    catalog = catalog_of(
        pan={"category": "Home"}, **{k: {"category": v} for k, v in categories.items()}
    )
    baskets = ["shorts thong coat"] * 20
    with_repeats = {"sessions": {"repeat_weight": 1}}
    abo.build(visits_of(*baskets, event="purchase"), catalog, home=tmp_path, config=with_repeats)
    assert [everywhere(tmp_path, page) for page in ("shorts", "thong")] == [{"coat"}] * 2
    session = abo.recommend_for_session(["thong", "coat", "shorts"], home=tmp_path)
    assert [item["item_id"] for item in session["items"]] == ["coat"]
    assert "thong" not in everywhere(tmp_path, "a product that is new today")
    pin = {"action": "pin", "products": {"item_ids": ["thong"]}}
    abo.rerank(home=tmp_path, config={"merchandising": [pin]})
    assert everywhere(tmp_path, "shorts") == {"coat", "thong"}


@pytest.mark.parametrize(
    ("category", "title", "audience"),
    [
        ("Baby/Children > Underwear > Underwear bottom", "Briefs", 1),
        ("Underwear", "Boys' briefs, 5-pack", 1),
        ("Toys & Games", "Spider-Man figure", 1),
        (None, "Toddler rain coat", 1),
        ("Kinderkleding > Ondergoed", None, 1),
        ("Mother & Baby > Prams", "Pram", 1),
        ("Ladieswear > Underwear > Bra", "Baby Girl", 2),
        ("Underwear", "Boy shorts in baby pink", 2),
        ("Mother & Baby > Maternity", "Nursing bra", 2),
        (None, "Lace thong", 2),
        ("Damen > Unterwäsche", None, 2),
        ("Gifts", "Sexy schoolgirl lingerie for bad girls", 2),
        ("Women > Shoes", "Thong sandals", 0),
        ("Women > Tops", "Girls night out tee", 0),
        ("Accessories > Bracelet", "Zebra brass bracelet", 0),
        ("Adult toys > For men", None, 0),
        ("Lapset > Takit", None, 1),
        ("Alusvaatteet", None, 2),
    ],
)
def test_who_a_product_is_for(category, title, audience):
    rules = RuleSettings(children_categories=["lapset"], underwear_categories=["alusvaatteet"])
    row = pl.DataFrame([(category, title)], {"category": str, "title": str}, orient="row")
    assert row.select(audience_of(rules)).item() == audience
