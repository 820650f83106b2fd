import shutil
from datetime import UTC, datetime, timedelta

import pytest

from abo_avalanche.publish import publish
from abo_core.errors import AboError, HeldError, InputError, NotPublishedError, StaleDataError
from abo_core.settings import Settings
from abo_core.settings.home import Home
from abo_core.storage import control
from abo_core.storage.control import release, rollback, status
from abo_core.storage.run import Counts, Verdict
from abo_core.store_pb2 import Control, RunSummary
from abo_core.stores import KeyPrefix
from tests.support.runs import NEWEST_EVENT, make_run, numbered, publish_run

SHOP = "default"


def run_names(settings):
    return sorted(folder.name for folder in Home(settings.home, SHOP).runs.iterdir())


def test_status_follows_publishes(settings, store):
    assert status(store, SHOP).live is None
    first, second = publish_run(settings, "a"), publish_run(settings, "b", parts=3)
    now = status(store, SHOP)
    assert (now.live.generation, now.live.run_id, now.live.products) == (second, "b", 40)
    assert (now.previous.generation, now.loading, now.held, now.revision) == (first, None, False, 4)
    assert now.live.newest_event == NEWEST_EVENT
    age = (datetime.now(UTC) - NEWEST_EVENT).total_seconds()
    assert now.data_age_seconds == pytest.approx(age, abs=30)


def test_progress_rises_to_one(settings, store):
    shares = []
    publish(make_run(settings, "a"), store, settings, progress=lambda _, done: shares.append(done))
    assert shares == sorted(shares)
    assert (shares[0], shares[-1]) == (0, 1)


def test_nothing_to_roll_back_or_release_creates_no_home(settings, store):
    with pytest.raises(NotPublishedError):
        rollback(store, SHOP, hold=True)
    assert release(store, SHOP).revision == 0
    assert not settings.home.exists()


def test_a_second_rollback_keeps_the_live_generation(settings, store):
    _, good, _ = (publish_run(settings, name) for name in "abc")
    assert rollback(store, SHOP).live.generation == good
    with pytest.raises(AboError, match=f"{good} stays live, and publishing is on hold"):
        rollback(store, SHOP, hold=True)
    assert status(store, SHOP).live.generation == good
    assert status(store, SHOP).held


@pytest.mark.parametrize("lifted_by", ["force", "release"])
def test_a_hold_lasts_until_lifted(settings, store, lifted_by):
    publish_run(settings, "a")
    publish_run(settings, "b")
    held = rollback(store, SHOP, hold=True)
    with pytest.raises(HeldError, match="on hold"):
        publish_run(settings, "c")
    assert status(store, SHOP).revision == held.revision
    if lifted_by == "force":
        publish_run(settings, "d", force=True)
    else:
        release(store, SHOP)
    assert publish_run(settings, "e") == status(store, SHOP).live.generation


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"ids": []}, "the run is empty"),
        (
            {"counts": Counts(products=40, recommendable=40, with_events=40, with_lists=0)},
            "0 products with lists",
        ),
        ({"verdict": Verdict(passed=False, reason="quality fell")}, "quality fell"),
        ({"ids": numbered(19)}, "19 products and the live one 40"),
        (
            {"counts": Counts(products=40, recommendable=40, with_events=40, with_lists=3)},
            "3 products with lists",
        ),
        (
            {"counts": Counts(products=40, recommendable=40, with_events=3, with_lists=40)},
            "3 products with events",
        ),
        ({"ids": numbered(10) + numbered(30, "other")}, "about 25% of the live one's product ids"),
    ],
)
def test_the_gate_holds_a_bad_run_unless_forced(settings, store, options, reason):
    live = publish_run(settings, "a")
    run = make_run(settings, "b", **options)
    with pytest.raises(HeldError, match=reason):
        publish(run, store, settings)
    assert status(store, SHOP).live.generation == live
    assert publish(run, store, settings, force=True) == status(store, SHOP).live.generation


def test_the_sample_is_spread_over_a_large_catalog(settings, store):
    ids = numbered(5000)
    generation = publish_run(settings, "a", ids)
    assert len(control.read_info(store, SHOP, int(generation)).sample) == 1000
    assert publish_run(settings, "b", ids[:3000]) == status(store, SHOP).live.generation


