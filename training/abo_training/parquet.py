"""Writing the tables of runs and caches."""

from pathlib import Path

import polars as pl

from abo_core.files import replacing


def write_table(rows: pl.DataFrame, path: Path) -> None:
    try:
        with replacing(path) as file:
            rows.write_parquet(file, compression="lz4", statistics=False, row_group_size=50_000)
    except pl.exceptions.ComputeError as error:  # how Polars reports a full disk
        _, is_io, reason = str(error).partition("IO error: ")
        if not is_io:
            raise
        raise OSError(f"{path}: {reason}") from error
