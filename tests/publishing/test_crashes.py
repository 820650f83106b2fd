"""Publishers that die, race or have the wrong time, as real processes beside a real server."""

import itertools
import multiprocessing
import os
import signal
import sqlite3
import sys
import time

import pytest

import abo
from abo_avalanche.publish import publish
from abo_core.errors import AboError, HeldError
from abo_core.storage import control
from abo_core.storage.control import rollback, status
from abo_core.storage.run import Run
from abo_core.stores import open_store
from tests.support.runs import make_run, numbered, publish_run
from tests.support.servers import repeating, running_server, wait_until

SHOP = "default"
IDS = numbered(40)
SHIFTS = {"a": 0, "b": 1, "c": 2, "d": 3, "e": 4}

processes = multiprocessing.get_context("forkserver")
# Each publisher imports this module, which without these takes longer than its publish.
processes.set_forkserver_preload(["pytest", "tests.support.runs", "tests.support.servers"])


def publisher(settings, folder, *, die_at=None, pause=None, clock_error=0):
    """Runs in its own process. It can die inside its nth transaction, or pause halfway."""
    control.RETIRED_GRACE_MS = 0  # the worst case for readers
    true_time, connect, commits = time.time, sqlite3.connect, itertools.count()
    time.time = lambda: true_time() + clock_error

    def trace(statement):
        if statement == "COMMIT" and next(commits) == die_at:
            os.kill(os.getpid(), signal.SIGKILL)

    def traced_connect(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_trace_callback(trace)
        return db

    def progress(step, done):
        nonlocal pause
        if pause and done > 0.4:
            pause.send("paused")
            pause.recv()
            pause = None

    sqlite3.connect = traced_connect
    try:
        with open_store(settings) as store:
            publish(Run(folder), store, settings, progress=progress)
    except AboError as error:
        sys.exit(error.exit_code)


class Shop:
    def __init__(self, settings, server):
        self.settings, self.server = settings, server
        self.runs = {name: make_run(settings, name, shift=SHIFTS[name]) for name in SHIFTS}
        self.seen = {}  # the run that each generation answered from

    def start(self, name, **options):
        arguments = (self.settings, self.runs[name].folder)
        process = processes.Process(target=publisher, args=arguments, kwargs=options, daemon=True)
        process.start()
        return process

    def start_paused(self, name, **options):
        """Returns a function that lets the publisher go on and gives its exit code."""
        ours, theirs = processes.Pipe()
        process = self.start(name, pause=theirs, **options)
        theirs.close()
        ours.recv()

        def resume():
            ours.send("go on")
            return exit_code(process)

        return resume

    def look_up(self, *others):
        """Check that an answer is whole and from one run, and return that run's name."""
        body = {"item_ids": [*IDS[:20], *others], "fields": ["title"]}
        code, answer = self.server.request("/v1/recommendations/batch", body)
        assert code == 200
        results = answer["results"]
        assert [result["fallback"] for result in results] == [False] * 20 + [True] * len(others)
        (name,) = {item["title"][0] for result in results for item in result["items"]}
        for number, result in enumerate(results[:20]):
            first = number + SHIFTS[name] + 1
            assert [item["item_id"] for item in result["items"]] == IDS[first : first + 5]
            assert {item["source"] for item in result["items"]} == {f"{name} also_viewed"}
        assert self.seen.setdefault(answer["generation"], name) == name
        return name

    def live_run(self):
        live = abo.status(home=self.settings.home).live.generation
        wait_until(
            lambda: (
                self.server.request("/v1/recommendations?item_id=x")[1].get("generation") == live
            )
        )
        return self.look_up("unknown")


def exit_code(process):
    process.join(60)
    return process.exitcode


@pytest.fixture
def shop(settings):
    settings = settings.model_copy(
        update={"publish": settings.publish.model_copy(update={"keep_runs": 10})}
    )
    publish_run(settings, "0")
    with running_server(settings.home) as server, open_store(settings) as store:
        shop = Shop(settings, server)
        publish(shop.runs["a"], store, settings)
        assert shop.live_run() == "a"
        with repeating(shop.look_up):
            yield shop


@pytest.mark.long
def test_kill_9_inside_every_transaction_of_a_publish(shop, store, no_grace):
    outcomes = []
    for transaction in itertools.count():
        code = exit_code(shop.start("b", die_at=transaction))
        outcomes.append((code, shop.live_run()))
        assert outcomes[-1][1] == status(store, SHOP).live.run_id
        publish(shop.runs["a"], store, shop.settings)
        assert shop.live_run() == "a"
        assert len(store.generations(SHOP)) == 2
        if code != -signal.SIGKILL:
            break
    assert outcomes[:10] == [(-signal.SIGKILL, "a")] * 10
    assert outcomes[-2:] == [(-signal.SIGKILL, "b"), (0, "b")]  # killed while pruning, then not


def test_kill_9_in_the_first_publish(settings, store):
    run = make_run(settings, "a")
    process = processes.Process(target=publisher, args=(settings, run.folder), kwargs={"die_at": 3})
    process.start()
    assert exit_code(process) == -signal.SIGKILL
    assert status(store, SHOP).live is None
    generation = publish(run, store, settings)
    assert store.generations(SHOP) == {int(generation)}


@pytest.mark.parametrize("clock_error", [0, -3600, 3600])
def test_two_publishes_with_a_rollback_between(shop, store, clock_error):
    publish(shop.runs["b"], store, shop.settings)
    resume_first = shop.start_paused("c", clock_error=clock_error)
    rollback(store, SHOP)
    resume_second = shop.start_paused("d")
    assert shop.live_run() == "a"
    assert resume_first() == HeldError.exit_code
    assert shop.live_run() == "a"
    assert resume_second() == 0
    assert shop.live_run() == "d"
    assert rollback(store, SHOP).live.run_id == "a"
    assert shop.live_run() == "a"


def test_the_later_claim_wins_whatever_the_clocks_say(shop):
    resume_first = shop.start_paused("b", clock_error=3600)
    assert exit_code(shop.start("c", clock_error=-3600)) == 0
    assert resume_first() == HeldError.exit_code
    assert shop.live_run() == "c"


def test_publishers_whose_clocks_are_an_hour_off(shop, store):
    generations = []
    for name, clock_error in [("b", 3600), ("c", -3600), ("d", 0), ("e", 3600)]:
        assert exit_code(shop.start(name, clock_error=clock_error)) == 0
        generations.append(int(status(store, SHOP).live.generation))
    assert generations == sorted(set(generations))
    assert store.generations(SHOP) == set(generations[-2:])
    wait_until(lambda: shop.look_up() == "e")


def test_many_publishes_at_once(shop, store):
    codes = dict(zip("bcde", map(exit_code, [shop.start(name) for name in "bcde"]), strict=True))
    assert set(codes.values()) <= {0, HeldError.exit_code}
    assert codes[shop.live_run()] == 0
    assert status(store, SHOP).loading is None
