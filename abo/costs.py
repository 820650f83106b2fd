"""Measuring what an event and a lookup cost, by running the real parts on made-up events.

The events go to a Redis and a home that are started for the purpose.
"""

import json
import random
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

from abo.local_redis import local_redis
from abo_core.errors import NotPublishedError
from abo_core.live.connection import connect
from abo_core.live.messages import EVENTS_PER_MESSAGE, Message
from abo_core.live.queues import open_queue
from abo_core.live.state import LiveState
from abo_core.settings import LiveSettings, ServeSettings, Settings
from abo_core.settings.home import Home
from abo_core.storage.access import create_key
from abo_core.storage.shoppers import Shoppers
from abo_core.stores import open_store
from abo_recommend.local import answer_here
from abo_recommend.query import Options, Query
from abo_serving.app import create_app
from abo_streaming.capacity import Costs
from abo_streaming.processor import Processor

_EVENTS, _LOOKUPS = 100_000, 500  # Redis looks a seventh faster while it holds little
_PRODUCTS, _AT_ONCE, _MEAN_VISIT = 50_000, 500, 6


def made_up_events(seed: int) -> Iterator[dict[str, str]]:
    """Yield synthetic events for popular and nearby products.

    Visits have six events on average, and hundreds are under way at once.
    """
    rng = random.Random(seed)
    popularity = list(accumulate(1 / n for n in range(10, _PRODUCTS + 10)))
    visits = [("", 0)] * _AT_ONCE
    while True:
        place = rng.randrange(_AT_ONCE)
        if not visits[place][0] or rng.random() < 1 / _MEAN_VISIT:
            visits[place] = (
                f"{rng.getrandbits(64):x}",
                rng.choices(range(_PRODUCTS), cum_weights=popularity)[0],
            )
        visitor, centre = visits[place]
        item = centre + rng.randrange(20)
        event = rng.choices(["view", "cart", "purchase"], [85, 10, 5])[0]
        yield {"session_id": visitor, "item_id": f"sku-{item}", "event": event}


def measure_costs(settings: Settings) -> Costs:
    with (
        tempfile.TemporaryDirectory(prefix="abo-") as folder,
        local_redis(Path(folder)) as (url, _),
    ):
        live = LiveSettings(redis=url, feedback=settings.live.feedback)
        for_events = Settings.model_validate(
            {"home": folder, "live": live, "sessions": {"enabled": False}}
        )
        # With the live layer if the shop has one, but never on the shop's own Redis.
        for_lookups = settings.model_copy(
            update={"live": live if settings.live.redis else LiveSettings()}
        )
        return Costs(lookup=_lookup_cost(for_lookups), **_event_costs(for_events))


def _lookup_cost(settings: Settings) -> float | None:
    try:
        popular = answer_here(
            settings, Query((), Options("popular", 100), is_listing=True)
        ).as_dict()
        ids = [item["item_id"] for item in popular["items"]] or ["unknown"]
    except NotPublishedError:
        return None
    client = create_app(settings.model_copy(update={"serve": ServeSettings()})).test_client()

    def look_up() -> None:
        for item_id in random.Random(0).choices(ids, k=_LOOKUPS):
            client.get("/v1/recommendations", query_string={"item_id": item_id})

    return min(_cpu_seconds(look_up) for _ in range(2)) / _LOOKUPS


def _event_costs(settings: Settings) -> dict[str, float]:
    user_key = Shoppers.of(Home(settings.home, settings.retailer)).key
    with open_store(settings) as store:
        key = create_key(store, settings.retailer, "measuring", "write", user_key)
    client, events = create_app(settings).test_client(), made_up_events(0)
    redis, messages = connect(settings.live, timeout=60), list[bytes]()

    def bodies(count: int) -> list[str]:
        return [
            json.dumps(list(islice(events, EVENTS_PER_MESSAGE)))
            for _ in range(count // EVENTS_PER_MESSAGE)
        ]

    def post(bodies: list[str]) -> None:
        for body in bodies:
            client.post("/v1/events", data=body, headers={"Authorization": f"Bearer {key}"})

    def drain() -> None:
        for _ in range(2):  # the first read of all makes the group
            while batch := queue.receive(0):
                processor.process(batch)
                messages.extend(batch)
        processor.flush()
        queue.acknowledge()

    with closing(open_queue(settings.live)) as queue, closing(Processor(settings)) as processor:
        post(bodies(2000))  # to load the kernels and scripts
        drain()
        messages.clear()
        prepared, before = bodies(_EVENTS), redis.info()
        start = time.perf_counter()
        costs = {"intake": _cpu_seconds(lambda: post(prepared)), "worker": _cpu_seconds(drain)}
        costs["state_bytes"] = redis.info()["used_memory"] - before["used_memory"]
        later = time.time() + settings.live.expiry.total_seconds()
        state = LiveState(redis, settings.live, settings.retailer)
        costs["worker"] += _cpu_seconds(lambda: state.expire(later, most=_EVENTS))
        # All the waiting, since Redis answers nobody while it syncs its file either.
        costs["redis"] = time.perf_counter() - start - costs["intake"] - costs["worker"]
    costs["queued_bytes"] = sum(map(len, messages))
    tracemalloc.start()
    held = list(map(Message.model_validate_json, messages))
    costs["buffered_bytes"] = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    count = sum(len(message.events) for message in held)
    return {name: total / count for name, total in costs.items()}


def _cpu_seconds(work: Callable[[], Any]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start
