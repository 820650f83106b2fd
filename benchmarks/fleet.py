"""A thousand retailers in one command: their first build, and the next day's."""

import math
from functools import cache
from pathlib import Path

import polars as pl

from benchmarks.builds import two_days
from benchmarks.common import WORK, Files, generated_shop, print_table
from benchmarks.versions import CHECKOUTS

RETAILERS, LARGEST, SMALLEST, EVENTS = 1000, 50_000, 30, 10_000_000


def write_fleet(folder: Path) -> None:
    """Write a fleet whose retailers' sizes follow a power law.

    Retailers of about the same size share ids, but draw different sessions.
    """
    power = math.log(LARGEST / SMALLEST, RETAILERS)
    sizes = [round(SMALLEST * (RETAILERS / rank) ** power) for rank in range(1, RETAILERS + 1)]
    sizes = [
        size if size > 5000 else round(SMALLEST * 1.3 ** round(math.log(size / SMALLEST, 1.3)))
        for size in sizes
    ]

    @cache
    def shop(size: int) -> tuple[pl.DataFrame, pl.DataFrame]:
        files = generated_shop(round(1.25 * size * EVENTS / sum(sizes)), size)
        return pl.read_parquet(files.events), pl.read_parquet(files.catalog or "")

    events, catalogs = [], []
    for number, size in enumerate(sizes):
        name = pl.lit(f"shop-{number:04}").alias("retailer")
        events.append(
            shop(size)[0].filter(pl.col("session_id").hash(number) % 5 > 0).with_columns(name)
        )
        catalogs.append(shop(size)[1].with_columns(name))
    folder.mkdir(parents=True, exist_ok=True)
    pl.concat(events).sort("timestamp").write_parquet(folder / "events.parquet")
    pl.concat(catalogs).write_parquet(folder / "catalog.parquet")


def main() -> None:
    folder = WORK / f"fleet-{RETAILERS}"
    if not (folder / "catalog.parquet").exists():
        write_fleet(folder)
    files = Files("", folder / "events.parquet", folder / "catalog.parquet")
    rows = [["Seconds", "The first build", "The next day's"]]
    for name, checkout in CHECKOUTS.items():
        rows.append([name, *(f"{seconds:.0f}" for seconds in two_days(checkout, files))])
    events, products = (
        pl.scan_parquet(file).select(pl.len()).collect().item() for file in files.arguments[1::2]
    )
    print_table(f"{RETAILERS:,} retailers, {events:,} events, {products:,} products", rows)
