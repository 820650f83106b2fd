"""The engine for one machine.

Partitions run one after another, and each stage spreads over all cores. A job that fits the memory
budget is one partition and never leaves memory. A larger one keeps its tables on disk.
"""

import itertools
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from abo_core.jit import Array
from abo_core.threads import reading_ahead
from abo_training.engines.base import Dataset, Engine, PieceReader, Shared, Stage


class _LocalDataset(Dataset):
    def __init__(self, empty: pl.DataFrame, parts: Sequence[Sequence[pl.LazyFrame]]) -> None:
        self._empty = empty
        self._parts = parts

    def part(self, number: int) -> pl.DataFrame:
        chunks = self._parts[number]
        return pl.concat(pl.collect_all(chunks), rechunk=False) if chunks else self._empty


@dataclass(frozen=True)
class _InMemory:
    records: Array


@dataclass(frozen=True)
class _MappedFile:
    path: Path

    @property
    def records(self) -> Array:
        return np.asarray(np.load(self.path, mmap_mode="r"))


class LocalEngine(Engine):
    def __init__(self, partitions: int, scratch: Path) -> None:
        self.partitions = partitions
        self._scratch = scratch
        self._file_numbers = itertools.count()

    def load(
        self, read: PieceReader, pieces: Sequence[Any], empty: pl.DataFrame, to: str
    ) -> tuple[Dataset, list[pl.DataFrame]]:
        notes = []

        def batches() -> Iterator[pl.DataFrame]:
            yield empty
            for start in range(0, len(pieces), 2):  # one small file keeps only one core busy
                with ExitStack() as stack:
                    pair = (reading_ahead(read(piece)) for piece in pieces[start : start + 2])
                    for rows, note in itertools.chain(*map(stack.enter_context, pair)):
                        if note is not None:
                            notes.append(note)
                        yield rows

        return self._store(batches(), to), notes

    def apply(
        self, stage: Stage, /, *inputs: Dataset, to: str | None = None, **constants: Any
    ) -> Dataset:
        results = (
            self.call(stage, [_part(dataset, number) for dataset in inputs], constants)
            for number in range(self.partitions)
        )
        return self._store(results, to)

    def call(
        self, stage: Stage, tables: list[pl.DataFrame], constants: dict[str, Any]
    ) -> pl.DataFrame:
        return stage(*tables, **constants)

    def positions(self) -> Dataset:
        rows = pl.select(partition=pl.int_range(self.partitions, dtype=pl.Int32))
        return _LocalDataset(rows.clear(), [[row.lazy()] for row in rows.iter_slices(1)])

    def collect(self, dataset: Dataset) -> pl.DataFrame:
        return pl.concat(_part(dataset, number) for number in range(self.partitions))

    def share(self, dataset: Dataset, size: int) -> Shared:
        columns = _part(dataset, 0).clear().drop("item")
        layout = np.dtype([(c.name, c.to_numpy().dtype) for c in columns], align=True)
        path = None if self.partitions == 1 else self._new_file("npy")
        if path is None:
            records = np.zeros(size, layout)
        else:
            records = np.lib.format.open_memmap(path, "w+", layout, (size,))
        for number in range(self.partitions):
            rows = _part(dataset, number)
            items = rows["item"].to_numpy()
            for name in columns.columns:
                records[name][items] = rows[name].to_numpy()
        records.flags.writeable = False
        return _InMemory(records) if path is None else _MappedFile(path)

    def save(self, dataset: Dataset, folder: Path) -> None:
        folder.mkdir(parents=True)
        for number in range(self.partitions):
            _part(dataset, number).write_parquet(
                folder / f"part-{number:05}.parquet",
                compression="lz4",
                statistics=False,
                row_group_size=50_000,
            )

    def _store(self, tables: Iterable[pl.DataFrame], to: str | None) -> Dataset:
        parts: list[list[pl.LazyFrame]] = [[] for _ in range(self.partitions)]
        files: list[Path] = []
        for number, table in enumerate(tables):
            empty = table.clear()
            if self.partitions == 1:
                parts[0].append(table.lazy())
                continue
            for destination, rows in self._split(table, to) if to else [(number, table)]:
                files.append(self._new_file("arrow"))
                rows.write_ipc(files[-1])
                parts[destination].append(pl.scan_ipc(files[-1], glob=False))
            table = rows = empty  # or they stay in memory while the next partition runs
        dataset = _LocalDataset(empty, parts)
        weakref.finalize(dataset, _remove, files)
        return dataset

    def _split(self, table: pl.DataFrame, key: str) -> Iterator[tuple[int, pl.DataFrame]]:
        keys = table[key] if table[key].dtype.is_integer() else table[key].hash()
        rows = (keys % self.partitions).alias("destination").to_frame().with_row_index()
        for (destination,), chosen in rows.group_by("destination"):
            yield destination, table[chosen["index"]]

    def _new_file(self, extension: str) -> Path:
        self._scratch.mkdir(parents=True, exist_ok=True)
        return self._scratch / f"{next(self._file_numbers)}.{extension}"


def _part(dataset: Dataset, number: int) -> pl.DataFrame:
    assert isinstance(dataset, _LocalDataset)
    return dataset.part(number)


def _remove(files: list[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)
