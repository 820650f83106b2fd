"""Pins, blocks, boosts, caps and hidden products, in every kind of answer."""

import random
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from polars.testing import assert_frame_equal

import abo
from abo_core.settings import Settings
from abo_serving.app import create_app
from tests.support.shops import all_lists, catalog_of, exported, random_shop, visits_of

TOYS = [f"toy{number}" for number in range(10)]
SHORT = {"list_length": 4}


@pytest.fixture
def home(tmp_path):
    products = {
        item: {
            "category": "Toys > Soft",
            "brand": "Acme" if n < 4 else "Bolt",
            "price": 10.1 * (n + 1),
        }
        for n, item in enumerate(TOYS)
    }
    products |= {
        "jam": {"category": "Food", "price": 3},
        "sold": {"available": False},
        "x": {"adult": True},
    }
    products |= {size: {"family_id": "shirt", "category": "Clothes"} for size in "sm"}
    # The page of toy0 lists the others in order, and so does popularity.
    baskets = [f"toy0 {item}" for n, item in enumerate(TOYS[1:]) for _ in range(12 - n)]
    events = [
        visits_of(*baskets, "s toy1", "s toy1"),
        visits_of("toy0 toy1", "toy0 toy2", event="purchase", user="b"),
    ]
    abo.build(
        events,
        catalog_of(**products),
        home=tmp_path,
        config=SHORT | {"weights": {"also_viewed": {"related": 1}}},
    )
    return tmp_path


def shown(home, *rules, page="toy0", **options):
    answer = abo.show(page, home=home, config={"merchandising": rules}, **options)
    return [item["item_id"] for item in answer["items"]]


def in_session(home, *rules, clicks=("toy1", "toy0")):
    answer = abo.recommend_for_session(clicks, home=home, config={"merchandising": rules})
    return [item["item_id"] for item in answer["items"]]


def rule(action, **products):
    return {"action": action, "products": products}


def test_a_hidden_product_is_in_no_answer_and_stays_hidden(home):
    assert shown(home) == TOYS[1:5]
    assert abo.hide(["toy1", "typo"], home=home) == ["typo"]
    abo.rerank(home=home)
    abo.rollback(home=home)
    pin = rule("pin", item_ids=["toy1"])
    assert shown(home, pin) == TOYS[2:6]
    assert shown(home, placement="bought_together") == ["toy2"]
    for answer in (shown(home, page="unknown"), in_session(home, pin)):
        assert len(answer) == 4
        assert "toy1" not in answer
    assert shown(home, page="shirt") == []  # as only toy1 was linked to its department
    assert abo.export(home=home).filter(item_id="toy0").select("recommended_id", "rank").row(0) == (
        "toy2",
        1,
    )
    assert abo.unhide(["toy1", "toy2"], home=home) == ["toy2"]
    assert (shown(home), abo.hidden_ids(home=home)) == (TOYS[1:5], ["typo"])


def test_a_server_follows_hiding_within_two_seconds(home):
    client = create_app(Settings(home=home)).test_client()
    key = {"Authorization": f"Bearer {abo.create_key('shop', home=home)}"}
    assert "toy1" in client.get("/v1/recommendations?item_id=toy0").text
    assert client.post("/v1/hidden", json={"hide": ["toy1", "toy2"]}, headers=key).json == {
        "hidden": 2
    }
    time.sleep(1.05)
    first, again = (client.get("/v1/recommendations?item_id=toy0").json for _ in range(2))
    assert [item["item_id"] for item in first["items"]] == TOYS[3:7]
    assert again == first
    assert client.get("/v1/hidden", headers=key).json == {"item_ids": ["toy1", "toy2"]}
    assert client.post("/v1/hidden", json={"hide": ["a"] * 10_001}, headers=key).status_code == 400


def test_pins_take_their_place_and_obey_the_rules(home):
    pin = rule("pin", item_ids=["toy0", "sold", "x", "nothing", "jam", "toy3"]) | {"position": 2}
    assert shown(home, pin) == ["toy1", "jam", "toy3", "toy2"]
    assert in_session(home, pin)[1:3] == ["jam", "toy3"]
    assert "jam" not in shown(home, pin, rule("block", categories=["food"]))
    assert "jam" not in shown(home, pin, exclude=["jam"])
    assert shown(home, pin | {"placements": ["alternatives"]}) == TOYS[1:5]
    assert shown(home, pin | {"pages": {"brands": ["Bolt"]}}) == TOYS[1:5]
    assert "jam" in shown(home, pin | {"pages": {"categories": ["clothes"]}}, page="shirt")


@pytest.mark.parametrize(
    ("products", "expected"),
    [
        ({"item_ids": ["toy2"]}, [1, 3, 4, 5]),
        ({"brands": [" ACME"]}, [4, 5, 6, 7]),
        ({"categories": ["toys"], "max_price": 30.3}, [3, 4, 5, 6]),
        ({"categories": ["Toys>Soft"], "min_price": 30, "max_price": 41}, [1, 4, 5, 6]),
        ({"categories": ["Toy"]}, [1, 2, 3, 4]),
        ({"same_brand": True}, [4, 5, 6, 7]),
        ({"same_category": False}, [1, 2, 3, 4]),
        ({"max_price_ratio": 3}, [3, 4, 5, 6]),
    ],
)
def test_a_block_and_a_bury_mean_the_same_products(home, products, expected):
    expected = [TOYS[n] for n in expected]
    assert shown(home, rule("block", **products)) == expected
    abo.rerank(home=home, config={"merchandising": [rule("bury", **products)]})
    assert shown(home) == expected


