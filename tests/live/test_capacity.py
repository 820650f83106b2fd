from datetime import timedelta

import pytest

import abo
from abo_streaming.capacity import Costs, Demand, plan
from tests.support.shops import visits_of

COSTS = Costs(
    intake=2e-5,
    worker=3e-5,
    redis=1e-4,
    lookup=1e-3,
    queued_bytes=100,
    buffered_bytes=400,
    state_bytes=1000,
)


def test_the_model_by_hand():
    demand = Demand(events_per_second=6000, lookups_per_second=2000, products=70_000_000)
    found = plan(demand, COSTS, timedelta(hours=1), cores=2)
    assert (found.queue_bytes, found.buffer_bytes, found.redis_bytes) == (3e6, 12e6, 21.6e9)
    assert found.seconds_per_period == pytest.approx(3.9)
    assert (found.keeps_up, found.workers, found.servers, found.bigtable_nodes) == (True, 2, 4, 13)
    # Alone, a process waits for Redis two thirds of its time, so the second finds that queue.
    assert found.highest_rate == pytest.approx(2 / (5e-5 + 1e-4 * (1 + 2 / 3)))


def test_what_no_number_of_workers_or_servers_can_do():
    demand = Demand(events_per_second=20_000, clients=100, latency_ms=0.5)
    found = plan(demand, COSTS, timedelta(hours=1), cores=1)
    assert (found.keeps_up, found.meets_latency, found.servers) == (False, False, 200)
    assert found.highest_rate == pytest.approx(1 / 1.5e-4)


def test_costs_are_measured_without_touching_the_shop(has_redis, tmp_path, monkeypatch):
    monkeypatch.setattr("abo.costs._EVENTS", 2000)
    abo.build(visits_of("a b"), home=tmp_path)
    found = abo.capacity({"events_per_second": 10}, home=tmp_path)
    assert all(cost > 0 for _, cost in found.costs)
    assert (found.demand.products, found.keeps_up) == (2, True)
    assert (abo.list_keys(home=tmp_path), list(tmp_path.rglob("archive"))) == ([], [])
