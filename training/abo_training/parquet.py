"""Writing the tables of runs and caches."""

from pathlib import Path

import polars as pl

from abo_core.files import replacing


def write_table(rows: pl.DataFrame, path: Path) -> None:
    try:
        with replacing(path) as file:
            rows.write_parquet(file, compression="lz4", statistics=False, row_group_size=50_000)
    except pl.exceptions.ComputeError as error:  # how Polars reports a full disk
        raise OSError(f"{path}: {str(error).splitlines()[0]}") from error
