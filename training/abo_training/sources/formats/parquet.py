"""Parquet files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from abo_training.sources.piece import BATCH_ROWS, Piece


class ParquetFile(Piece):
    path: Path

    damaged = "is not a valid Parquet file; it may be damaged or cut off"

    @property
    def estimated_rows(self) -> int:
        with self.reading():
            return int(self._scan().select(pl.len()).collect().item())

    def column_names(self) -> list[str]:
        with self.reading():
            return self._scan().collect_schema().names()

    def frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        with self.reading():
            scan = self._scan().select(columns)
            for start in range(0, self.estimated_rows, BATCH_ROWS):
                yield scan.slice(start, BATCH_ROWS).collect()

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.path.absolute(), glob=False, hive_partitioning=False)
