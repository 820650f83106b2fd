"""Every command and route, on a tiny shop and on the largest kind that gets every model."""

import random
import re
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from http.cookiejar import CookieJar
from json import dumps
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

import polars as pl

import abo
from abo.local_redis import local_redis
from benchmarks.common import generated_shop, print_table, run_module, scratch, timed

SHOPS = (3000, 80), (2_000_000, 150_000)  # events and products
_SEED, _REQUESTS = 2028, 9


def commands(folder: Path, item: str) -> Iterator[tuple[str, float]]:
    given = ["--events", folder / "events.csv", "--catalog", folder / "catalog.csv"]
    for name, *words in (
        ["check", *given],
        ["train", *given],
        ["publish"],
        ["status"],
        ["show", item],
        ["export", "--out", folder / "lists.csv"],
        ["export --users", folder / "events.csv", "--out", folder / "users.csv"],
        ["report"],
        ["hide", item],
        ["unhide", item],
        ["rerank"],
        ["rollback"],
        ["keys create", "timed"],
        ["forget-user", "nobody"],
        ["evaluate", *given],
        ["evaluate --sessions", *given],
        ["evaluate --shoppers", *given],
        ["tune --trials 1", *given, "--out", folder / "tuned.toml"],
        ["capacity"],
    ):
        yield f"`abo {name}`", run_module("abo", *name.split(), *words, "--home", folder)[0]


def routes(folder: Path, ids: list[str]) -> Iterator[tuple[str, float]]:
    """Yield each route's median time over a few requests, each for different products."""
    rng, headers = random.Random(0), {"Authorization": f"Bearer {abo.create_key('x', home=folder)}"}
    client = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))

    headers["User-Agent"] = "Mozilla/5.0"  # tracking ignores scripts
    track_key = abo.create_key("pages", role="track", home=folder)
    users = pl.read_csv(folder / "events.csv")["user_id"].drop_nulls().to_list()

    def some(count: int) -> list[str]:
        return rng.choices(ids, k=count)

    def ask(path: str, given: Any) -> None:
        is_post = path.startswith("POST")
        address = url + path.split()[1] + ("" if is_post else f"?{urlencode(given)}")
        client.open(Request(address, dumps(given).encode() if is_post else None, headers)).read()

    asked = {
        "GET /v1/recommendations": lambda: {"item_id": some(1)[0], "fields": "title,price"},
        "GET /v1/recommendations for a user": lambda: {
            "placement": "for_you",
            "user_id": rng.choice(users),
        },
        "POST /v1/track": lambda: {
            "key": track_key,
            "session_id": "s",
            "events": [{"event": "view", "item_id": item_id} for item_id in some(20)],
        },
        "POST /v1/recommendations/batch": lambda: {"item_ids": some(500), "fields": "title"},
        "POST /v1/recommendations/session": lambda: {"item_ids": some(10)},
        "POST /v1/events": lambda: [
            {"session_id": "s", "item_id": item_id} for item_id in some(1000)
        ],
        "POST /v1/items": lambda: [{"item_id": item_id, "price": 5} for item_id in some(1000)],
        "POST /v1/hidden": lambda: {"hide": some(1)},
        **{
            f"GET {path}": dict
            for path in ("/v1/hidden", "/v1/widget.js", "/readyz", "/metrics", "/openapi.json")
        },
        **{
            f"GET /console/{page}": dict
            for page in ("", "earnings", "experiment", "data", "builds", "widget", "log")
        },
        "GET /console/search": lambda: {"q": some(1)[0]},
        "GET /console/product": lambda: {"id": some(1)[0]},
        "GET /console/rules": lambda: {"action": "boost", "products.item_ids": some(1)[0]},
        "GET /console/compare": dict,
    }
    command = [sys.executable, "-m", "abo", "serve", "--console", "--workers=1", "--port=0"]
    with local_redis(folder / "redis") as (redis, _):
        (folder / "live.toml").write_text(f'live.redis = "{redis}"')
        command += [f"--home={folder}", f"--config={folder / 'live.toml'}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                seconds, lines = timed(lambda: server.stdout.readline() + server.stdout.readline())
                yield "`abo serve`, until ready", seconds
                url, login = re.findall(r"http://\S+[^.\s]", lines)
                client.open(login).read()
                for path, given in asked.items():
                    runs = (timed(partial(ask, path, given())) for _ in range(_REQUESTS))
                    yield f"`{path}`", median(seconds for seconds, _ in runs)
            finally:
                server.terminate()


def main() -> None:
    rows: dict[str, list[str]] = {}
    for events, products in SHOPS:
        shop = generated_shop(events, products, _SEED)
        with scratch() as folder:
            pl.read_parquet(shop.events).write_csv(folder / "events.csv")
            (catalog := pl.read_parquet(shop.catalog or "")).write_csv(folder / "catalog.csv")
            ids = catalog["item_id"].to_list()
            rows.setdefault("Seconds", []).append(shop.name)
            for name, seconds in commands(folder, ids[0]):
                rows.setdefault(name, []).append(f"{seconds:.3g}")
            abo.publish(home=folder)  # so that there is a generation to compare with
            for name, seconds in routes(folder, ids):
                rows.setdefault(name, []).append(f"{seconds:.2g}")
    print_table("Every interface", [[name, *cells] for name, cells in rows.items()])
