"""Product updates and rules between builds. None of this needs Redis."""

import random
import time
from datetime import datetime, timedelta

import polars as pl
import pytest

import abo
from abo_core.settings import Settings, load_settings
from abo_core.storage import updates
from abo_core.stores import open_store
from tests.support.runs import numbered, publish_run
from tests.support.servers import running_server
from tests.support.shops import catalog_of, visits_of

EVENTS = visits_of(*["a b"] * 6, *["a c"] * 3, *["a d"] * 2, "e f")


def build(folder, events=EVENTS, **stock):
    catalog = catalog_of(
        **{name: {"available": stock.get(name, True), "price": 5} for name in "abcdef"}
    )
    catalog.write_csv(folder / "catalog.csv")
    abo.build(events, folder / "catalog.csv", home=folder / "home", force=True)


def test_a_product_that_was_sold_out_at_the_build_returns_to_its_place(tmp_path, open_shop):
    build(tmp_path, b=False)
    shop = open_shop(tmp_path / "home")
    assert shop.ids("a")[:2] == ["c", "d"]
    assert "b" not in shop.ids(placement="popular")
    shop.post({"item_id": "b", "available": True})
    assert shop.ids("a")[:3] == ["b", "c", "d"]
    assert shop.ids(placement="popular")[:2] == ["a", "b"]


def test_the_newer_of_an_update_and_the_catalog_holds(tmp_path, open_shop):
    build(tmp_path)
    (shop := open_shop(tmp_path / "home")).post({"item_id": "b", "available": False})
    abo.build(EVENTS, tmp_path / "catalog.csv", home=shop.home)  # exported before the update
    assert "b" not in shop.ids("a")
    time.sleep(0.02)
    build(tmp_path)
    assert shop.ids("a")[0] == "b"
    abo.rollback(home=shop.home)
    assert "b" not in shop.ids("a")


def test_an_update_outlives_catalogs_that_lack_its_column(tmp_path, open_shop):
    catalog = catalog_of(**{name: {"price": 5} for name in "abcdef"})
    abo.build(EVENTS, catalog, home=tmp_path)
    (shop := open_shop(tmp_path)).post(
        {"item_id": "b", "available": False}, {"item_id": "c", "price": 1}
    )
    abo.build(EVENTS, catalog, home=tmp_path)
    assert shop.get("a", fields="price").json["items"][0] | {"score": 0, "source": ""} == {
        "item_id": "c",
        "price": 5,
        "score": 0,
        "source": "",
    }


def test_an_event_dated_tomorrow_mutes_no_update(tmp_path, open_shop):
    late = datetime.now() + timedelta(hours=30) - EVENTS["timestamp"].max()
    build(tmp_path, EVENTS.with_columns(pl.col("timestamp") + late - timedelta(hours=7)))
    (shop := open_shop(tmp_path / "home")).post({"item_id": "b", "available": False})
    assert "b" not in shop.ids("a")


def test_updates_reach_a_server_that_starts_later_and_go_with_their_retailer(tmp_path, open_shop):
    build(tmp_path)
    open_shop(home := tmp_path / "home").post({"item_id": "b", "available": False})
    assert "b" not in open_shop(home).ids("a")
    abo.delete_retailer("default", home=home)
    with open_store(Settings(home=home)) as store:
        assert store.record_names("updates") == []


def test_an_update_does_not_wait_behind_fifty_thousand_others(tmp_path):
    ids = numbered(50_001)
    publish_run(settings := Settings(home=tmp_path), "a", ids)
    with open_store(settings) as store:
        for start in range(1, len(ids), 1000):
            updates.post_updates(
                store,
                "default",
                [(item_id, {"price": 1.0}) for item_id in ids[start : start + 1000]],
            )
        updates.post_updates(store, "default", [(ids[1], {"available": False})])
        assert list(next(updates.UpdateLog(store, "default").catch_up())) == [ids[1]]
    with running_server(tmp_path) as server:
        items = server.request(f"/v1/recommendations?item_id={ids[0]}&fields=price")[1]["items"]
    assert [(item["item_id"], item["price"]) for item in items[:4]] == [
        (item_id, 1) for item_id in ids[2:6]
    ]


def test_the_log_stays_short_and_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(updates, "_SEGMENT_BYTES", 2000)
    monkeypatch.setattr(updates, "_SLACK_BYTES", 10_000)
    rng, expected = random.Random(0), {}
    with open_store(Settings(home=tmp_path)) as store:
        follower = updates.UpdateLog(store, "a")
        for value in range(500):
            name, ids = rng.choice("xy"), [str(rng.randrange(60)) for _ in range(rng.randint(1, 5))]
            updates.post_updates(store, "a", [(item_id, {name: value}) for item_id in ids])
            expected |= {(item_id, name): value for item_id in ids}
            if rng.random() < 0.1:
                list(follower.catch_up())
        assert len(store.record_names("updates")) < 50
        for log in (follower, updates.UpdateLog(store, "a")):
            list(log.catch_up())
            found = {
                (item_id, name): value
                for item_id, changes in log.updates.items()
                for name, (value, _) in changes.items()
            }
            assert found == expected


@pytest.mark.parametrize("is_watched", [False, True])
def test_a_server_drops_the_block_that_a_later_build_lacks(tmp_path, open_shop, is_watched):
    def blocking(item_id):
        rule = f'[[merchandising]]\naction = "block"\nproducts.item_ids = ["{item_id}"]' * bool(
            item_id
        )
        config.write_text(rule)
        abo.build(EVENTS, home=tmp_path, config=config)

    config = tmp_path / "abo.toml"
    blocking("b")
    shop = open_shop(
        tmp_path, config if is_watched else None, merchandising=load_settings(config).merchandising
    )
    assert shop.ids("a")[:2] == ["c", "d"]
    blocking("c")
    assert shop.ids("a")[:2] == ["b", "d"]
    blocking("")
    assert shop.ids("a")[:2] == ["b", "c"]


def test_a_block_in_the_servers_own_file_needs_no_build_and_outlasts_one(tmp_path, open_shop):
    (config := tmp_path / "serve.toml").write_text("")
    abo.build(EVENTS, home=tmp_path)
    shop = open_shop(tmp_path, config)
    config.write_text('[[merchandising]]\naction = "block"\nproducts.item_ids = ["b"]')
    assert shop.ids("a")[0] == "c"
    abo.build(EVENTS, home=tmp_path)
    config.write_text("not [ toml")
    assert shop.ids("a")[0] == "c"
