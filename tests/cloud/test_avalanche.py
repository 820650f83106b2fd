"""Loads into Bigtable, by this process and by Beam, beside a real server."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

import abo
from abo_avalanche.load import Load
from abo_avalanche.publish import publish
from abo_avalanche.rate import Pacer
from abo_avalanche.rows import Encoder, summarise
from abo_core.errors import AboError, HeldError, InputError
from abo_core.settings import PublishSettings
from abo_core.storage import control
from abo_core.stores import open_store
from abo_serving.app import create_app
from tests.support.runs import Reader, make_run, numbered, publish_run
from tests.support.servers import repeating, running_server, wait_until
from tests.support.shops import visits_of

SHOP, IDS = "default", numbered(40)
PERMISSION_DENIED = 7


@pytest.fixture(params=[None, "FnApiRunner"])
def loading(settings, request, monkeypatch):
    monkeypatch.setattr("abo_avalanche.beam_steps._MOST_PRODUCTS_IN_ONE_TASK", 0)
    chosen = PublishSettings(runner=request.param, keep_runs=20)
    return settings.model_copy(update={"publish": chosen})


def run_of(results):
    """The one run that all these results came from."""
    assert not any(result["fallback"] for result in results)
    items = [item for result in results for item in result["items"]]
    (name,) = {item[field][0] for item in items for field in ("title", "source")}
    return name


def live_run(store):
    return run_of(Reader(store, SHOP).lookup([*IDS, "f3"], fields=["title"])["results"])


def test_both_loaders_write_what_the_embedded_store_holds(loading, store):
    embedded = loading.model_copy(update={"store": None, "publish": PublishSettings()})
    run = make_run(loading, "a", parts=3)
    with open_store(embedded) as sqlite:
        publish(run, sqlite, embedded)
        generation = publish(run, store, loading)
        for placement in ("also_viewed", "bought_together", "alternatives"):
            ours, theirs = (
                Reader(backend, SHOP).lookup(
                    [*IDS, "f1", "?"], placement=placement, fields=["price"]
                )
                for backend in (store, sqlite)
            )
            assert json.dumps(ours) == json.dumps(theirs).replace(theirs["generation"], generation)


def test_histories_are_published_and_erased(loading):
    where = {"config": loading.model_dump(exclude_defaults=True)}
    abo.build(visits_of("a b", "a b", "a", "a", event="purchase"), **where)
    client = create_app(loading).test_client()
    headers = {"Authorization": f"Bearer {abo.create_key('shop', **where)}"}

    def first(user_id):
        path = f"/v1/recommendations?placement=discover&user_id={user_id}"
        return client.get(path, headers=headers).json["items"][0]["reason"]

    assert first("u2") == first("u3") == "because you bought a"
    abo.forget_user("u2", **where)
    assert (first("u2"), first("u3")) == ("popular now", "because you bought a")


def test_the_switch_waits_for_the_replicas(google, loading, store):
    publish_run(loading, "a")
    google.replicated.clear()
    google.calls.clear()
    with ThreadPoolExecutor() as thread:
        done = thread.submit(publish_run, loading, "b")
        try:
            wait_until(lambda: google.calls.count("CheckConsistency") >= 2, 60)
            assert live_run(store) == "a"
        finally:
            google.replicated.set()
        assert done.result()
    assert "MutateRows" not in google.calls[google.calls.index("GenerateConsistencyToken") :]
    assert live_run(store) == "b"


def test_one_row_that_is_never_acknowledged_stops_the_switch(google, loading, store):
    publish_run(loading, "a")
    google.entry_code = lambda entry: PERMISSION_DENIED * entry.row_key.endswith(b"/f7")
    with pytest.raises(AboError, match="1 rows were not written") as error:
        publish_run(loading, "b")
    assert "\n" not in str(error.value)
    assert (live_run(store), control.status(store, SHOP).loading) == ("a", None)


def test_a_run_that_lacks_a_file_is_not_switched_to(loading, store):
    publish_run(loading, "a")
    run = make_run(loading, "b", parts=2)
    run.parts("lists/alternatives")[1].unlink()
    with pytest.raises(InputError, match="20 rows of list/alternatives for 40 products"):
        publish(run, store, loading)
    assert live_run(store) == "a"


def test_a_rollback_cancels_the_load(google, loading, store):
    publish_run(loading, "a")
    publish_run(loading, "b")
    google.before["MutateRows"] = lambda _: google.before.clear() or control.rollback(store, SHOP)
    with pytest.raises(HeldError, match="cancelled"):
        publish_run(loading, "c")
    assert live_run(store) == "a"


def test_any_task_can_be_replayed_at_any_time(settings, store, no_grace):
    for name in "abc":
        publish_run(settings, name)
    run = make_run(settings, "d", parts=2)
    generation = control.claim(store, SHOP, summarise(run.manifest), lambda record: None)
    load = Load(
        settings, run, generation, control.dead_generations(control.read_control(store, SHOP))
    )

    def write_all():
        batches = (batch for file in load.files()[::-1] for batch in Encoder(run).batches(file))
        return sum((load.write(store, Pacer(), batch) for batch in batches), Counter())

    for _ in range(2):
        written = write_all()
        load.sweep(store, Pacer(), *load.sweeps())
        assert live_run(store) == "c"
    for _ in range(2):
        load.finish(store, written)
        assert control.status(store, SHOP).previous.run_id == "c"
    publish_run(settings, "e")
    list(store.prune(SHOP, load.dead))
    with pytest.raises(HeldError):
        write_all()
    assert live_run(store) == "e"
    control.rollback(store, SHOP)
    with pytest.raises(AboError):
        control.rollback(store, SHOP)
    assert live_run(store) == "d"


_LOADER = """
import sys
from pathlib import Path
from abo_avalanche.publish import publish
from abo_core.settings import Settings
from abo_core.storage import control
from abo_core.storage.run import Run
from abo_core.stores import open_store

