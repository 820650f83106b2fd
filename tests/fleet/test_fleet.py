"""Many retailers in one job, each as if it were alone."""

import os
import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import abo
from abo_core.settings.home import Home
from abo_training.fleet.folders import Given, by_folder
from abo_training.fleet.workers import LocalWorkers, pack
from tests.support.shops import random_shop, visits_of

NAMES = ["acme", "Acme", "../../up", "a/b#c", "é %2F"]
FORCED = {"retailers": {"acme": {"models": {"factors": {"enabled": True}}, "list_length": 5}}}


def lists(home, name):
    return abo.export(home=home, retailer=name)


def with_name(table, name):
    return table.with_columns(retailer=pl.lit(name, pl.String))


@pytest.fixture(scope="module")
def shops():
    """They share ids of products, users and sessions."""
    events, catalog = random_shop(3, products=50, visits=1500, days=5)
    return {
        name: (events.sample(fraction=0.5, seed=n), catalog.sample(fraction=0.9, seed=n))
        for n, name in enumerate(NAMES)
    }


@pytest.fixture(scope="module")
def fleet(shops, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    events, catalog = (
        pl.concat(with_name(shop[side], name) for name, shop in shops.items()) for side in (0, 1)
    )
    pl.concat([events, with_name(visits_of("x y"), None)], how="diagonal").write_csv(
        folder / "e.csv"
    )
    home = folder / "deep" / "home"
    return home, abo.build(folder / "e.csv", catalog, home=home, config=FORCED)


@pytest.mark.parametrize("name", NAMES)
def test_lists_are_the_same_alone_and_in_a_fleet(shops, fleet, tmp_path, name):
    abo.build(*shops[name], home=tmp_path, retailer=name, config=FORCED)
    assert_frame_equal(lists(fleet[0], name), lists(tmp_path, name), check_exact=True)
    assert lists(tmp_path, name)["rank"].max() == (5 if name == "acme" else 21)


def test_no_name_leaves_its_folder_and_nothing_divided_stays(fleet):
    home, built = fleet
    assert built.dropped == {"no retailer": 2}
    assert [path.name for path in home.parent.iterdir()] == ["home"]
    assert set((home / "retailers").iterdir()) == {Home(home, name).folder for name in NAMES}
    assert not list(home.glob("retailers/*/divided"))
    assert [status.retailer for status in abo.fleet_status(home=home)] == sorted(NAMES)


def test_titles_come_from_each_retailers_own_events(tmp_path):
    events = pl.concat(
        with_name(visits_of("a b"), name).with_columns(product_name=name + pl.col("item_id"))
        for name in ("one", "two")
    )
    abo.build(events, home=tmp_path)
    assert (
        abo.show("a", fields="title", home=tmp_path, retailer="two")["items"][0]["title"] == "twob"
    )


@pytest.fixture
def folders(tmp_path):
    for name in ("one", "two", "three"):
        (tmp_path / "shops" / name).mkdir(parents=True)
        visits_of(f"a {name}").write_csv(tmp_path / "shops" / name / "events.csv")
    (tmp_path / "shops/one/catalog.csv").write_text("item_id,title\na,A\none,One\n")
    return tmp_path / "shops"


def test_a_corrupt_file_fails_only_its_retailer(folders, tmp_path):
    home = tmp_path / "home"
    first = abo.build(folders, home=home).retailers
    (folders / "two/events.csv").write_bytes(b"PAR1 cut off")
    with pytest.raises(abo.FleetError, match=r"1 of 3 .* 'two': .*events.csv") as caught:
        abo.build(folders, home=home)
    states = {name: outcome.state for name, outcome in caught.value.build.retailers.items()}
    assert states == {"one": "published", "three": "published", "two": "failed"}
    assert abo.show("a", home=home, retailer="two")["generation"] == first["two"].generation
    assert abo.show("a", fields="title", home=home, retailer="one")["items"][0]["title"] == "One"


def test_each_has_its_own_rollback_and_can_be_deleted(folders, tmp_path):
    home = tmp_path / "home"
    abo.train(folders, home=home)
    first = abo.publish(home=home).retailers
    second = abo.build(folders, home=home).retailers
    abo.rollback(hold=True, home=home, retailer="one")
    live = {status.retailer: status.live.generation for status in abo.fleet_status(home=home)}
    assert (live["one"], live["two"]) == (first["one"].generation, second["two"].generation)
    with pytest.raises(abo.FleetError, match="on hold") as caught:
        abo.publish(home=home)
    assert caught.value.exit_code == 3

    abo.create_key("shop", home=home, retailer="two")
    abo.delete_retailer("two", home=home)
    assert [status.retailer for status in abo.fleet_status(home=home)] == ["one", "three"]
    assert not Home(home, "two").folder.exists()
    assert not abo.list_keys(home=home, retailer="two")
    assert abo.show("a", home=home, retailer="three")["items"][0]["item_id"] == "three"
    with pytest.raises(abo.InputError, match="no retailer 'two'"):
        abo.delete_retailer("two", home=home)


@pytest.mark.parametrize(
    ("files", "events", "catalog", "expected"),
    [
        ("s/a/orders.csv s/a/products.csv s/b/events/1.csv", "s", None, {"a": (1, 1), "b": (1, 0)}),
        ("s/a/events.csv s/a/catalog.csv s/b/events.csv", "s", "s", {"a": (1, 1), "b": (1, 0)}),
        ("e/a/1.csv e/a/2.csv e/b/1.csv c/a/x.csv c/b/x.csv", "e", "c", {"a": (2, 1), "b": (1, 1)}),
        ("e/retailer=a%2Fb/1.parquet", "e", None, {"a/b": (1, 0)}),
        (
            "e-a.csv e-b.csv a/c.csv",
            "e-{retailer}.csv",
            "{retailer}/c.csv",
            {"a": (1, 1), "b": (1, 0)},
        ),
        ("e/2024-01-01/events.csv e/2024-01-02/events.csv", "e", None, {}),
        ("e/March/orders.csv e/April/orders.csv", "e", None, {}),
        ("e/date=1/events.csv e/date=2/events.csv", "e", None, {}),
        ("e/clicks/clicks.csv e/orders/orders.csv", "e", None, {}),
        ("e/web/1.csv e/app/1.csv", "e", None, {}),
        ("e/web/events.csv e/app/events.csv", "e/*", None, {}),
    ],
)
def test_layouts(tmp_path, monkeypatch, files, events, catalog, expected):
    for file in files.split():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    monkeypatch.chdir(tmp_path)
    members, _ = by_folder(Given.of(events, catalog, None), lambda name: False)
    assert {
        name: (len(member.events), len(member.catalog)) for name, member in members.items()
    } == expected


def test_events_without_a_retailer_are_never_shared(tmp_path):
    named = pl.concat(with_name(visits_of("a b"), name) for name in "xy")
    with pytest.raises(abo.InputError, match="table 1: has no column 'retailer'"):
        abo.build([visits_of("a c"), named], home=tmp_path)


def test_an_invalid_name_or_setting_fails_only_its_retailer(tmp_path):
    events = pl.concat(with_name(visits_of("a b"), name) for name in ("x" * 101, "typo", "fine"))
    with pytest.raises(abo.FleetError) as caught:
        abo.build(events, home=tmp_path, config={"retailers": {"typo": {"lenght": 3}}})
    reasons = [outcome.reason for outcome in caught.value.build.retailers.values()]
    assert reasons[:2] == ["", "unknown setting lenght"]
    assert "expected 1 to 100 printable" in reasons[2]


def test_a_process_that_dies_takes_one_task_with_it():
    def job(number):
        return os._exit(9) if number == 2 else number

    assert sorted(LocalWorkers().run(job, range(1, 6), [1] * 5, lambda task: -task)) == [
        -2,
        1,
        3,
        4,
        5,
    ]


@pytest.mark.parametrize("seed", range(5))
def test_bins_are_nearly_even(seed):
    rng = random.Random(seed)
    costs = [min(100, rng.paretovariate(1)) for _ in range(500)]
    bins = pack(costs, 8)
    assert sorted(place for packed in bins for place in packed) == list(range(500))
    assert max(sum(costs[place] for place in packed) for packed in bins) < 1.02 * sum(costs) / 8


@pytest.mark.slow
def test_spark_builds_the_same_fleet(java, shops, fleet, tmp_path):
    events, catalog = (
        pl.concat(with_name(shop[side], name) for name, shop in shops.items()) for side in (0, 1)
    )
    spark = {"engine": {"spark": {"spark.master": "local[2]"}}}
    abo.build(events, catalog, engine="spark", home=tmp_path, config=FORCED | spark)
    for name in NAMES:
        assert_frame_equal(lists(tmp_path, name), lists(fleet[0], name), check_exact=True)


@pytest.mark.parametrize("chosen", [None, "a"])
@pytest.mark.parametrize("in_folders", [False, True])
def test_a_known_retailer_is_updated_when_it_is_alone_in_the_input(tmp_path, chosen, in_folders):
    home, today = tmp_path / "home", visits_of("x y", "x z", "x z")
    abo.build(pl.concat(with_name(visits_of("x y"), name) for name in "ab"), home=home)
    if in_folders:
        (tmp_path / "shops/a").mkdir(parents=True)
        today.write_csv(tmp_path / "shops/a/events.csv")
    source = tmp_path / "shops" if in_folders else with_name(today, "a")
    abo.build(source, home=home, retailer=chosen)
    assert [status.retailer for status in abo.fleet_status(home=home)] == ["a", "b"]
    assert abo.show("x", home=home, retailer="a")["items"][0]["item_id"] == "z"
    with pytest.raises(abo.InputError):
        abo.build(source, home=home, retailer="b")


def test_one_shops_file_with_a_retailer_column_stays_the_default(tmp_path):
    for _ in range(2):
        assert abo.build(with_name(visits_of("x y"), "a"), home=tmp_path).generation
    assert [status.retailer for status in abo.fleet_status(home=tmp_path)] == ["default"]
