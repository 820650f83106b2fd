"""Reading a run's tables back into an engine."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from abo_core.storage.parquet import read_table
from abo_core.storage.run import table_parts
from abo_training.engines.base import Dataset, Engine


def load_table(engine: Engine, folder: Path, table: str, key: str) -> Dataset:
    files = [file.absolute() for file in table_parts(folder, table)]
    return engine.load(_read, files, read_table(files[0]).clear(), key)[0]


def _read(file: Path) -> Iterator[tuple[pl.DataFrame, None]]:
    yield read_table(file), None
