"""Session recommendations on a large shop: the search alone, the Python API, and HTTP."""

import gc
import random
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from abo_core.settings import Settings
from abo_core.stores import open_store
from abo_recommend.query import Query
from abo_recommend.recommender import Recommender
from abo_recommend.sessions.index import SessionIndex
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
    """Measure latency. Each request is one of the day's sessions, up to one of its clicks."""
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
        return [f"{1000 * value:.2f}" for value in np.quantile(seconds, [0.5, 0.9, 0.99])]

    with open_store(settings) as store, scratch() as folder:
        recommender = Recommender(store, settings, folder, polls=True)
        context = recommender.context(wait=600)
        index, overlay = context.generation.session_blend().sessions.index, context.overlay
        search = Neighbours(settings.sessions.recent, settings.sessions.neighbours)

        def similar(clicks: list[str]) -> object:
            history = list(map(overlay.find, history_of(clicks)))
            return search.best(index, overlay.catalog, history, 2)

        def blended(clicks: list[str]) -> object:
            return recommender.answer(Query(clicks, is_session=True)).as_json()

        rows = [["Milliseconds", "p50", "p90", "p99"], ["Similar sessions", *percentiles(similar)]]
        rows.append(["The blend, from the store", *percentiles(blended)])
    print_table(f"Sessions on {title}; an index of {_gigabytes(index):.2f} GB", rows)

    requests = [
        post("recommendations/session", {"item_ids": clicks, "limit": 20}) for clicks in asked
    ]
    with running_server(settings) as address:
        send_at(address, requests[-5000:], 250)  # meanwhile the index loads
        held = highest_rate(
            lambda rate: send_at(address, random.sample(requests, 10 * rate), rate), 1000, 3.5
        )
    print(f"Highest rate that the default server held with p90 under 3.5 ms: {held:,}/s")
    gc.enable()


def _gigabytes(index: SessionIndex) -> float:
    return sum(array.nbytes for array in index) / 1e9
