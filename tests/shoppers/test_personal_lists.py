"""What the three placements hold, and what `user_id` changes in other lists."""

import time
from datetime import timedelta

import polars as pl
import pytest

import abo
from abo_core.settings import Settings
from abo_core.storage.updates import post_updates
from abo_core.stores import open_store
from tests.support.shops import START, by_day, catalog_of, orders_of, visits_of

pytestmark = pytest.mark.quick

ANN = "ann@example.org"
OWNED = {"nappies-1", "coffee-2", "soap-3", "soap-4", "sofa-0", "series1-4", "series1-5"}


def reasons(home, placement, user=ANN, **options):
    answer = abo.show(placement=placement, user_id=user, home=home, **options)
    assert not answer["fallback"]
    return {item["item_id"]: item["reason"] for item in answer["items"]}


def ids(answer):
    return [item["item_id"] for item in answer["items"]]


def test_buy_again_holds_what_is_due_by_the_shoppers_interval_or_the_products(built):
    assert reasons(built[0], "buy_again") == {
        "nappies-1": "bought 3 times, about every 14 days",
        "soap-3": "bought once, 30 days ago",
    }


def test_products_fall_due_between_builds(built, monkeypatch):
    later = time.time() + 6 * 86_400
    monkeypatch.setattr("abo_recommend.shoppers.history.time.time", lambda: later)
    assert set(reasons(built[0], "buy_again")) == {"nappies-1", "soap-3", "coffee-2"}


def test_for_you_mixes_repeats_with_what_comes_next(built):
    assert built[1].summary.shoppers.startswith("ranker learnt from")
    found = reasons(built[0], "for_you")
    assert set(list(found)[:2]) == {"nappies-1", "soap-3"}
    assert not any(item_id.startswith("sofa") for item_id in found)
    assert found["series1-6"] == "because you bought Series1 no. 5"


def test_nobody_is_offered_what_they_keep_and_discover_is_new_to_all(shop, built):
    events, _ = shop
    bought = events.select("user_id", recommended_id="item_id").unique()

    def offered_again(placement):
        lists = abo.export(users=events, placement=placement, limit=100, home=built[0])
        again = lists.join(bought, on=bought.columns)["recommended_id"]
        return lists.height, set(again.str.extract("^([a-z]+)")), len(again)

    assert offered_again("for_you")[:2] == (100 * 151, {"coffee", "nappies", "soap"})
    rows, kinds, again = offered_again("buy_again")
    assert (kinds, again) == ({"coffee", "nappies", "soap"}, rows)
    assert offered_again("discover") == (100 * 151, set(), 0)


@pytest.mark.parametrize("placement", ["for_you", "buy_again", "discover"])
def test_an_unknown_user_gets_popular_products_as_a_fallback(built, placement):
    answer = abo.show(placement=placement, user_id="stranger", home=built[0])
    assert answer["fallback"]
    assert ids(answer) == ids(abo.show(placement="popular", home=built[0]))
    assert {item["reason"] for item in answer["items"]} == {"popular now"}
    with pytest.raises(abo.InputError, match="needs user_id"):
        abo.show(placement=placement, home=built[0])


def test_filters_rules_stock_and_pages_apply(home):
    whole = list(reasons(home, "discover", limit=30))
    assert list(reasons(home, "discover", offset=10, limit=20)) == whole[10:]
    assert set(reasons(home, "discover", category="Shop > Soap")) == {
        f"soap-{n}" for n in (0, 1, 2, 5)
    }
    assert set(reasons(home, "buy_again", filter="price > 7")) == {"soap-3"}
    abo.hide([whole[0]], home=home)
    with open_store(Settings(home=home)) as store:
        post_updates(store, "default", [("soap-3", {"available": False})])
    assert whole[0] not in reasons(home, "discover")
    assert set(reasons(home, "buy_again")) == {"nappies-1"}
    config = {
        "placements": {"cheap": {"base": "for_you", "filter": "price < 6"}},
        "merchandising": [{"action": "pin", "products": {"item_ids": ["series3-0"]}}],
    }
    first, *rest = reasons(home, "cheap", config=config).items()
    assert first == ("series3-0", "chosen by the shop")
    assert rest and all(item_id.endswith("-0") for item_id, _ in rest)


