"""The cost model of Marton, Kardkovács and Éberhardt, for the live layer and lookups.

A system is near real time if a period's records take less than the period to process, and if each
of N clients at once is answered within the latency limit L, so within L / N of one server's time.
"""

import math
from datetime import timedelta

from pydantic import BaseModel, Field

from abo_core.domain.sections import Duration, Section

BUSY = 0.7  # the share of a core that is planned for
_READS_PER_LOOKUP, _ROWS_PER_PRODUCT = 2, 4
# A node's rows per second. Lookups get a quarter of them, and a load what is left up to 40%.
_ROWS_PER_NODE, _LOOKUP_SHARE, _LOAD_SHARE = 10_000, 0.25, 0.15


class Demand(Section):
    events_per_second: float = Field(1000, ge=0)  # at the peak
    lookups_per_second: float = Field(400, ge=0)
    record_bytes: float | None = Field(None, gt=0)  # in the queue; measured by default
    period: Duration = timedelta(seconds=5)
    clients: int = Field(50, ge=1)
    latency_ms: float = Field(150, gt=0)
    products: int = Field(0, ge=0)
    load_within: Duration = timedelta(hours=4)


class Costs(BaseModel):
    """Seconds and bytes for one event or lookup."""

    intake: float
    worker: float
    redis: float  # with the event's later expiry
    lookup: float | None  # unknown until something is published
    queued_bytes: float
    buffered_bytes: float  # in a worker, until it is archived
    state_bytes: float  # in Redis, until it expires


class Capacity(BaseModel):
    demand: Demand
    costs: Costs
    cores: int
    queue_bytes: float
    buffer_bytes: float
    redis_bytes: float
    seconds_per_period: float  # of one worker, which waits for Redis
    redis_load: float  # of its one core
    keeps_up: bool
    workers: int
    servers: int  # processes
    meets_latency: bool
    bigtable_nodes: int
    highest_rate: float  # events a second, with all three parts on this machine


def plan(demand: Demand, costs: Costs, expiry: timedelta, cores: int) -> Capacity:
    rate = demand.events_per_second
    period = demand.period.total_seconds()
    lookup = costs.lookup or 0
    redis_load, latency = rate * costs.redis, demand.latency_ms / 1000
    serving = rate * costs.intake + demand.lookups_per_second * lookup
    loading = _ROWS_PER_PRODUCT * demand.products / max(1, demand.load_within.total_seconds())
    rows = max(_READS_PER_LOOKUP * demand.lookups_per_second / _LOOKUP_SHARE, loading / _LOAD_SHARE)
    return Capacity(
        demand=demand,
        costs=costs,
        cores=cores,
        queue_bytes=rate * period * (demand.record_bytes or costs.queued_bytes),
        buffer_bytes=rate * period * costs.buffered_bytes,
        redis_bytes=rate * expiry.total_seconds() * costs.state_bytes,
        seconds_per_period=rate * period * (costs.worker + costs.redis),
        redis_load=redis_load,
        keeps_up=redis_load < 1,
        workers=_at_least_one(rate * (costs.worker + costs.redis) / BUSY),
        servers=_at_least_one(max(serving / BUSY, demand.clients * lookup / latency)),
        meets_latency=lookup <= latency,
        bigtable_nodes=_at_least_one(rows / _ROWS_PER_NODE),
        highest_rate=_highest_rate(costs, cores),
    )


def _highest_rate(costs: Costs, cores: int) -> float:
    """Return the highest rate of events, by mean value analysis of a closed queueing network.

    Each core's process works, then queues for the one Redis.
    """
    rate = at_redis = 0.0
    for processes in range(1, cores + 1):
        waiting = costs.redis * (1 + at_redis)
        rate = processes / (costs.intake + costs.worker + waiting)
        at_redis = rate * waiting
    return rate


def _at_least_one(needed: float) -> int:
    return max(1, math.ceil(needed))
