"""Session recommendations on a large shop: the search alone, the Python API, and HTTP."""

import gc
import random
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from abo_core.sessions.blend import NEIGHBOURS_USED
from abo_core.shop import open_shop

from abo_core.settings import Settings
from abo_core.storage.run import Run, finished_runs
from abo_recommend.sessions.index import TABLES, SessionIndex
from abo_recommend.sessions.neighbours import Neighbours, history_of
from benchmarks.common import generated_shop, print_table, run_module, scratch
from benchmarks.lookups import highest_rate, post, running_server, send_at

SIZE = 60_000_000, 1_760_000  # that of Serenade's largest data set


def main() -> None:
    files = generated_shop(*SIZE)
    last_day = max(files.events.iterdir())
    with scratch() as home:
        held_out = "--now", last_day.stem
        run_module("abo", "build", *files.arguments, *held_out, "--home", home)
        measure(home, last_day, files.name)


def measure(home: Path, day: Path, title: str) -> None:
    """Each request is a session of the day, up to one of its clicks."""
    settings = Settings.model_validate({"home": home, "serve": {"port": 0}})
    sessions = pl.read_parquet(day).group_by("session_id", maintain_order=True).agg("item_id")
    asked = [
        clicks[max(0, shown - 100) : shown]
        for clicks in sessions["item_id"].sample(30_000, seed=0).to_list()
        for shown in range(1, min(len(clicks), 400) + 1)
    ]
    random.Random(0).shuffle(asked)
    gc.disable()

    def percentiles(predict: Callable[[list[str]], object]) -> list[str]:
        seconds = []
        for clicks in asked[:20_000]:
            start = time.perf_counter()
            predict(clicks)
            seconds.append(time.perf_counter() - start)
        return [f"{1000 * own:.2f}" for own in np.quantile(seconds, [0.5, 0.9, 0.99])]

    run = Run(finished_runs(home / "retailers" / settings.retailer / "runs")[-1])
    index = SessionIndex.of(*(pl.read_parquet(run.folder / name) for name in TABLES))
    search = Neighbours(settings.sessions.recent, settings.sessions.neighbours)

    def similar(clicks: list[str]) -> list[str]:
        numbers = index.numbers(history_of(clicks))
        return index.ids(search.best(index, numbers, NEIGHBOURS_USED, 2)[0])

    rows = [["Milliseconds", "p50", "p90", "p99"], ["Similar sessions", *percentiles(similar)]]
    with open_shop(settings) as shop:
        shop.sessions.warm_up(wait=None)
        rows.append(["The blend, from the store", *percentiles(shop.sessions.recommend)])
    print_table(f"Sessions on {title}; an index of {_gigabytes(index):.2f} GB", rows)

    requests = [post("recommendations/session", {"item_ids": own, "limit": 20}) for own in asked]
    with running_server(settings) as address:
        send_at(address, requests[-5000:], 250)  # meanwhile the index loads
        held = highest_rate(
            lambda rate: send_at(address, random.sample(requests, 10 * rate), rate), 1000, 3.5
        )
    print(f"Highest rate that the default server held with p90 under 3.5 ms: {held:,}/s")
    gc.enable()


def _gigabytes(index: SessionIndex) -> float:
    return sum(own.nbytes for own in index) / 1e9