def test_stale_data_is_refused(tmp_path):
    settings = Settings(home=tmp_path, input={"max_data_age": "36h"})
    with pytest.raises(StaleDataError, match="is 3 days old and max_data_age is 36 hours"):
        publish_run(settings, "a", newest_event=datetime.now(UTC) - timedelta(days=3))
    without_zone = datetime.now(UTC).replace(tzinfo=None) - timedelta(hours=35)
    assert publish_run(settings, "b", newest_event=without_zone)


def test_another_retailers_run_is_refused(settings):
    with pytest.raises(InputError, match="retailer 'other', not 'default'"):
        publish_run(settings, "a", retailer="other")


@pytest.mark.parametrize(
    "damage",
    [
        lambda run: run.parts("lists/alternatives")[1].unlink(),
        lambda run: run.parts("lists/alternatives")[1].write_text("cut short"),
        lambda run: run.parts("products")[1].unlink(),
        lambda run: shutil.rmtree(run.folder / "products"),
    ],
)
@pytest.mark.parametrize("force", [False, True])
def test_a_damaged_run_leaves_nothing_behind(settings, store, damage, force):
    live = publish_run(settings, "a")
    run = make_run(settings, "b", parts=2)
    damage(run)
    with pytest.raises(InputError) as error:
        publish(run, store, settings, force=force)
    assert "\n" not in str(error.value)
    assert status(store, SHOP).loading is None
    assert store.generations(SHOP) == {int(live)}


def test_a_newer_control_record_is_refused(store):
    store.swap_control(SHOP, 1, Control(format=3, revision=1).SerializeToString())
    with pytest.raises(AboError, match="format 3 needs a newer abo"):
        status(store, SHOP)


def test_a_load_fenced_after_its_last_row_does_not_switch(settings, store):
    fenced = control.claim(store, SHOP, RunSummary(), admit=lambda record: None)
    live = publish_run(settings, "a")
    with pytest.raises(HeldError, match="cancelled"):
        control.switch(store, SHOP, fenced)
    assert status(store, SHOP).live.generation == live


def test_rows_that_a_fenced_loader_wrote_late_are_pruned(settings, store):
    fenced = control.claim(store, SHOP, RunSummary(), admit=lambda record: None)
    publish_run(settings, "a")
    store.write(KeyPrefix(SHOP, fenced, "card"), [("late", b"")])
    publish_run(settings, "b")
    assert fenced not in store.generations(SHOP)


def test_a_retired_generation_outlasts_its_grace_only(settings, store, monkeypatch):
    clock = control.now_ms()
    monkeypatch.setattr(control, "now_ms", lambda: clock)
    generations = [int(publish_run(settings, name)) for name in "abc"]
    assert store.generations(SHOP) == set(generations)
    clock += control.RETIRED_GRACE_MS
    generations.append(int(publish_run(settings, "d")))
    assert store.generations(SHOP) == set(generations[1:])
    assert list(control.read_control(store, SHOP).retired_at) == [generations[1]]


def test_disk_use_levels_off(settings, no_grace):
    sizes = []
    for day in range(10):
        publish_run(settings, f"day{day}", numbered(1000))
        sizes.append(sum(file.stat().st_size for file in settings.home.glob("store.sqlite*")))
    assert sizes[-1] < sizes[3] * 1.05


def test_old_runs_go_but_not_those_in_use(tmp_path):
    settings = Settings(home=tmp_path, publish={"keep_runs": 2})
    for name in "abc":
        publish_run(settings, name)
    (Home(tmp_path, SHOP).runs / "0-unfinished").mkdir()
    for name in "defg":
        with pytest.raises(HeldError):
            publish_run(settings, name, ids=[])
    assert run_names(settings) == ["0-unfinished", "b", "c", "f", "g"]


def test_a_run_being_loaded_is_kept(store, settings):
    settings = Settings(home=settings.home, publish={"keep_runs": 1})
    make_run(settings, "a")
    control.claim(store, SHOP, RunSummary(run_id="a"), admit=lambda record: None)
    with pytest.raises(HeldError):
        publish_run(settings, "b", ids=[])
    assert run_names(settings) == ["a", "b"]
