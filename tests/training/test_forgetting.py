import polars as pl
import pytest
from polars.testing import assert_frame_equal

import abo
from abo_core.settings.home import Home
from abo_core.storage.shoppers import Shoppers
from tests.support.shops import all_lists, by_day, random_shop, visits_of


def cached_shoppers(home):
    return set(pl.read_parquet(list(home.glob("retailers/*/days/*/*.parquet")))["shopper"])


def test_a_forgotten_user_leaves_the_cache_and_every_later_build(tmp_path):
    events, catalog = random_shop(4, visits=300, days=5)
    events = events.with_columns(user_id=pl.col("user_id") + "@example.org")
    user, rows = events["user_id"].drop_nulls().value_counts().sort("count", "user_id").row(-1)
    folder, home = tmp_path / "events", tmp_path / "home"
    folder.mkdir()
    for number, day in enumerate(by_day(events)):
        day.write_parquet(folder / f"{number}.parquet")
    generations = [abo.build(folder, catalog, home=home).generation for _ in range(2)]
    before = cached_shoppers(home)

    forgotten = abo.forget_user(user.upper(), home=home)
    assert (forgotten.previous, forgotten.live, len(forgotten.runs)) == (*generations, 2)
    assert forgotten.days_rewritten == len(by_day(events.filter(user_id=user)))
    (gone,) = before - cached_shoppers(home)
    assert gone in Shoppers.of(Home(home, "default")).forgotten

    abo.train(events.filter(pl.col("user_id").ne_missing(user)), catalog, home=tmp_path / "without")
    for cached in (5, 0):
        summary = abo.train(folder, catalog, home=home).summary
        assert summary.files_cached == cached
        assert 0 < summary.events.dropped["of forgotten users"] <= rows
        assert_frame_equal(all_lists(home), all_lists(tmp_path / "without"), check_exact=True)
        assert gone not in cached_shoppers(home)
        for file in folder.iterdir():
            file.touch()
    assert abo.check(folder, catalog, home=home).plan.events == summary.events
    stored = (path.read_bytes() + bytes(path) for path in home.rglob("*") if path.is_file())
    assert not any(b"example.org" in content.lower() for content in stored)


@pytest.mark.parametrize(("stored", "given"), [("17850.0", "17850"), ("17850", "17850.0")])
def test_a_number_is_forgotten_however_it_was_written(tmp_path, stored, given):
    events = visits_of("a b", "a c").with_columns(pl.col("user_id").replace("u0", stored))
    abo.train(events, home=tmp_path)
    abo.forget_user(given, home=tmp_path)
    assert abo.check(events, home=tmp_path).plan.events.dropped == {"of forgotten users": 2}
    assert abo.check(events, home=tmp_path, retailer="other").plan.events.dropped == {}


def test_what_came_before_logging_in_is_forgotten_too(tmp_path):
    events = visits_of("a b c", "a d").with_columns(
        user_id=pl.Series([None, None, "ann", None, None]), session_id="user_id"
    )
    abo.create_key("webshop", home=tmp_path)  # which makes it the shop's home before any build
    abo.forget_user("ann", home=tmp_path)
    assert abo.train(events, home=tmp_path).summary.products == 2


def test_tombstones_without_their_key_stop_a_build(tmp_path):
    abo.train(visits_of("a b"), home=tmp_path)
    abo.forget_user("ann", home=tmp_path)
    (tmp_path / "retailers/default/user.key").unlink()
    with pytest.raises(abo.AboError, match="forgotten users would count again"):
        abo.train(visits_of("a b"), home=tmp_path)


def test_another_home_or_retailer_than_the_stores_is_refused(tmp_path):
    store = str(tmp_path / "store.sqlite")
    abo.build(visits_of("a b"), home=tmp_path / "right", store=store, retailer="acme")
    for action in (abo.forget_user, abo.create_key):
        with pytest.raises(abo.InputError, match="is not the home"):
            action("u0", home=tmp_path / "wrong", store=store, retailer="acme")
        with pytest.raises(abo.InputError, match="--retailer, such as 'acme'"):
            action("u0", home=tmp_path / "right", store=store)
        action("u0", home=tmp_path / "right", store=store, retailer="acme")
    assert not (tmp_path / "wrong").exists()
