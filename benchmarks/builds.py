"""First builds and the next day's, with and without what shoppers and sessions need."""

from datetime import timedelta
from pathlib import Path

import polars as pl

from benchmarks.common import (
    REAL_SHOPS,
    ROOT,
    TEN_MILLION,
    Files,
    generated_shop,
    print_table,
    real_shop,
    scratch,
    timed,
)
from benchmarks.versions import CHECKOUTS, Version

PRODUCT_LISTS = "--set", "shoppers.enabled=false", "--set", "sessions.enabled=false"


def two_days(checkout: Path, files: Files, *options: str) -> list[float]:
    """Return the seconds of a first build without the last day, and of the next with it."""
    last_day = pl.scan_parquet(files.events).select(pl.max("timestamp").dt.date()).collect().item()
    with scratch() as home:
        version, words = Version(checkout, home), ("build", *files.arguments, *options)
        return [
            timed(lambda now=now: version.run(*words, "--now", now))[0]
            for now in (last_day, last_day + timedelta(1))
        ]


def main() -> None:
    contenders = {name: (checkout,) for name, checkout in CHECKOUTS.items()}
    contenders["abo, product lists alone"] = ROOT, *PRODUCT_LISTS
    for checkout in CHECKOUTS.values():  # compiles its kernels
        two_days(checkout, generated_shop(200_000, 4000))
    rows = [["Seconds: first, next day", *contenders]]
    for files in (*filter(None, map(real_shop, REAL_SHOPS)), generated_shop(*TEN_MILLION)):
        runs = (two_days(checkout, files, *options) for checkout, *options in contenders.values())
        rows.append([files.name, *(f"{first:.1f}, {second:.1f}" for first, second in runs)])
    print_table("Whole builds", rows)
