"""Tracked events a second on one core, beside lookups, and the report on ten million of them."""

import os
import random
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import numpy as np
import polars as pl

import abo
from abo_core.settings.home import Home
from abo_core.storage.archive import ARCHIVE_SCHEMA
from abo_core.storage.parquet import write_table
from benchmarks.common import ROOT, print_table, real_shop, run_module, scratch, timed
from benchmarks.lookups import get, post, send_at
from benchmarks.versions import Version

BATCH, SECONDS, LOOKUPS_A_BATCH = 20, 20, 2
EVENT_RATES = 10_000, 15_000, 20_000
REPORTED, DAYS = 10_000_000, 30
_SHARES = {"impression": 0.85, "view": 0.1, "click": 0.03, "cart": 0.012, "purchase": 0.008}


def batch_of_a_page(ids: list[str], key: str) -> bytes:
    page, *shown = random.sample(ids, BATCH)
    list_id, visitor = f"1767225600000:also_viewed:{page}", random.getrandbits(24)
    events = [
        {"event": "impression", "item_id": item_id, "list_id": list_id, "position": position}
        for position, item_id in enumerate(shown, 1)
    ]
    body = {"session_id": f"{visitor:x}", "events": [{"item_id": page}, *events]}
    address = ".".join(map(str, (10, *visitor.to_bytes(3))))
    return post("track", body, key, f"X-Forwarded-For: {address}\r\nUser-Agent: Mozilla/5.0\r\n")


def under_load(version: Version, ids: list[str]) -> list[list[str]]:
    key, rows = abo.create_key("browsers", role="track", home=version.home), []
    version.variables["ABO_SERVE__PROXIES"] = "1"
    cores, sent = os.sched_getaffinity(0), 0
    with version.serving() as url:
        os.sched_setaffinity(0, {1})
        server = urlsplit(url)
        for events, seconds in ((1000, 6), *((rate, SECONDS) for rate in EVENT_RATES)):
            requests = []
            for _ in range(seconds * events // BATCH):
                lookups = (get(item, "title") for item in random.sample(ids, LOOKUPS_A_BATCH))
                requests += [batch_of_a_page(ids, key), *lookups]
            rate = len(requests) // seconds
            trial = send_at((server.hostname, server.port), requests, rate, timed=b"GET")
            assert not trial.failed, trial
            sent += seconds * events // BATCH * (BATCH - 1)
            times = (f"{trial.percentile(share):.2f}" for share in (0.5, 0.9, 0.99))
            rows.append([f"{events:,}", f"{events // BATCH * LOOKUPS_A_BATCH:,}", *times])
        os.sched_setaffinity(0, cores)
    assert abo.report(home=version.home).total.impressions == sent
    return rows[1:]  # the first warmed the server up


def write_archive(home: Home, ids: list[str]) -> None:
    """A visitor has 40 events, on four pages with ten products each."""
    rng, size, names = np.random.default_rng(0), REPORTED // DAYS + 1, pl.Series(ids)
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None)
    event, visit = pl.col("event"), np.arange(size) // 40
    for age in range(DAYS):
        day = today - timedelta(age)
        session = rng.integers(1, 2**63, visit[-1] + 1, np.uint64)[visit]
        page = (rng.random(size // 10 + 1) ** 3 * len(ids)).astype(int)[np.arange(size) // 10]
        position = rng.integers(1, 11, size)
        columns = {
            **dict.fromkeys(("shopper", "session"), session),
            "client": session >> np.uint64(30),
            "item_id": names.gather((page + position) % len(ids)),
            "event": rng.choice(list(_SHARES), size, p=list(_SHARES.values())),
            "timestamp": np.datetime64(day) + np.sort(rng.integers(0, 86_400 * 10**6, size)),
            "page_id": names.gather(page),
            "position": position,
        }
        is_of_list, is_bought = event.is_in(["impression", "click"]), event == "purchase"
        rows = pl.DataFrame(columns).with_columns(
            pl.when(is_of_list).then(pl.col("page_id", "position")),
            placement=pl.when(is_of_list).then(pl.lit("also_viewed")),
            generation=pl.when(is_of_list).then(DAYS - age),
            order=pl.when(is_bought).then("session"),
            price=pl.when(is_bought).then(19.99),
            named=False,
            lacks_zone=False,
            counts=True,
            quantity=None,
            token=None,
        )
        rows = rows.select(ARCHIVE_SCHEMA.names()).cast(ARCHIVE_SCHEMA)
        for (are_impressions,), some in rows.group_by(event == "impression"):
            folder = (home.impressions if are_impressions else home.archive) / str(day.date())
            write_table(some, folder / "final-benchmark.parquet", compact=True)


def main() -> None:
    random.seed(0)
    if not (files := real_shop("hm_fashion")):
        return
    ids = pl.read_parquet(files.catalog or "")["item_id"].to_list()
    with scratch() as folder:
        run_module("abo", "build", *files.arguments, "--home", folder)
        header = ["Events/s", "Lookups/s", "Their p50, ms", "p90", "p99"]
        rows = under_load(Version(ROOT, folder), ids)
        print_table(f"Tracking on one core, {files.name}", [header, *rows])
    with scratch() as folder:
        abo.build(catalog=files.catalog, home=folder)
        write_archive(home := Home(folder, "default"), ids)
        size = sum(file.stat().st_size for file in home.folder.glob("*/*/final-*"))
        seconds, peak = run_module("abo", "report", "--home", folder)
        in_python, report = timed(lambda: abo.report(home=folder))
        assert report.total.orders
        header = ["abo report, s", "Peak GB", "abo.report(), s", "Bytes an event"]
        row = f"{seconds:.1f}", f"{peak:.1f}", f"{in_python:.1f}", f"{size / REPORTED:.0f}"
        print_table(f"The report on {REPORTED:,} tracked events", [header, row])