control.RETIRED_GRACE_MS = 0  # the worst case for readers
with open_store(settings := Settings.model_validate_json(sys.stdin.read())) as store:
    publish(Run(Path(sys.argv[1])), store, settings)
"""


@pytest.mark.long
def test_five_killed_loads_in_a_row(google, settings, store):
    def look_up():
        body = {"item_ids": [*IDS[:15], "f3"], "fields": ["title"]}
        return run_of(server.request("/v1/recommendations/batch", body)[1]["results"])

    def stays_live():
        assert look_up() == "b"

    for name in "ab":
        publish_run(settings, name)
    run = make_run(settings, "c", parts=2)
    with running_server(
        settings.home, store=settings.store, cache_mb=0, deadline_ms=9000
    ) as server:
        with repeating(stays_live):
            for fatal in (0, 2, 3, 8, 12):
                command = [sys.executable, "-c", _LOADER, run.folder]
                loader = subprocess.Popen(command, stdin=subprocess.PIPE, text=True)
                writes = count()

                def kill(_, loader=loader, writes=writes, fatal=fatal):
                    if next(writes) == fatal:
                        loader.kill()

                google.before["MutateRows"] = kill
                loader.communicate(settings.model_dump_json(exclude_defaults=True), 60)
                assert loader.returncode == -signal.SIGKILL
        google.before.clear()
        assert control.status(store, SHOP).previous.run_id == "a"
        with repeating(look_up):
            publish(run, store, settings)
            wait_until(lambda: look_up() == "c")


def test_a_paused_store_gets_cached_lists_and_the_fallback(settings, bigtable_emulator):
    def look_up(item_id):
        # Of a placement that the server does not read ahead.
        query = f"item_id={item_id}&placement=alternatives"
        code, answer = server.request(f"/v1/recommendations?{query}")
        assert (code, answer["generation"], len(answer["items"])) == (200, generation, 5)
        return "fallback" if answer["fallback"] else "list"

    generation = publish_run(settings, "a")
    with running_server(settings.home, store=settings.store) as server:
        wait_until(lambda: look_up(IDS[0]) == "list")
        os.kill(bigtable_emulator.process.pid, signal.SIGSTOP)
        try:
            with ThreadPoolExecutor(80) as clients:
                outcomes = list(clients.map(look_up, IDS * 4))
            assert outcomes == (["list"] + ["fallback"] * 39) * 4
            assert server.request("/readyz")[0] == 200
        finally:
            os.kill(bigtable_emulator.process.pid, signal.SIGCONT)
        wait_until(lambda: look_up(IDS[1]) == "list")
