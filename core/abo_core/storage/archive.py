"""Where live events are kept for the next build: a folder of Parquet files for each day."""

from pathlib import Path

import polars as pl

from abo_core.files import children
from abo_core.settings.home import Home
from abo_core.storage.parquet import read_table

# Shoppers, sessions and orders are keyed hashes. `named` tells a user from an anonymous shopper.
ARCHIVE_SCHEMA = pl.Schema(
    {
        "shopper": pl.UInt64(),
        "named": pl.Boolean(),
        "session": pl.UInt64(),
        "order": pl.UInt64(),
        "item_id": pl.String(),
        "event": pl.String(),
        "timestamp": pl.Datetime("us"),
        "quantity": pl.Float32(),
        "price": pl.Float64(),
        "token": pl.UInt64(),
    }
)
LACKS_ZONE = "lacks_zone"  # a further column, which the files of version 0.1.0 do not have

REPLACED = ".replaced"  # ends a list of files whose rows are in a merged one by now


def read_archived(file: Path) -> pl.DataFrame:
    rows = read_table(file)
    return rows if LACKS_ZONE in rows else rows.with_columns(pl.lit(False).alias(LACKS_ZONE))


def archive_files(home: Home) -> list[Path]:
    return [file for day in children(home.archive) for file in files_of_day(day)]


def files_of_day(day: Path) -> list[Path]:
    files, replaced = children(day), set[str]()
    for file in files:
        if file.suffix == REPLACED:
            try:
                replaced.update(file.read_text().split())
            except FileNotFoundError:  # removed just now, with the files that it names
                return files_of_day(day)
    return [file for file in files if file.suffix != REPLACED and file.name not in replaced]
