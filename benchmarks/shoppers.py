"""Personal lists: requests a second on one core, their latency, and exports."""

import json
import random
import time
from urllib.parse import urlencode, urlsplit
from urllib.request import Request, urlopen

import polars as pl

from benchmarks.common import ROOT, Files, print_table, real_shop, run_module, scratch
from benchmarks.lookups import send_at
from benchmarks.servers import rate
from benchmarks.versions import Version

SHOPS = "online_retail", "tafeng", "amazon_beauty"
STEADY_RATE, _POSTED = 1000, 20
EXPORTED = 100_000, 1_000_000


def path_of(user_id: str) -> str:
    query = {"placement": "for_you", "user_id": user_id, "fields": "title"}
    return f"/v1/recommendations?{urlencode(query)}"


def speed(url: str, users: list[str], key: str) -> list[str]:
    """Return the highest rate, and the p90 in milliseconds at a steady one."""
    paths, server = list(map(path_of, random.choices(users, k=50_000))), urlsplit(url)
    highest, head = rate(url, paths, key), f"Host: localhost\r\nAuthorization: Bearer {key}"
    requests = [f"GET {path} HTTP/1.1\r\n{head}\r\n\r\n".encode() for path in paths]
    trial = send_at((server.hostname, server.port), requests[: 10 * STEADY_RATE], STEADY_RATE)
    assert not trial.failed and not trial.fallbacks, trial
    return [f"{highest:,.0f}", f"{trial.percentile(0.9):.2f}"]


def slowest_purchase(url: str, users: list[str], key: str) -> str:
    """Return the most milliseconds from posting a purchase until `for_you` no longer offers it."""

    def call(path: str, body: object = None) -> dict:
        content = body and json.dumps(body).encode()
        with urlopen(Request(url + path, content, {"Authorization": f"Bearer {key}"})) as response:
            return json.load(response)

    delays = []
    for user_id in random.sample(users, _POSTED):
        first, start = call(path_of(user_id))["items"][0]["item_id"], time.perf_counter()
        call("/v1/events", {"user_id": user_id, "item_id": first, "event": "purchase"})
        while call(path_of(user_id))["items"][0]["item_id"] == first:
            time.sleep(0.002)
        delays.append(time.perf_counter() - start)
    return f"{1000 * max(delays):.0f}"


def one_shop(files: Files) -> list[str]:
    users = pl.read_parquet(files.events)["user_id"].drop_nulls().unique().sort().to_list()
    with scratch() as home:
        seconds, _ = run_module("abo", "build", *files.arguments, "--home", home)
        version = Version(ROOT, home)
        key, row = version.new_key(), [files.name, f"{seconds:.1f}"]
        with version.serving() as url:
            row += speed(url, users, key)
        with version.serving_live() as url:
            return [*row, *speed(url, users, key), slowest_purchase(url, users, key)]


def export(files: Files, shoppers: int) -> list[str]:
    """The shop's users are copied, each with their last two days, until there are so many."""
    events, day = pl.read_parquet(files.events), pl.col("timestamp").dt.date()
    recent = events.filter(day.rank("dense", descending=True).over("user_id") <= 2)
    copies = pl.DataFrame({"copy": range(shoppers // events["user_id"].n_unique() + 1)})
    many = recent.join(copies, how="cross").with_columns(
        user_id=pl.format("{}-{}", "user_id", "copy")
    )
    with scratch() as home:
        pl.concat([events, many.drop("copy")]).write_parquet(home / "events.parquet")
        many.select("user_id").unique().head(shoppers).write_csv(home / "users.csv")
        run_module("abo", "build", "--events", home / "events.parquet", "--home", home)
        words = "--users", home / "users.csv", "--out", home / "lists.parquet", "--home", home
        seconds, peak = run_module("abo", "export", *words)
    return [f"{shoppers:,}", f"{shoppers / seconds:,.0f}", f"{peak:.2f}"]


def main() -> None:
    random.seed(0)
    shops = list(filter(None, map(real_shop, SHOPS)))
    columns = "Requests/s", "p90, ms"
    header = ["", "Build, s", *columns, *(f"{name}, live" for name in columns), "A purchase, ms"]
    print_table("for_you on one core", [header, *map(one_shop, shops)])
    for files in shops[-1:]:
        rows = [export(files, shoppers) for shoppers in EXPORTED]
        print_table(f"abo export --users, {files.name}", [["Users", "A second", "Peak GB"], *rows])
