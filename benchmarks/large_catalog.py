"""A server on 10M products: until it is ready, its memory, and a publish under load.

The run is made up, with random lists of full length, since only its size matters here.
"""

import json
import threading
import time
from datetime import UTC, datetime
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import polars as pl

from abo_core.compute.arrays import nest
from abo_core.domain.names import PLACEMENTS
from abo_core.settings import SessionSettings
from abo_core.settings.home import Home
from abo_core.storage.parquet import write_table
from abo_core.storage.run import (
    MANIFEST,
    PRODUCT_SCHEMA,
    SESSION_PRODUCTS,
    SESSION_VISITS,
    Counts,
    Manifest,
    lists_table,
)
from abo_training.runs.lists import ROW_LENGTH
from benchmarks.common import ROOT, print_table, scratch, timed
from benchmarks.servers import SECONDS, lookups, wrk
from benchmarks.versions import Version, await_ready
from tests.support.services import free_ports

PRODUCTS, _PER_FILE = 10_000_000, 500_000


def write_run(folder: Path, size: int) -> None:
    rng, item = np.random.default_rng(0), pl.col("item")
    for start in range(0, size, _PER_FILE):
        items = np.arange(start, min(size, start + _PER_FILE), dtype=np.int32)
        given = {
            "item_id": pl.format("p{}", item.cast(pl.String).str.zfill(9)),
            "title": pl.format("Product {} with a title of the usual length", item),
            "category": pl.format("D{} > A{} > S{}", item % 20, item % 400, item % 8000),
            "brand": pl.format("Brand {}", item % 30_011),
            "price": item % 9973 / 10,
            "url": pl.format("https://shop.example.org/products/{}", item),
            "image_url": pl.format("https://images.example.org/products/{}.jpg", item),
            "family": item,
            **dict.fromkeys(("adult", "barred", "sold_out"), False),
            **dict.fromkeys(("recommendable", "available"), True),
            **dict.fromkeys(("events", "listed_at", "added_on"), 1),
            "audience": 0,
        }
        columns = dict.fromkeys(PRODUCT_SCHEMA) | {"item": item} | given
        products = pl.DataFrame({"item": items}).select(**columns).cast(PRODUCT_SCHEMA)
        tables = {
            "products": products.with_columns(popularity=rng.pareto(1, len(items)).astype("f4"))
        }
        for placement, length in zip(PLACEMENTS, (ROW_LENGTH, 4, 4), strict=True):
            offsets, entries = np.arange(len(items) + 1) * length, len(items) * length
            lists = {
                "others": rng.integers(0, size, entries, np.int32),
                "scores": np.tile(1 / np.arange(1, length + 1, dtype="f4"), len(items)),
                "sources": np.zeros(entries, np.uint8),
            }
            nested = {name: nest(offsets, values) for name, values in lists.items()}
            tables[lists_table(placement)] = pl.DataFrame(
                {"item": items, "for_family": False} | nested
            )
        # Session n holds the products n and n + 1.
        for table, column, numbers in (
            (SESSION_VISITS, "items", (items, items + 1)),
            (SESSION_PRODUCTS, "sessions", (items - 1, items)),
        ):
            pairs = np.sort(np.stack(numbers, 1) % size).ravel()
            tables[table] = nest(np.arange(len(items) + 1) * 2, pairs).to_frame(column)
        for name, table in tables.items():
            write_table(table, folder / name / f"{start:010}.parquet")
    now = datetime.now(UTC)
    manifest = Manifest(
        run_id=folder.name,
        retailer="default",
        created_at=now,
        newest_event=now,
        list_length=21,
        counts=Counts(products=size, recommendable=size, with_events=size, with_lists=size),
        sources=["random"],
        weights={},
        category_root="",
        catalog_time=1,
        lists_reflect_rules=False,
        sessions=SessionSettings(),
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json())


def _children(process: int) -> list[int]:
    return list(map(int, Path(f"/proc/{process}/task/{process}/children").read_text().split()))


def _megabytes(process: int, kind: str) -> float:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(kind)) / 1000


def main(size: int = PRODUCTS) -> None:
    with scratch() as home:
        write_run(Home(home, "default").runs / "000001-made-up", size)
        version, (port,) = Version(ROOT, home), free_ports(1)
        publishing, _ = timed(lambda: version.run("publish"))
        url, requests = f"http://127.0.0.1:{port}", lookups([f"p{n:09}" for n in range(0, size, 7)])
        with version.running(0, "abo", "serve", "--workers=2", f"--port={port}") as server:
            ready, _ = timed(lambda: await_ready(url))
            workers, peak, done = _children(_children(server.pid)[0]), [0.0], threading.Event()

            def watch() -> None:
                while not done.wait(0.1):
                    peak[0] = max(peak[0], *(_megabytes(worker, "RssAnon") for worker in workers))

            threading.Thread(target=watch, daemon=True).start()
            steady = wrk(url, requests)
            (publisher := threading.Thread(target=version.run, args=["publish"])).start()
            answered, last_turn = 0.0, float("inf")
            while time.monotonic() < last_turn:  # `wrk` stops the benchmark at any failure
                answered += SECONDS * wrk(url, requests)
                last_turn = min(
                    last_turn,
                    float("inf") if publisher.is_alive() else time.monotonic() + 2 * ready,
                )
            done.set()
            live = version.run("show", "p000000000", "--json")
            with urlopen(url + requests[0]) as answer:
                assert json.load(answer)["generation"] == json.loads(live)["generation"]
            mapped = sum(Path(name).stat().st_size for name in _mapped_files(workers[0]))
    rows = [
        ["abo publish, s", f"{publishing:.0f}"],
        ["Until the server is ready, s", f"{ready:.0f}"],
        ["A worker's most private memory, MB", f"{peak[0]:.0f}"],
        ["Mapped files that the workers share, GB", f"{mapped / 1e9:.1f}"],
        ["Lookups a second on one core", f"{steady:,.0f}"],
        ["Lookups during a publish and its switch, of which none failed", f"{answered:,.0f}"],
    ]
    print_table("A large catalog", [["", f"{size:,} products"], *rows])


def _mapped_files(process: int) -> set[str]:
    names = (line.split()[-1] for line in Path(f"/proc/{process}/maps").read_text().splitlines())
    return {name for name in names if "/generations/" in name}