def test_a_products_or_sessions_list_leaves_out_what_the_user_keeps(built):
    home = built[0]
    assert "series1-4" in ids(plain := abo.show("series1-3", home=home))
    assert not {"series1-4", "series1-5"} & set(ids(abo.show("series1-3", user_id=ANN, home=home)))
    assert "sofa-0" in ids(abo.recommend_for_session(["sofa-1"], home=home))
    assert "sofa-0" not in ids(abo.recommend_for_session(["sofa-1"], user_id=ANN, home=home))
    assert abo.show("series1-3", user_id="stranger", home=home) == plain


def test_a_products_list_is_reordered_only_where_validation_gains(shop, built, tmp_path):
    def lists(home, **options):
        return (abo.show("coffee-2", user_id=user, home=home, **options) for user in (None, ANN))

    plain, own = lists(built[0])  # whose categories leave only coffee to choose from
    assert own == plain
    abo.build(shop[0], home=tmp_path)
    plain, own = lists(tmp_path, limit=60)
    repeated = OWNED.intersection(ids(own))
    assert sum(map(ids(own).index, repeated)) < sum(map(ids(plain).index, repeated))
    scores = [item["score"] for item in own["items"]]
    assert scores == sorted(scores, reverse=True)
    plain, own = map(ids, lists(tmp_path, placement="alternatives", limit=60))
    assert [item for item in own if item in plain] == [item for item in plain if item in own]


def test_a_sessions_clicks_join_the_history(built):
    options = {"placement": "discover", "category": "Shop > Series3", "home": built[0]}
    for user in (ANN, "stranger"):
        answer = abo.recommend_for_session(["series3-9"], user_id=user, **options)
        assert not answer["fallback"]
        assert "series3-9" not in ids(answer)
        assert answer["items"][ids(answer).index("series3-10")]["because_of"] == "series3-9"


def test_a_small_shop_gets_default_weights_and_keeps_adult_products_apart(tmp_path):
    events = [
        visits_of("a b", "a b", "a", "x y", "x", event="purchase"),
        visits_of("c", "c", "c", day=1),
    ]
    catalog = catalog_of(**{item: {"adult": item in "xy"} for item in "abcxy"})
    built = abo.build(events, catalog, home=tmp_path)
    assert built.summary.shoppers.startswith("default weights")
    assert reasons(tmp_path, "for_you", "u2") == {
        "c": "viewed recently",
        "b": "because you bought a",
    }
    assert not set(reasons(tmp_path, "for_you", "u4")) & {"x", "y"}


@pytest.mark.parametrize("daily_files", [False, True])
def test_purchases_count_from_before_the_window(tmp_path, daily_files):
    old = orders_of("old", last_day=0, tea=[60, 120], gone=[60], vase=[400]).with_columns(
        event=pl.lit("purchase")
    )
    events = pl.concat(
        [old.drop("order_id", "price"), visits_of("tea jam", "jam vase")], how="diagonal"
    )
    source, config = events, {"input": {"window_days": 10}}
    if daily_files:
        (source := tmp_path / "days").mkdir()
        for number, day in enumerate(by_day(events)):
            day.write_parquet(source / f"{number}.parquet")
    for _ in range(1 + daily_files):  # the second time from the cache
        built = abo.build(source, home=tmp_path / "home", config=config)
        assert built.summary.first_day == (START - timedelta(9)).date()
        assert built.summary.visits == 2
        assert reasons(tmp_path / "home", "buy_again", "old") == {
            "tea": "bought twice, about every 60 days"
        }
        assert "vase" in reasons(tmp_path / "home", "discover", "old")


def test_a_rerank_keeps_the_personal_lists(home):
    before = reasons(home, "for_you")
    abo.rerank(home=home)
    assert reasons(home, "for_you") == before


def test_a_service_line_leads_to_nothing(tmp_path):
    events = visits_of(*["post mug"] * 9, *["pot lid"] * 3, "post pot", event="purchase")
    titles = {"post": "Postage", "mug": "Mug", "pot": "Teapot", "lid": "Lid"}
    catalog = catalog_of(**{item: {"title": title} for item, title in titles.items()})
    assert list(abo.build(events, catalog, home=tmp_path).summary.service_lines) == ["post"]
    assert reasons(tmp_path, "discover", "u12") == {
        "lid": "because you bought Teapot",
        "mug": "popular now",
    }
