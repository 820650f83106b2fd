import os
from datetime import date, datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import abo
from abo_core.compute.siphash import keyed_hash
from abo_training.preparation.timeline import choose_window, last_real_day
from tests.support.shops import (
    CASES,
    START,
    all_lists,
    catalog_of,
    exported,
    random_shop,
    visits_of,
)

TODAY = 20_000


def test_a_bot_and_duplicates_are_dropped_and_counted(tmp_path):
    people = visits_of(*["a b"] * 20)
    bot = visits_of([f"p{n}" for n in range(400)] + ["a", "c"], user="bot")
    summary = abo.train([people, people.head(3), bot], home=tmp_path).summary
    assert summary.events.rows == 40 + 3 + 402
    assert summary.events.dropped == {
        "duplicates": 3,
        "in a shopper's day with over 50 products": 402,
    }
    assert list(exported(tmp_path, model="related")["a"]) == ["b"]


def test_a_pair_counts_once_per_shopper_day_and_kind(tmp_path):
    days = [visits_of("a b a b a b", day=day) for day in (0, 10)]
    cart = visits_of("x x x x x x x b b", event="cart", day=10)
    neutral = {"half_life_days": 10, "length_damping": 0, "closeness": 0}
    abo.train([*days, cart], home=tmp_path, config={"models": {"related": neutral}})
    assert exported(tmp_path, model="related")["a"]["b"] == 0.5 + 1 + 2


@pytest.mark.parametrize("column", ["session_id", "order_id"])
@pytest.mark.parametrize("user", [None, "", "guest"])
def test_anonymous_rows_never_form_one_shopper(tmp_path, column, user):
    events = visits_of("a b", "c d").rename({"user_id": column})
    abo.train(events.with_columns(user_id=pl.lit(user, pl.String)), home=tmp_path)
    together = exported(tmp_path, model="together")
    assert {item: list(others) for item, others in together.items()} == {
        "a": ["b"],
        "b": ["a"],
        "c": ["d"],
        "d": ["c"],
    }


def test_a_user_and_a_session_with_one_name_are_two_shoppers(tmp_path):
    events = visits_of("a b c d").with_columns(
        user_id=pl.Series(["7", "7", None, None]), session_id=pl.Series([None, None, "7", "7"])
    )
    abo.train(events, home=tmp_path)
    assert list(exported(tmp_path, model="together")["a"]) == ["b"]


def test_views_before_a_login_belong_to_the_user(tmp_path):
    events = visits_of("a b").with_columns(
        user_id=pl.Series([None, "ida"]),
        session_id=pl.lit("s"),
        event=pl.Series(["view", "purchase"]),
    )
    abo.train(events, home=tmp_path)
    assert list(exported(tmp_path, model="order_after_click")["a"]) == ["b"]


@pytest.mark.parametrize(
    "stray", [datetime(2024, 11, 1), datetime(2099, 1, 1), datetime(9999, 12, 31)]
)
def test_a_stray_future_row_changes_nothing(tmp_path, stray):
    events, catalog = random_shop(1)
    abo.train(events, catalog, home=tmp_path / "clean")
    row = events.head(1).with_columns(timestamp=pl.lit(stray))
    built = abo.build([events, row], catalog, home=tmp_path / "stray")
    assert built.summary.last_day == date(2024, 3, 20)
    assert abo.status(home=tmp_path / "stray").live.newest_event.date() == date(2024, 3, 20)
    assert_frame_equal(all_lists(tmp_path / "stray"), all_lists(tmp_path / "clean"))


@pytest.mark.parametrize(
    ("rows_per_day", "last"),
    [
        (dict.fromkeys(range(100), 500) | {120: 2}, 99),
        (dict.fromkeys(range(100), 500) | {120: 400}, 120),  # open again after a holiday
        (dict.fromkeys(range(100), 500) | {100: 1}, 100),  # the day has only begun
        (dict.fromkeys(range(100), 500) | {300: 1, 900: 1}, 99),
        ({0: 1, 40: 1, 45: 2, 130: 1}, 130),  # a shop that rarely sells
        ({0: 500, 30: 4}, 30),  # too short a history to call anything unusual
        ({0: 1, 19_000: 50}, 19_000),  # the stray row is the early one
        ({TODAY - 1: 90, TODAY: 90, TODAY + 4: 30}, TODAY),
        ({TODAY + n: 9 for n in range(5, 30)}, TODAY + 29),  # this machine's clock is behind
        (dict.fromkeys(range(100), 5) | {1400: 4}, 99),
        (dict.fromkeys(range(100), 500) | {1400: 300, 1401: 400}, 99),
        (dict.fromkeys(range(100), 500) | {700: 40, 1100: 40, 1500: 40}, 99),
        (dict.fromkeys(range(100), 500) | dict.fromkeys(range(1400, 1430), 400), 1429),
        (dict.fromkeys(range(60), 500) | {365: 400}, 365),  # a shop for one season
    ],
)
def test_where_the_data_ends(rows_per_day, last):
    assert last_real_day(rows_per_day, TODAY) == last


@pytest.mark.parametrize("later", [dict.fromkeys(range(1400, 1420), 20), {1400: 20_000}])
def test_rows_that_may_or_may_not_be_strays_must_not_push_the_history_out_unasked(later):
    with pytest.raises(abo.InputError, match="would push out the 50,000 that end on 1970-04-10"):
        last_real_day(dict.fromkeys(range(100), 500) | later, TODAY)


