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
from typing import Any, cast

import numpy as np
import polars as pl
import pyarrow as pa

from abo_core.jit import Array
from abo_core.threads import in_threads, reading_ahead
from abo_training.engines.base import Dataset, Engine, PieceReader, Shared, Stage
from abo_training.parquet import write_table


class _LocalDataset(Dataset):
    def __init__(self, empty: pl.DataFrame, parts: Sequence[Sequence[pl.DataFrame | Path]]) -> None:
        self._empty = empty
        self._parts = parts

    def part(self, number: int) -> pl.DataFrame:
        chunks = [_mapped(own) if isinstance(own, Path) else own for own in self._parts[number]]
        return pl.concat(chunks or [self._empty], rechunk=False)


def _mapped(path: Path) -> pl.DataFrame:
    """Mapped rather than read, so a stage pays only for the columns that it touches."""
    with pa.memory_map(str(path)) as file:
        table = pl.from_arrow(pa.ipc.open_file(file).read_all(), rechunk=False)
    return cast(pl.DataFrame, table)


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
        return _LocalDataset(rows.clear(), [[row] for row in rows.iter_slices(1)])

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
        for number in range(self.partitions):
            write_table(_part(dataset, number), folder / f"part-{number:05}.parquet")

    def _store(self, tables: Iterable[pl.DataFrame], to: str | None) -> Dataset:
        parts: list[list[pl.DataFrame | Path]] = [[] for _ in range(self.partitions)]
        files: list[Path] = []
        numbers = itertools.count()  # `enumerate` would hold on to the last table
        for table in tables:
            empty, number = table.clear(), next(numbers)
            if self.partitions == 1:
                parts[0].append(table)
                continue
            for destination, file in self._spill(table, to, number):
                files.append(file)
                parts[destination].append(file)
            del table  # or it stays in memory while the next partition runs
        dataset = _LocalDataset(empty, parts)
        weakref.finalize(dataset, _remove, files)
        return dataset

    def _spill(self, table: pl.DataFrame, key: str | None, own: int) -> list[tuple[int, Path]]:
        def write(rows: pl.DataFrame) -> Path:
            path = self._new_file("arrow")
            rows.write_ipc(path, record_batch_size=max(1, rows.height))
            return path

        if key is None:
            return [(own, write(table))]
        routes = table.select(key).with_row_index()
        if isinstance(table[key].dtype, pl.List):
            routes = routes.explode(key, empty_as_null=False)
        keys = pl.col(key) if routes[key].dtype.is_integer() else pl.col(key).hash()
        shares = routes.group_by(keys % self.partitions).agg("index")
        files = in_threads(lambda rows: write(table[rows]), list(shares["index"]))
        return list(zip(shares[key], files, strict=True))

    def _new_file(self, extension: str) -> Path:
        self._scratch.mkdir(parents=True, exist_ok=True)
        return self._scratch / f"{next(self._file_numbers)}.{extension}"


def _part(dataset: Dataset, number: int) -> pl.DataFrame:
    assert isinstance(dataset, _LocalDataset)
    return dataset.part(number)


def _remove(files: list[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)
