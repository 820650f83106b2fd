"""Lookups a second on one core, with `wrk` on another, under `abo serve` and under Granian."""

import json
import random
import re
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import polars as pl
import tomlkit

from benchmarks.common import Files, print_table, real_shop, scratch
from benchmarks.versions import CHECKOUTS, Version

SECONDS, EVENTS_A_SECOND = 5, 500
_REQUESTS = 200_000
_FILTER = "colour != 'Black' AND category = viewed.category OR colour IN ('White', 'Blue')"
# Each line of the file is a path, or after a tab a body to post to it.
_SCRIPT = """
local requests, at = {}, 0
function init(arguments)
  for line in io.lines(arguments[1]) do
    local path, body = line:match("([^\\t]*)\\t?(.*)")
    local is_post = body ~= ""
    requests[#requests + 1] = wrk.format(is_post and "POST", path, nil, is_post and body)
  end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
"""


def wrk(url: str, lines: Sequence[str], seconds: int = SECONDS, key: str = "") -> float:
    """Return the requests a second, none of which may fail."""
    with scratch() as folder:
        (folder / "script.lua").write_text(_SCRIPT)
        (folder / "requests").write_text("\n".join(lines))
        options = (
            "-t1",
            "-c32",
            f"-d{seconds}s",
            "--timeout=10s",
            *(["-H", f"Authorization: Bearer {key}"] if key else []),
            "-s",
            folder / "script.lua",
            url,
            "--",
            folder / "requests",
        )
        report = subprocess.check_output(["taskset", "-c", "1", "wrk", *options], text=True)
    if "Non-2xx" in report or "Socket errors" in report:
        raise SystemExit(report)
    return float(re.findall(r"Requests/sec:\s*(\S+)", report)[0])


def rate(url: str, lines: Sequence[str], key: str = "") -> float:
    wrk(url, lines[::-1], seconds=3, key=key)  # to warm up
    return max(wrk(url, lines, key=key) for _ in range(3))  # a virtual machine's cores come and go


def lookups(ids: Sequence[str], with_visitors: bool = False, **options: str) -> list[str]:
    queries = (
        {"item_id": item_id, "fields": "title,price", **options}
        | ({"visitor_id": random.getrandbits(60)} if with_visitors else {})
        for item_id in random.choices(ids, k=_REQUESTS)
    )
    return [f"/v1/recommendations?{urlencode(query)}" for query in queries]


def some_rules(catalog: pl.DataFrame) -> list[dict[str, Any]]:
    """Of the largest categories and brands. Three hold on every page."""
    rng, ids = random.Random(0), catalog["item_id"]
    categories, brands = (
        catalog[name].drop_nulls().value_counts(sort=True)[name].head(40).to_list()
        if name in catalog
        else ["none"]
        for name in ("category", "brand")
    )

    def category() -> dict[str, Any]:
        return {"categories": [rng.choice(categories)]}

    rules: list[dict[str, Any]] = [{"action": "cap", "most": 3}]
    rules += [{"action": "block", "products": {"brands": [brands[-1]]}}]
    rules += [{"action": "block", "products": {"min_price_ratio": 10}}]
    for _ in range(25):
        rules.append(
            {"action": "pin", "products": {"item_ids": [rng.choice(ids)]}, "pages": category()}
        )
        rules.append({"action": "block", "products": category(), "pages": category()})
        rules.append({"action": "boost", "products": {"brands": [rng.choice(brands)]}})
        rules.append(
            {"action": "bury", "products": category() | {"same_brand": False}, "pages": category()}
        )
    return rules[:100]


@contextmanager
def posting_events(url: str, key: str, events: pl.DataFrame) -> Iterator[None]:
    """Replay the shop's last events as views, in ten posts a second."""
    rows, stop = events.select("user_id", "item_id").tail(50_000), threading.Event()

    def post() -> None:
        start = time.monotonic()
        for number, some in enumerate(rows.iter_slices(EVENTS_A_SECOND // 10)):
            if stop.wait(max(0, start + number / 10 - time.monotonic())):
                return
            body, headers = json.dumps(some.to_dicts()).encode(), {"Authorization": f"Bearer {key}"}
            urlopen(Request(f"{url}/v1/events", body, headers)).close()

    (poster := threading.Thread(target=post)).start()
    yield
    assert poster.is_alive(), "events were refused"
    stop.set()
    poster.join()


def product_pages(version: Version, files: Files) -> list[float]:
    random.seed(0)
    catalog = pl.read_parquet(files.catalog or "")
    ids = catalog["item_id"].to_list()
    version.run("build", *files.arguments)
    with version.serving() as url:
        plain = rate(url, lookups(ids))
    with version.serving(is_granian=True) as url:
        granian = rate(url, lookups(ids))

    key = version.new_key()
    with version.serving_live() as url, posting_events(url, key, pl.read_parquet(files.events)):
        time.sleep(15)  # until there are neighbours and trends
        live = rate(url, lookups(ids))

    variants = {"a": {}, "b": {"weights": {"also_viewed": {"similar": 1, "together": 2}}}}
    settings = {
        "merchandising": some_rules(catalog),
        "experiment": {"name": "x", "variants": variants},
    }
    (config := version.home / "rules.toml").write_text(tomlkit.dumps(settings))
    version.run("rerank", "--config", config)
    version.run("hide", *random.sample(ids, 10_000))
    with version.serving() as url:
        ruled = rate(url, lookups(ids, with_visitors=True, filter=_FILTER))
    return [plain, ruled, live, granian]


def sessions(version: Version, files: Files) -> list[float]:
    visits = (
        pl.read_parquet(files.events).group_by("session_id", maintain_order=True).agg("item_id")
    )
    clicks = visits["item_id"].sample(50_000, seed=0, shuffle=True).to_list()
    bodies = (json.dumps({"item_ids": ids[: random.randint(1, len(ids))]}) for ids in clicks)
    version.run("build", *files.arguments, "--force")
    with version.serving() as url:
        return [rate(url, [f"/v1/recommendations/session\t{body}" for body in bodies])]


def main() -> None:
    pages, clicks = real_shop("hm_fashion"), real_shop("diginetica")
    rows = [
        ["", "Plain", "Filter, rules, hidden, experiment", "Live", "Plain, Granian", "Sessions"]
    ]
    for name, checkout in CHECKOUTS.items() if pages and clicks else ():
        with scratch() as one, scratch() as other:
            rates = product_pages(Version(checkout, one), pages) + sessions(
                Version(checkout, other), clicks
            )
        rows.append([name, *(f"{requests:,.0f}" for requests in rates)])
    print_table("Requests a second on one core", rows)