def test_one_late_order_does_not_push_the_history_out(tmp_path):
    built = abo.build(CASES / "late-rows-empty-window/orders.csv", home=tmp_path)
    assert sum(built.summary.events.dropped.values()) == 4
    assert list(exported(tmp_path, placement="bought_together")["P0"]) == ["Q0"]


@pytest.mark.parametrize(("daily", "days"), [(1_000_000, 42), (20_000, 100), (10, 730)])
def test_small_shops_get_a_longer_window(daily, days):
    window = choose_window(dict.fromkeys(range(1000), daily), 999, None)
    assert (window.last, window.last - window.first + 1) == (999, days)


def test_now_and_window_cut_both_ends(tmp_path):
    events = [visits_of(f"a {other}", day=day) for day, other in enumerate("bcde")]
    built = abo.train(
        events, now="2024-03-03 12:00", home=tmp_path, config={"input": {"window_days": 2}}
    )
    assert set(exported(tmp_path, model="related")["a"]) == {"c", "d"}
    assert sum(built.summary.events.dropped.values()) == 4


def test_events_of_several_retailers_are_never_mixed(tmp_path):
    events = visits_of("a b", "a c").with_columns(retailer=pl.Series(["nl", "nl", "be", "be"]))
    with pytest.raises(abo.InputError, match="'be' and 'nl'; choose one with --retailer"):
        abo.check(events, home=tmp_path)
    abo.build(events, home=tmp_path, retailer="nl")
    assert [item["item_id"] for item in abo.show("a", home=tmp_path, retailer="nl")["items"]] == [
        "b"
    ]


def test_a_catalog_with_other_ids_is_refused_with_examples(tmp_path):
    with pytest.raises(abo.InputError, match=r"catalog has ids such as '007'.*events such as '7'"):
        abo.train(visits_of("7 8"), catalog_of(**{"007": {}, "008": {}}), home=tmp_path)


def test_the_last_of_two_catalog_rows_is_used(tmp_path):
    catalog = pl.DataFrame({"item_id": ["a", "b", "b"], "available": [True, True, False]})
    built = abo.train(visits_of("a b"), catalog, home=tmp_path)
    assert built.summary.not_recommended == {"unavailable": 1}
    assert sum(built.summary.catalog.dropped.values()) == 1


def test_keyed_hash_matches_the_published_siphash_vectors():
    texts = pl.Series([bytes(range(length)).decode() for length in (0, 8, 15)])
    expected = [0x726FDB47DD0E0E31, 0x93F5F5799A932462, 0xA129CA6149BE45E5]
    assert keyed_hash(texts, bytes(range(16))).to_list() == expected


@pytest.mark.long
class TestDailyFiles:
    @pytest.fixture(params=[1, 3])
    def build(self, tmp_path, request):
        """Builds with the cache, checks the lists against a fresh home's, gives the summary."""
        events, catalog = random_shop(2, visits=900, days=10)
        self.folder = tmp_path / "events"
        self.folder.mkdir()
        events = events.with_columns(user_id=pl.col("user_id") + "@example.org")
        # Cut at noon, so that each day lies in two files.
        half_days = (pl.col("timestamp") + timedelta(hours=12)).dt.date()
        self.days = [day for _, day in sorted(events.group_by(half_days), key=lambda pair: pair[0])]
        for number, day in enumerate(self.days[:-1]):
            day.write_csv(self.folder / f"{number}.csv")

        def build(**options):
            config = {"engine": {"partitions": request.param}}
            summary = abo.train(
                self.folder, catalog, home=tmp_path / "h", config=config, **options
            ).summary
            fresh = tmp_path / f"fresh-{len(list(tmp_path.iterdir()))}"
            expected = abo.train(self.folder, catalog, home=fresh, **options).summary
            assert_frame_equal(all_lists(tmp_path / "h"), all_lists(fresh), check_exact=True)
            assert summary.model_copy(update={"files_cached": 0}) == expected
            return summary

        assert build().files_cached == 0
        return build

    def test_only_new_days_are_read(self, build):
        assert build().files_cached == 10
        self.days[-1].write_csv(self.folder / "new.csv")
        assert build().files_cached == 9  # the last day's morning is read again

    def test_a_day_that_lost_a_file_is_read_again(self, build, tmp_path):
        max(tmp_path.glob("h/retailers/default/days/*/*.parquet")).unlink()
        assert build().files_cached == 9

    def test_an_edited_or_removed_file_is_noticed(self, build):
        path = self.folder / "3.csv"
        before = path.stat()
        path.write_text(path.read_text().replace(",view", ",cart"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert build().files_cached == 7
        path.unlink()
        assert build().files_cached == 7

    def test_an_earlier_now_does_not_see_cached_later_events(self, build):
        assert build(now=START + timedelta(5, hours=6)).last_day == date(2024, 3, 6)
        assert build().last_day == date(2024, 3, 10)

    def test_nothing_stored_names_a_shopper(self, build, tmp_path):
        tables = list((tmp_path / "h").rglob("*.parquet"))
        assert any("days" in path.parts for path in tables)
        assert not any("example.org" in pl.read_parquet(path).write_json() for path in tables)
