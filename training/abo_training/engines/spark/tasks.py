"""What runs on the executors. Rows cross Spark's shuffle as Arrow blocks that it never opens."""

import gc
import io
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import polars as pl
from pyspark import TaskContext

from abo_core.errors import AboError
from abo_training.engines.base import ADDRESS, PieceReader
from abo_training.engines.spark.stored import Stages
from abo_training.engines.tables import destinations, from_ipc, joined

_BLOCK_BYTES = 4 << 20  # the JVM holds many at a time


class Step(NamedTuple):
    stage: Callable[..., pl.DataFrame] | None  # None yields the partition's number
    inputs: Sequence[str]
    to: str | None


class Block(NamedTuple):
    name: str
    rows: bytes
    blank: tuple[str, ...] = ()  # text columns without values, which travel as type Null

    def table(self) -> pl.DataFrame:
        return from_ipc(self.rows).cast(dict.fromkeys(self.blank, pl.String))


class Received(NamedTuple):
    name: str
    size: int  # bytes


# A partition's number, with a block for it or with a table or error to pass on to the driver.
Message = tuple[int, Block | pl.DataFrame | AboError]


@dataclass(frozen=True)
class TaskPlan:
    """Steps that need no shuffle between them. Their other inputs are finished."""

    stages: Stages
    steps: Mapping[str, Step]
    targets: Sequence[str]  # each is shuffled, or kept, or else sent to the driver
    kept: frozenset[str]  # those that a later plan may read

    def run(self, partition: int) -> Iterator[Message]:
        uses = Counter(name for step in self.steps.values() for name in step.inputs)
        held: dict[str, pl.DataFrame] = {}

        def take(name: str) -> pl.DataFrame:
            table = held.pop(name) if name in held else make(name)
            uses[name] -= 1
            if uses[name] > 0:
                held[name] = table
            return table

        def make(name: str) -> pl.DataFrame:
            if name not in self.steps or (name in self.kept and self.stages.has(name, partition)):
                return self.stages.read(name, partition)
            stage, inputs, _ = self.steps[name]
            if stage is None:
                return pl.select(partition=pl.lit(partition, pl.Int32))
            table = stage(*map(take, inputs))
            if name in self.kept:
                self.stages.write(name, partition, table)
            return table

        uses.update(self.targets)
        for name in self.targets:
            table = take(name)
            if (key := self.steps[name].to) is not None:
                yield from _blocks(name, table, key, self.stages.partitions, first=partition == 0)
            elif name not in self.kept:
                yield partition, table.rechunk()
            del table


@dataclass(frozen=True)
class LoadTask:
    stages: Stages
    name: str
    read: PieceReader
    empty: pl.DataFrame
    to: str

    def run(self, pieces: Sequence[Any]) -> Iterator[Message]:
        """Yield the pieces' rows and notes. The task that has no pieces sends only the schema."""
        if not pieces:
            yield from _blocks(self.name, self.empty, self.to, self.stages.partitions, first=True)
        for piece in pieces:
            for rows, note in self.read(piece):
                yield from _blocks(self.name, rows, self.to, self.stages.partitions, first=False)
                if note is not None:
                    yield 0, note


@cache
def _freeze_imports(modules: int) -> None:
    """Spark collects garbage after each task, and scanning the libraries outlasts most tasks."""
    if TaskContext.get():  # which the driver does not have
        gc.freeze()


def send(job: TaskPlan | LoadTask, share: Any) -> Iterator[Message]:
    """Yield the job's messages, or its `AboError`, which Spark would try four times and bury."""
    _freeze_imports(len(sys.modules))  # again after each new import
    try:
        job.stages.require_reachable()
        yield from job.run(share)
    except AboError as error:
        for partition in range(job.stages.partitions):
            yield partition, error


def receive(stages: Stages, partition: int, messages: Iterable[Message]) -> list[object]:
    blocks: dict[str, list[Block]] = defaultdict(list)
    for_the_driver: list[object] = []
    for _, content in messages:
        if isinstance(content, AboError):
            return [content]  # so that an incomplete partition is not written
        if isinstance(content, Block):
            blocks[content.name].append(content)
        else:
            for_the_driver.append(content)
    while blocks:
        name, arrived = blocks.popitem()
        stages.write(name, partition, joined([block.table() for block in arrived]))
        for_the_driver.append(Received(name, sum(len(block.rows) for block in arrived)))
    return for_the_driver


def _blocks(
    name: str, table: pl.DataFrame, key: str, partitions: int, first: bool
) -> Iterator[Message]:
    # With one partition a stage may leave its key out, as every row has the same destination.
    everything = {0: pl.int_range(table.height, eager=True)}
    routes = everything if partitions == 1 else destinations(table, key, partitions)
    table = table.drop(ADDRESS, strict=False) if key == ADDRESS else table
    if first:  # so that a partition without rows still has the columns
        empty = Block(name, _as_bytes(table.clear()))
        yield from ((partition, empty) for partition in range(partitions))
    blank = tuple(c.name for c in table if c.dtype == pl.String and c.null_count() == len(c) > 0)
    table = table.with_columns(pl.Series(name, dtype=pl.Null).clear(table.height) for name in blank)
    length = max(1, int(_BLOCK_BYTES * table.height / (table.estimated_size() + 1)))
    for partition, rows in routes.items():
        for start in range(0, len(rows), length):
            yield partition, Block(name, _as_bytes(table[rows[start : start + length]]), blank)


def _as_bytes(table: pl.DataFrame) -> bytes:
    table.write_ipc(file := io.BytesIO(), record_batch_size=max(1, table.height))
    return file.getvalue()
