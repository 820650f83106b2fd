import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import abo
from abo_avalanche.rate import Pacer, open_pacer, shared
from abo_avalanche.rate.controllers import CpuReading, Throttle, control_insertion_rate
from abo_avalanche.rate.monitoring import open_monitor
from abo_avalanche.resizer import wanted_nodes
from abo_core.settings import BigtableSettings
from abo_recommend.table.layout import DTYPES
from benchmarks import simulation
from tests.support.runs import publish_run


@pytest.mark.parametrize(
    ("rate", "cpu", "expected"),
    [
        (1000, 50, 800),
        (1000, 100, 1),
        (1000, 40, 1000),
        (1000, 35, 1000),
        (1000, 34, 1006),
        (1000, 30, 1010),
        (1000, 29, 1033),
        (7490, 10, 7500),
        (7499, 31, 7500),
        (9000, 37, 9000),
    ],
)
def test_algorithm_1(rate, cpu, expected):
    assert control_insertion_rate(rate, cpu, nodes=3, workers=4) == expected


def test_algorithm_1_steps_once_for_each_new_reading_and_for_each_worker():
    throttle = Throttle(controller="paper", period=60)
    for now in (1000, 1030, 1060):
        throttle.adjust(now, [CpuReading(700, 90, 3), CpuReading(760, 20, 3)], workers=4)
    assert throttle.rate == 3000 + 4 * 60


@pytest.mark.parametrize("controller", ["paper", "predictive"])
def test_without_readings_the_rate_holds_and_then_falls(controller):
    throttle = Throttle(controller=controller, period=60, rate=9000, nodes=3)
    throttle.adjust(1000, [CpuReading(800, 1, 3)], workers=1)
    before = throttle.rate
    throttle.adjust(1350, [], workers=1)
    assert throttle.rate == before > 6000
    throttle.adjust(1500, [], workers=1)
    assert throttle.rate == pytest.approx(3000)


@pytest.mark.parametrize("start", simulation.STARTS)
def test_the_default_controller_beats_algorithm_1(start):
    found = simulation.compare(3, 10, start, range(8))
    assert found["predictive over"] <= found["paper over"]
    assert found["predictive"] <= min(1.15 * found["shortest"], found["paper"])


def test_any_readings_give_a_rate_within_bounds():
    rng = random.Random(0)
    for _ in range(30):
        throttle = Throttle(controller="predictive", period=60)
        for minute in range(10, 70):
            nodes = rng.choice([1, 3, 3, 3, 30])
            throttle.count(60 * minute, rng.choice([0, 60 * throttle.rate]))
            reading = CpuReading(
                60 * (minute - 4), rng.choice([0, 100, rng.uniform(0, 100)]), nodes
            )
            throttle.adjust(60 * minute, [reading], workers=2)
            assert 100 * nodes <= throttle.rate <= 10_000 * nodes


@pytest.fixture
def monitored(google, monkeypatch):
    monkeypatch.setenv("MONITORING_EMULATOR_HOST", google.address)
    return google


def minutes_of(cpu, nodes, count=10):
    now = round(time.time())
    return [(now - 60 * (3 + minute), cpu, nodes) for minute in reversed(range(count))]


def test_the_busiest_cluster_is_read_in_percent(monitored, store):
    monitored.points = {"a": minutes_of(0.2, 5), "b": minutes_of(0.5, 3), "c": []}
    with closing(open_monitor(store.table, 60)) as monitor:
        assert monitor.busiest() == [(at, 50, 3) for at, _, _ in monitored.points["b"]]


def test_an_emulator_without_monitoring_is_not_paced(settings, store):
    assert type(open_pacer(store, settings)) is Pacer


def test_loaders_together_never_exceed_the_rate(monitored, settings, store):
    def pace():
        return shared.Pace.model_validate_json(store.read_record(shared.RECORD)[1])

    def load(_):
        rows = 0
        with closing(open_pacer(store, quick)) as pacer:
            while time.monotonic() < start + 3:
                pacer.pay(50)
                rows += 50
                current = pace()
                assert (
                    sum(each.rate for each in current.loaders.values())
                    <= current.throttle.rate + 1e-6
                )
        return rows

    monitored.monitoring_is_down = True  # so the rate is a tenth of one node's
    quick = settings.model_copy(update={"bigtable": BigtableSettings(reading_seconds=2)})
    store.swap_control("default", 1, b"")
    start = time.monotonic()
    with ThreadPoolExecutor(4) as threads:
        rows = list(threads.map(load, range(4)))
    assert sum(rows) <= 1000 * (time.monotonic() - start) + 4 * 100
    assert min(rows) > 50
    assert (pace().loaders, pace().throttle.written[-1][1]) == ({}, sum(rows))


@pytest.mark.parametrize(("cpu", "low", "high"), [(0.1, 4000, 9000), (0.7, 300, 300)])
def test_a_load_takes_its_rate_from_the_cpu_load(monitored, settings, store, cpu, low, high):
    monitored.points = {"a": minutes_of(cpu, 3)}
    publish_run(settings, "a")
    throttle = shared.Pace.model_validate_json(store.read_record(shared.RECORD)[1]).throttle
    assert low <= throttle.rate <= high
    lists = 3 * 40 + 3 * 20
    assert lists + len(DTYPES) <= throttle.written[-1][1] <= lists + len(DTYPES) + 5


@pytest.mark.parametrize(
    ("nodes", "loads", "quiet_for", "expected"),
    [
        (4, [38] * 10, 99, 4),  # a load at work
        (4, [38] * 5 + [55] * 5, 99, 4),  # a spike, from which it has yet to back off
        (4, [45] * 10, 99, 8),
        (4, [45] * 10, 15, 4),
        (4, [10, 90], 15, 8),
        (20, [90], 99, 30),
        (25, [5] * 10, 99, 23),
        (4, [5] * 10, 99, 3),
        (2, [5] * 10, 99, 2),
        (4, [5] * 9 + [22], 99, 4),
        (4, [], 99, 4),
        (1, [], 99, 2),
        (50, [], 99, 45),
    ],
)
def test_wanted_nodes(nodes, loads, quiet_for, expected):
    readings = [CpuReading(0, 99, nodes + 1), *(CpuReading(0, cpu, nodes) for cpu in loads)]
    assert wanted_nodes(nodes, readings, quiet_for, BigtableSettings(min_nodes=2)) == expected


def test_resizers_change_a_cluster_at_most_once_in_ten_minutes(monitored, settings):
    publish_run(settings, "a")
    monitored.clusters = {"a": {"serve_nodes": 3}, "b": {"serve_nodes": 3}}
    lines = []
    for nodes in (3, 6):
        monitored.points = {"a": minutes_of(0.9, nodes), "b": minutes_of(0.3, 3)}
        abo.resize(once=True, on_change=lines.append, store=settings.store)
    assert lines == ["Resizing cluster a from 3 to 6 nodes."]
    assert monitored.clusters == {"a": {"serve_nodes": 6}, "b": {"serve_nodes": 3}}
    monitored.clusters["b"]["cluster_config"] = {"cluster_autoscaling_config": {}}
    with pytest.raises(abo.InputError, match="cluster b has autoscaling on"):
        abo.resize(once=True, store=settings.store)
