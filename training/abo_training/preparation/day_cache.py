"""Each day's visits, kept between builds, so that a daily run reads only what changed.

A file is known by its path, size and change times. A day's folder is named after the files that
hold its events, so a late, edited or removed file makes a new name and nothing goes stale.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from uuid import uuid4

import polars as pl

from abo_core.settings import Settings
from abo_core.threads import in_threads
from abo_training.parquet import write_table
from abo_training.preparation import notes as noted
from abo_training.preparation.timeline import as_date, as_microseconds
from abo_training.preparation.visits import AFTER_NOW

CACHE_FORMAT = 1


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


class DayCache:
    def __init__(self, folder: Path, files: Sequence[Path], settings: Settings, key: bytes) -> None:
        self._folder = folder
        self._now = settings.input.now
        reading = (CACHE_FORMAT, version("abo-recommender"), key, settings.input.date_order)
        self._prints = [
            _digest(reading, str(file.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            for file, stat in zip(files, map(os.stat, files), strict=True)
        ]

    def known_notes(self) -> pl.DataFrame:
        """The notes of each file that was read in full before, and that 'now' does not cut."""
        if not (index := self._folder / "files.parquet").exists():
            return noted.combine([])
        pieces = pl.DataFrame({"print": self._prints}).with_row_index("piece")
        notes = pl.read_parquet(index, glob=False).join(pieces, on="print")
        notes = notes.select(noted.SCHEMA.names()).cast(noted.SCHEMA)
        if self._now is None:
            return notes
        is_cut = (pl.col("topic") == "newest") & (pl.col("value") > as_microseconds(self._now))
        return notes.filter(~is_cut.any().over("piece"))

    def day_folders(self, notes: pl.DataFrame) -> dict[int, Path]:
        cut = _cut_pieces(notes)
        days = notes.filter(topic="rows").group_by("label").agg(pl.col("piece").unique())
        folders = {}
        for label, pieces in days.iter_rows():
            files = sorted((self._prints[p], str(self._now) if p in cut else "") for p in pieces)
            folders[int(label)] = self._folder / f"{label}_{_digest(files)}"
        return folders

    def staging(self) -> Path:
        return self._folder / f"staging_{uuid4().hex}"

    def commit(self, staging: Path, folders: Mapping[int, Path], notes: pl.DataFrame) -> None:
        """Move new days into place, and remove whatever this build had no use for."""
        for day, folder in folders.items():
            if not folder.exists():
                (staging / str(as_date(day))).rename(folder)
        whole = notes.filter(~pl.col("piece").is_in(_cut_pieces(notes)))
        prints = pl.Series("print", self._prints).gather(whole["piece"])
        write_table(whole.with_columns(prints).drop("piece"), self._folder / "files.parquet")
        for folder in set(filter(Path.is_dir, self._folder.iterdir())) - set(folders.values()):
            # Renamed first: a folder that was half removed must not pass for a whole day.
            shutil.rmtree(folder.rename(self.staging()))


def _cut_pieces(notes: pl.DataFrame) -> list[int]:
    return notes.filter(pl.col("value") > 0, topic="dropped", label=AFTER_NOW)["piece"].to_list()


def write_days(visits: pl.DataFrame, position: pl.DataFrame, staging: Path) -> pl.DataFrame:
    def write(rows: pl.DataFrame) -> None:
        path = staging / str(as_date(rows["day"][0])) / f"part-{position.item():05}.parquet"
        write_table(rows, path)

    in_threads(write, visits.partition_by("day"))
    return position


def read_day(folder: Path) -> Iterator[tuple[pl.DataFrame, None]]:
    yield pl.read_parquet(sorted(folder.iterdir()), glob=False), None
