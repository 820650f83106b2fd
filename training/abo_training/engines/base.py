"""The interface between the pipeline and an engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

import polars as pl

from abo_core.compute.jit import Array
from abo_core.compute.threads import in_threads
from abo_core.storage.parquet import write_table

S = TypeVar("S")
T = TypeVar("T")
Stage = Callable[..., pl.DataFrame]
# Yields a piece's rows in batches, each with a small table of notes for the driver.
PieceReader = Callable[[Any], Iterator[tuple[pl.DataFrame, pl.DataFrame | None]]]
ADDRESS = "address"  # a key that no later stage reads, so that an engine need not send it


class Dataset:
    """A table in partitions. Only the engine that made it can look inside."""


class Shared(Protocol):
    """One read-only record per product, which every stage may be given as a constant."""

    @property
    def records(self) -> Array: ...


class Engine(ABC):
    """Runs stages on partitioned tables.

    A row goes to the partition `key % partitions`, or by a hash if the key is not an integer. If
    the key is a list, the row goes to the partition of each value in it. With one partition the
    key is not read, and every row stays once.

    The order of rows within a partition is not defined, so no stage's result may depend on it.
    """

    partitions: int

    @abstractmethod
    def load(
        self, read: PieceReader, pieces: Sequence[Any], empty: pl.DataFrame, to: str
    ) -> tuple[Dataset, list[pl.DataFrame]]:
        """Read the pieces, whose rows have the columns of `empty`. Return the rows and notes."""

    @abstractmethod
    def apply(
        self, stage: Stage, /, *inputs: Dataset, to: str | None = None, **constants: Any
    ) -> Dataset:
        """Call the stage on each partition of the inputs, then partition its rows by `to`."""

    @abstractmethod
    def positions(self) -> Dataset:
        """Return a dataset with one row in each partition: its number, in column `partition`."""

    @abstractmethod
    def collect(self, dataset: Dataset) -> pl.DataFrame:
        """Bring a small table to the driver."""

    @abstractmethod
    def share(self, dataset: Dataset, size: int) -> Shared:
        """Lay out rows of numbers as records, each at the position of its `item`."""

    def save(self, folders: Mapping[Path, Dataset]) -> None:
        """Write a Parquet file for each partition of each table."""
        self.gather(_save, self.positions(), *folders.values(), folders=list(folders))

    def known_as(self, dataset: Dataset, identity: object) -> Dataset:
        """Declare that `identity` determines the dataset's content, however it was computed.

        An engine that keeps finished stages can then resume a job that computes it another way.
        """
        return dataset

    def side_by_side(self, job: Callable[[S], T], items: Sequence[S]) -> list[T]:
        """Call `job` on each item. The calls must be independent, as they may run concurrently."""
        return [job(item) for item in items]

    def both(self, first: Callable[[], S], second: Callable[[], T]) -> tuple[S, T]:
        """Call two independent jobs, perhaps concurrently."""
        jobs: list[Callable[[], Any]] = [first, second]
        one, other = self.side_by_side(lambda job: job(), jobs)
        return one, other

    def gather(self, stage: Stage, /, *inputs: Dataset, **constants: Any) -> pl.DataFrame:
        return self.collect(self.apply(stage, *inputs, **constants))

    def fetch(
        self, table: Dataset, key: str, wanted: Stage, /, *inputs: Dataset, **constants: Any
    ) -> Dataset:
        """Give each partition of the inputs at least the rows of `table` that it wants.

        `table` is partitioned by `key`, and the stage `wanted` returns one column of keys.
        """
        if self.partitions == 1:
            return table
        asked = self.apply(
            _ask, self.positions(), *inputs, to=key, wanted=wanted, key=key, constants=constants
        )
        return self.apply(_answer, table, asked, to="partition", key=key)

    def fetch_widely(
        self, table: Dataset, key: str, wanted: Stage, /, *inputs: Dataset, **constants: Any
    ) -> Dataset:
        """Fetch from a table that most partitions want much of. An engine may broadcast it."""
        return self.fetch(table, key, wanted, *inputs, **constants)


def _save(position: pl.DataFrame, *tables: pl.DataFrame, folders: list[Path]) -> pl.DataFrame:
    paths = [folder / f"part-{position.item():05}.parquet" for folder in folders]
    in_threads(lambda pair: write_table(*pair), list(zip(tables, paths, strict=True)))
    return position


def _ask(
    position: pl.DataFrame,
    *inputs: pl.DataFrame,
    wanted: Stage,
    key: str,
    constants: dict[str, Any],
) -> pl.DataFrame:
    keys = wanted(*inputs, **constants).to_series().drop_nulls().unique().alias(key)
    return keys.to_frame().join(position, how="cross")


def _answer(table: pl.DataFrame, asked: pl.DataFrame, key: str) -> pl.DataFrame:
    return table.join(asked, on=key)


def select(rows: pl.DataFrame, columns: Sequence[str | pl.Expr]) -> pl.DataFrame:
    """Select columns, as a stage."""
    return rows.select(columns)


def concatenate(*tables: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(tables)