def test_boosts_and_caps_reach_past_the_old_list_and_into_sessions(home):
    rules = [
        rule("boost", item_ids=["toy9"]) | {"factor": 50},
        {"action": "cap", "per": "brand", "most": 2},
    ]
    abo.rerank(home=home, config={"merchandising": rules})
    assert shown(home) == ["toy9", "toy1", "toy2", "toy4"]
    session = in_session(home, clicks=["toy3", "toy0"])
    assert "toy9" in session
    assert len({*session} & {*TOYS[:4]}) == 2
    abo.hide("toy9", home=home)
    assert shown(home) == ["toy1", "toy2", "toy4", "toy5"]
    abo.rollback(home=home)
    assert shown(home) == TOYS[1:5]


def test_rules_start_and_end_without_a_publish(home, monkeypatch):
    today = datetime.now(UTC).date()
    tomorrow = today + timedelta(1)
    rules = [
        rule("boost", item_ids=["toy4"]) | {"factor": 9, "ends": today},
        rule("boost", item_ids=["toy3"]) | {"factor": 9, "starts": tomorrow},
        rule("block", item_ids=["toy1"]) | {"starts": str(tomorrow)},
    ]
    abo.rerank(home=home, config={"merchandising": rules})
    assert shown(home) == ["toy4", "toy1", "toy2", "toy3"]

    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(1)

    monkeypatch.setattr("abo_recommend.plans.datetime", Later)
    monkeypatch.setattr("abo_recommend.plans.time.time", lambda: Later.now(UTC).timestamp())
    assert shown(home) == ["toy3", "toy2", "toy4", "toy5"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"action": "pin"}, "a pin needs"),
        ({"action": "block"}, "say which products"),
        ({"action": "cap", "starts": "2025-02-01", "ends": "2025-01-01"}, "ends before"),
        (rule("boost", colour="red"), "unknown setting merchandising.0.products.colour"),
    ],
)
def test_a_senseless_rule_is_refused(tmp_path, given, cause):
    with pytest.raises(abo.InputError, match=cause):
        abo.status(home=tmp_path, config={"merchandising": [given]})


@pytest.mark.parametrize("partitions", [1, 3])
def test_ranking_again_equals_a_build_with_the_rules(tmp_path, partitions):
    shop, rng = random_shop(2, visits=900, days=6), random.Random(0)
    base = {"learning": {"reranker": True}, "engine": {"partitions": partitions}}
    rules = [
        rule("boost", min_price=rng.randrange(90), same_brand=rng.random() < 0.5) | {"factor": 1.05}
        for _ in range(70)
    ]
    rules.append({"action": "cap", "per": "brand", "most": 3, "products": {"categories": ["A"]}})
    abo.build(*shop, home=tmp_path / "a", config=base)
    before = all_lists(tmp_path / "a")
    abo.rerank(home=tmp_path / "a")
    assert_frame_equal(all_lists(tmp_path / "a"), before, check_exact=True)
    abo.rerank(home=tmp_path / "a", config={"merchandising": rules})
    abo.build(*shop, home=tmp_path / "b", config=base | {"merchandising": rules, "engine": {}})
    assert_frame_equal(all_lists(tmp_path / "a"), all_lists(tmp_path / "b"), check_exact=True)
    capped = shop[1].filter(shop[1]["category"].str.starts_with("A")).drop_nulls("brand")
    brands = dict(zip(capped["item_id"], capped["brand"].str.to_lowercase(), strict=True))
    counts = (
        Counter(brands[o] for o in item_ids if o in brands)
        for item_ids in exported(tmp_path / "a").values()
    )
    assert max(count for by_brand in counts for count in by_brand.values()) == 3


def test_a_family_that_is_hidden_before_it_appears_stays_hidden(tmp_path):
    events = visits_of("page red blue tee other")
    abo.build(events, catalog_of(page={}, tee={}, other={}), home=tmp_path)
    assert abo.hide(["shirt", "tee"], home=tmp_path) == ["shirt"]
    members = {colour: {"family_id": "shirt"} for colour in ("red", "blue")}
    catalog = catalog_of(page={}, tee={}, other={"family_id": "tee"}, **members)
    abo.build(events, catalog, home=tmp_path)
    answers = abo.show("page", home=tmp_path), abo.recommend_for_session(["page"], home=tmp_path)
    assert [[item["item_id"] for item in answer["items"]] for answer in answers] == [["other"]] * 2
    assert abo.export(home=tmp_path).filter(item_id="page")["recommended_id"].to_list() == ["other"]


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("block_items", "a, b"),
        ("block_items", '["a", "b"]'),
        ("block_brands", "Acme , Bolt"),
        ("block_categories", "Food, Drink & Tobacco"),
    ],
)
def test_a_list_on_one_line_blocks_all_that_it_names(tmp_path, setting, value):
    food = {"category": "Food, Drink & Tobacco"}
    catalog = catalog_of(page={}, a=food | {"brand": "Acme"}, b=food | {"brand": "Bolt"}, c={})
    abo.build(
        visits_of("page a b c"), catalog, home=tmp_path, overrides={f"rules.{setting}": value}
    )
    assert [item["item_id"] for item in abo.show("page", home=tmp_path)["items"]] == ["c"]
