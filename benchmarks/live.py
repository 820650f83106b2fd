"""The live layer: events a second, the time until a lookup changes, and `abo capacity`'s forecast.

The server, two stream workers, Redis (which syncs every write) and the clients share the machine.
"""

import json
import multiprocessing
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count, islice
from typing import Any
from urllib.request import Request, urlopen

import numpy as np
import polars as pl

import abo
from abo.costs import made_up_events
from abo.local_redis import local_redis
from abo_core.live.connection import connect
from abo_core.live.messages import EVENTS_PER_MESSAGE
from abo_core.live.queues import stream_key
from abo_core.settings import Settings
from benchmarks.common import print_table, scratch
from benchmarks.lookups import Address, post, running_server, send_at

SECONDS, EXPIRY = 40, "20s"  # so that in the second half events expire as fast as they come
HELD_LAG = 1.0  # seconds from the last post until the queue is read


class LiveShop:
    def __init__(self, address: Address, key: str, settings: Settings) -> None:
        self._address, self._key, self._live = address, key, settings.live
        self._redis = connect(settings.live, timeout=60)

    def offer(self, rate: int) -> float:
        """Post events at this rate, and return the seconds that the workers lag at the end."""
        events, per_second = made_up_events(rate), rate // EVENTS_PER_MESSAGE
        requests = [
            post("events", list(islice(events, EVENTS_PER_MESSAGE)), self._key)
            for _ in range(per_second * SECONDS)
        ]
        start = time.perf_counter()
        if failed := send_at(self._address, requests, per_second).failed:
            raise SystemExit(f"{failed} posts were refused")
        while self._is_behind():
            time.sleep(0.01)
        return time.perf_counter() - start - SECONDS

    def delays(self, stop: threading.Event, seconds: list[float]) -> None:
        """Measure the time from posting two shoppers' views until one product lists the other."""
        for number in count():
            if stop.wait(0.1):
                return
            one, other = f"probe-{number}-a", f"probe-{number}-b"
            start = time.perf_counter()
            self._ask(
                "events",
                [
                    {"session_id": shopper, "item_id": item}
                    for shopper in (one, other)
                    for item in (one, other)
                ],
            )
            while other not in self._ask(f"recommendations?item_id={one}"):
                time.sleep(0.005)
            seconds.append(time.perf_counter() - start)

    def _ask(self, route: str, content: Any = None) -> str:
        url = "http://{}:{}/v1/{}".format(*self._address, route)
        body = content and json.dumps(content).encode()
        with urlopen(Request(url, body, {"Authorization": f"Bearer {self._key}"})) as answer:
            return answer.read().decode()

    def _is_behind(self) -> bool:
        stream = stream_key(self._live)
        newest = self._redis.xinfo_stream(stream)["last-generated-id"]
        return self._redis.xinfo_groups(stream)[0]["last-delivered-id"] != newest


@contextmanager
def live_shop() -> Iterator[LiveShop]:
    with scratch() as home, local_redis(home / "redis") as (url, _):
        past = pl.DataFrame(islice(made_up_events(0), 100_000))
        abo.build(past.with_columns(timestamp=pl.lit("2025-03-03")), home=home)
        live = {"redis": url, "expiry": EXPIRY, "trending_window": EXPIRY}
        config = {"home": home, "live": live, "serve": {"port": 0, "workers": 1}}
        context = multiprocessing.get_context("spawn")
        workers = [context.Process(target=partial(abo.stream, config=config)) for _ in range(2)]
        for worker in workers:
            worker.start()
        try:
            settings, key = Settings.model_validate(config), abo.create_key("bench", config=config)
            with running_server(settings) as address:
                yield LiveShop(address, key, settings)
        finally:
            for worker in workers:
                worker.terminate()
                worker.join()


def main() -> None:
    with live_shop() as shop:
        stop, seconds = threading.Event(), list[float]()
        (probe := threading.Thread(target=shop.delays, args=(stop, seconds))).start()
        shop.offer(3000)
        stop.set()
        probe.join()
    delays = [f"{1000 * delay:.0f}" for delay in np.quantile(seconds, [0.5, 0.95, 1])]
    rows = [["Probes", "p50, ms", "p95", "max"], [len(seconds), *delays]]
    print_table("From an event to a changed lookup, at 3,000 events a second", rows)

    rows = [["Events a second", "Seconds behind at the end"]]
    for rate in count(6000, 1000):
        with live_shop() as shop:
            rows.append([f"{rate:,}", f"{max(0, lag := shop.offer(rate)):.2f}"])
        if lag > HELD_LAG:
            break
    print_table(f"Posting for {SECONDS} seconds, with an expiry of {EXPIRY}", rows)
    with scratch() as home:
        print(f"\nabo capacity foresees {abo.capacity(home=home).highest_rate:,.0f} a second.")
