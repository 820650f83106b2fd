"""Listings, carts, a shop's own placements, pages and filters."""

import polars as pl
import pytest

import abo
from abo_core.domain.filters import MAX_FILTER_DEPTH, MAX_FILTER_LENGTH
from tests.support.shops import CASES, catalog_of, visits_of

pytestmark = pytest.mark.quick

PRODUCTS = {
    f"p{n:03}": {"category": f"Shop > {'AB'[n % 2]}", "price": n, "cost": 1} for n in range(260)
}
CONFIG = {
    "learning": {"enabled": False},
    "placements": {
        "upsell": {"base": "alternatives", "filter": "price > viewed.price"},
        "bargains": {"base": "popular", "filter": "price < 3"},
    },
}
STEADY = [
    visits_of(*["p000 p002"] * 20, *["p001"] * 5, day=day, user=f"{day}-") for day in range(20)
]
EVENTS = pl.concat([*STEADY, visits_of(*["p007"] * 12, day=19), visits_of("p004", day=15)])


@pytest.fixture(scope="module")
def shop(tmp_path_factory, open_shop):
    abo.build(
        EVENTS,
        catalog_of(**PRODUCTS),
        home=(home := tmp_path_factory.mktemp("home")),
        config=CONFIG,
    )
    return open_shop(home)


def test_listings_are_lists_and_not_fallbacks(shop):
    assert shop.ids(placement="popular", limit=3) == ["p000", "p002", "p001"]
    assert shop.ids(placement="popular", category="shop>b", limit=2) == ["p001", "p007"]
    assert shop.ids(placement="trending", limit=1) == ["p007"]
    assert shop.ids(placement="new", limit=2) == ["p007", "p004"]
    assert shop.ids(placement="popular", category="No such thing") == []
    answer = shop.get(placement="trending", limit=1).json
    assert (answer["fallback"], answer["items"][0]["source"]) == (False, "trending")
    assert abo.show(placement="trending", limit=1, home=shop.home) == answer
    assert (
        'abo_lookups_total{outcome="list",placement="trending"} 2'
        in shop.client.get("/metrics").text
    )
    exported = abo.export(placement="popular", limit=2, home=shop.home)
    assert exported.select("item_id", "recommended_id").rows() == [(None, "p000"), (None, "p002")]


def test_a_product_is_new_from_the_build_that_first_has_it(tmp_path, open_shop):
    for day, added in enumerate([[], ["x"], ["x", "y"]]):
        events = visits_of("a b", "a b c", day=0).vstack(visits_of("a b", day=day + 1, user="v"))
        abo.build(events, pl.DataFrame({"item_id": [*"abcd", *added]}), home=tmp_path)
    shop = open_shop(tmp_path)
    assert shop.ids(placement="new")[:2] == ["y", "x"]
    shop.post({"item_id": "z", "title": "Just in"})
    assert shop.ids(placement="new")[:3] == ["z", "y", "x"]


def test_pages_follow_each_other_until_nothing_eligible_is_left(shop):
    whole = shop.ids("p000", limit=100) + shop.ids("p000", limit=100, offset=100)
    assert sorted(whole) == list(PRODUCTS)[2::2]
    assert [
        item for start in range(0, 140, 20) for item in shop.ids("p000", limit=20, offset=start)
    ] == whole
    assert len(shop.ids("p000", exclude=",".join(whole[:80]))) == 21
    assert len(shop.ids("p000", filter="price > 200")) == 21


def test_a_shops_own_placements(shop):
    assert sorted(shop.ids("p250", placement="upsell")) == ["p252", "p254", "p256", "p258"]
    assert sorted(shop.ids("p250", placement="upsell", filter="price < 255")) == ["p252", "p254"]
    assert shop.ids(placement="bargains") == ["p000", "p002", "p001"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"placements": {"x": {"base": "y"}}}, "placements.x: placement 'y': expected"),
        ({"placements": {"x": {"base": "x"}}}, "based on itself"),
        ({"placements": {"popular": {}}}, "built-in"),
        ({"placements": {"x": {"filter": "cost > 1"}}}, "'cost' is not"),
        ({"placements": {"x": {"filter": "price >"}}}, "at its end"),
        ({"merchandising": [{"action": "cap", "placements": ["nope"]}]}, "'nope': expected"),
        ({"merchandising": [{"action": "block", "products": {"filter": "cots = 1"}}]}, "'cots'"),
    ],
)
def test_a_build_refuses_what_could_never_hold(tmp_path, config, message):
    with pytest.raises(abo.InputError, match=message):
        abo.build(visits_of("a b"), home=tmp_path, config=config)


@pytest.mark.parametrize(
    ("text", "detail"),
    [
        ("price >", "expected an attribute or a value (character 8, at its end)"),
        ("price > 1 AND cost < 2", "(character 15, at 'cost < 2')"),
        ("brand = 'x", "a quote is never closed (character 9"),
        ("brand = Acme", "'Acme' is not 'quoted text'"),
        ("price = 'cheap'", "price must be compared with a number (character 9"),
        ("brand < 'a'", "brand has no order"),
        ("price = NULL", "write IS NULL"),
        ("price > 1; DROP", "';' has no meaning here (character 10"),
        ("(" * (MAX_FILTER_DEPTH + 1) + "adult", "brackets nest over"),
        ("adult OR " * 100 + "adult", "over 100 comparisons"),
        ("adult OR " * (MAX_FILTER_LENGTH // 8), "at most 10000"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_filter_is_pointed_at(shop, text, detail):
    response = shop.get("p000", filter=text)
    assert response.status_code == 400
    assert detail in response.json["detail"]


def test_what_needs_a_viewed_product_says_so(shop):
    assert (
        "no product is being viewed"
        in shop.get(placement="new", filter="price > viewed.price").json["detail"]
    )
    assert "needs either item_id or family_id" in shop.get().json["detail"]


def test_a_cart_gets_complements_and_nothing_of_its_families(tmp_path, open_shop):
    case = CASES / "cart-complements"
    abo.build(case / "orders.csv", case / "products.csv", home=tmp_path)
    shop, body = open_shop(tmp_path), {"item_ids": ["TEE-M", "PAN"], "placement": "bought_together"}
    answer = shop.client.post("/v1/recommendations/session", json=body).json
    found = [item["item_id"] for item in answer["items"]]
    assert set(found[:2]) == {"WOK", "MUG"}
    assert not {"11", "TEE-M", "TEE-XL", "PAN"} & set(found)
    assert (
        abo.recommend_for_session(body["item_ids"], placement="bought_together", home=tmp_path)
        == answer
    )
    assert "TEE-M" in shop.ids(placement="popular")
    assert not {"11", "TEE-M", "TEE-XL"} & set(shop.ids(placement="popular", exclude="10"))
