"""What a build takes from the live run, and when it starts afresh."""

import shutil
from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import abo
from abo_core.storage.run import Run
from abo_training.models.text.similar import Similar
from tests.support.shops import START, all_lists, random_shop

EVENTS, CATALOG = random_shop(3, visits=1500, days=60)
LEARNT_ON = (START + timedelta(49)).date()


def build(home, days, events=EVENTS, catalog=CATALOG, **config):
    known = events.filter(pl.col("timestamp") < START + timedelta(days))
    return abo.build(known, catalog, home=home, config=config, force=True)


def newest(home):
    return Run(max((home / "retailers/default/runs").iterdir()))


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    build(home := tmp_path_factory.mktemp("first"), 50)
    return home


@pytest.fixture
def home(first, tmp_path):
    return shutil.copytree(first, tmp_path / "home")


@pytest.fixture
def text_builds(monkeypatch):
    calls, original = [], Similar.build
    monkeypatch.setattr(Similar, "build", lambda *given: calls.append(1) or original(*given))
    return calls


def test_rankers_are_kept_for_a_week_and_scored_on_the_newest_days(home):
    learnt = newest(home).manifest
    assert learnt.shoppers and learnt.quality
    for days in (51, 56):
        assert build(home, days).summary.kept_from == LEARNT_ON
        kept = newest(home).manifest
        assert (kept.weights, kept.learnt_blend) == (learnt.weights, learnt.learnt_blend)
        assert kept.shoppers.ranker == learnt.shoppers.ranker
        assert kept.shoppers.last_day == learnt.shoppers.last_day + days - 50
        assert kept.quality != learnt.quality
    assert build(home, 57).summary.kept_from is None
    assert newest(home).manifest.weights != learnt.weights


@pytest.mark.parametrize(
    "change",
    [
        {"days": 50},
        {"days": 49},  # the live run has seen days that this one must not
        {"learning": {"every_days": 1}},
        {"models": {"together": {"candidates": 5}}},
        {"weights": {"also_viewed": {"popular": 0}}},
        {"catalog": CATALOG.drop("brand")},
        {"events": pl.concat([EVENTS, EVENTS.with_columns(pl.col("user_id", "session_id") + "x")])},
    ],
)
def test_another_shop_or_other_settings_are_learnt_afresh(home, change):
    assert build(home, **{"days": 51} | change).summary.kept_from is None


def test_rankers_that_score_worse_are_not_kept(home):
    shuffled = EVENTS.with_columns(pl.col("item_id").shuffle(0))
    assert build(home, 51, shuffled).summary.kept_from is None


@pytest.mark.parametrize("partitions", [1, 3])
def test_stored_text_neighbours_give_the_same_lists(home, tmp_path, text_builds, partitions):
    assert not CATALOG["available"].all()
    build(home, 50, engine={"partitions": partitions})
    assert not text_builds
    build(tmp_path / "afresh", 50)
    assert_frame_equal(all_lists(home), all_lists(tmp_path / "afresh"))


@pytest.mark.parametrize(
    "change",
    [{"title": "w1"}, {"description": "w2"}, {"available": False}, {"adult": True}],
)
def test_one_changed_product_has_its_text_compared_again(home, text_builds, change):
    item_id = CATALOG.filter("available", ~pl.col("adult"))["item_id"][0]
    changed = CATALOG.update(pl.DataFrame({"item_id": item_id} | change), on="item_id")
    build(home, 51, catalog=changed)
    assert text_builds


@pytest.mark.parametrize("name", ["carry_over.json", "ranking.json", "candidates/similar/*"])
def test_a_damaged_live_run_does_not_stop_the_next_build(home, name, caplog):
    (file,) = newest(home).folder.glob(name)
    file.write_bytes(file.read_bytes()[:40])
    build(home, 51)
    assert "not reusing part of the live run" in caplog.text
    assert all_lists(home).height
