"""Writing the archive: small files as events arrive, merged later."""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import polars as pl

from abo_core.files import children, is_remote, remove, write_file
from abo_core.live.messages import Message
from abo_core.settings.home import Home
from abo_core.storage.archive import (
    ARCHIVE_SCHEMA,
    LACKS_ZONE,
    REPLACED,
    archive_files,
    files_of_day,
    read_archived,
)
from abo_core.storage.parquet import read_table, write_table
from abo_core.storage.shoppers import SESSIONS, forgotten_shoppers

MERGED_AT = 200  # a day's small files are merged at this many, or once the day is over
_KEPT_SECONDS = 86_400  # Cloud Storage has no lock, and a build may be about to read them
_SMALL, _MERGED = "new-", "merged-"


def append_to_archive(home: Home, messages: Sequence[Message]) -> None:
    events = [event for message in messages for event in message.events]
    zones = [message.lacks_zone for message in messages for _ in message.events]
    raw = ARCHIVE_SCHEMA | {"timestamp": pl.Int64()}
    rows = pl.DataFrame(events, raw, orient="row").cast(ARCHIVE_SCHEMA)
    rows = _without(rows.with_columns(pl.Series(LACKS_ZONE, zones, pl.Boolean)), _shoppers(home))
    for (day,), day_rows in rows.group_by(pl.col("timestamp").dt.date()):
        write_table(day_rows, home.archive / str(day) / f"{_SMALL}{uuid4().hex}.parquet")


def merge_archive(home: Home) -> None:
    """Merge small files, dropping rows delivered twice. Do nothing while a build reads them."""
    if not (days := children(home.archive)):  # taking a turn would make the retailer's folder
        return
    today = str(datetime.now(UTC).date())
    with suppress(BlockingIOError, FileNotFoundError), home.turn(wait=False):
        for day in days:
            small = [file for file in files_of_day(day) if file.name.startswith(_SMALL)]
            small = small[: 5 * MERGED_AT]
            if len(small) >= (MERGED_AT if day.name >= today else 2):
                rows = _without(pl.concat(map(read_archived, small)).unique(), _shoppers(home))
                write_table(rows.sort("timestamp"), day / f"{_MERGED}{uuid4().hex}.parquet")
                names = "\n".join(file.name for file in small)
                write_file(day / f"{int(time.time())}-{uuid4().hex}{REPLACED}", names.encode())
            _remove_replaced(day, _KEPT_SECONDS if is_remote(day) else 0)


def _remove_replaced(day: Path, older_than: float) -> None:
    for note in (path for path in children(day) if path.suffix == REPLACED):
        if not older_than or int(note.name.partition("-")[0]) < time.time() - older_than:
            for name in note.read_text().split():
                remove(day / name)
            remove(note)


def forget_in_archive(home: Home) -> int:
    """Remove forgotten users' events, and return the number of files that changed.

    That includes what their sessions did before logging in.
    """

    def sessions_in(file: Path) -> pl.Series:
        rows = read_table(file, ["shopper", "session"])
        return rows.filter(pl.col("shopper").is_in(shoppers.implode()))["session"].drop_nulls()

    changed, shoppers = 0, _shoppers(home)
    with home.turn():
        for day in children(home.archive):
            _remove_replaced(day, 0)
        files = archive_files(home)
        shoppers = pl.concat([shoppers, *(sessions_in(file) ^ SESSIONS for file in files)])
        for file in files:
            if read_table(file, ["shopper"])["shopper"].is_in(shoppers.implode()).any():
                write_table(_without(read_table(file), shoppers), file)
                changed += 1
    return changed


def _shoppers(home: Home) -> pl.Series:
    return pl.Series(forgotten_shoppers(home), dtype=pl.UInt64)


def _without(rows: pl.DataFrame, shoppers: pl.Series) -> pl.DataFrame:
    return rows.filter(~pl.col("shopper").is_in(shoppers.implode()))
