"""Finished stages: an Arrow file for each partition, where the driver and all tasks reach it."""

import fcntl
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pyarrow as pa
from pyspark import SparkFiles

from abo_core.compute.jit import Array
from abo_core.errors import AboError, InputError
from abo_core.files import children, is_remote, remove, replacing, write_file
from abo_training.engines.tables import as_records, from_ipc, joined, mapped_records, mapped_table

WHOLE = -1  # in place of a partition: a table that the driver has gathered
_SAMPLED_PARTITIONS = 4


@dataclass(frozen=True)
class Stages:
    folder: Path
    partitions: int

    @staticmethod
    def open(folder: Path, partitions: int) -> "Stages":
        """Open the folder. A resumed job keeps its partition count, even on a resized cluster."""
        if not (folder / "partitions").exists():
            write_file(folder / "partitions", str(partitions).encode())
        return Stages(folder, int((folder / "partitions").read_bytes()))

    def require_reachable(self) -> None:
        if not is_remote(self.folder) and not (self.folder / "partitions").exists():
            raise InputError(
                f"{self.folder}: Spark's executors cannot see this folder; give --home as "
                "gs://bucket/folder, or as a folder that every machine has mounted"
            )

    def has(self, name: str, partition: int) -> bool:
        return self._file(name, partition).exists()

    def is_finished(self, name: str) -> bool:
        return len(children(self.folder / name)) == self.partitions

    def write(self, name: str, partition: int, table: pl.DataFrame) -> None:
        with replacing(self._file(name, partition), durable=False) as file:
            table.write_ipc(
                file,
                compression="lz4" if is_remote(self.folder) else "uncompressed",
                record_batch_size=max(1, table.height),
            )

    def read(self, name: str, partition: int) -> pl.DataFrame:
        file = self._file(name, partition)
        try:
            return from_ipc(file.read_bytes()) if is_remote(file) else mapped_table(file)
        except pa.ArrowInvalid:
            remove(file)
            raise AboError(f"{file}: was damaged, as by a power cut; run the job again") from None

    def read_all(self, name: str) -> Iterator[pl.DataFrame]:
        return (self.read(name, partition) for partition in range(self.partitions))

    def size(self, name: str) -> int:
        """Return a finished stage's stored bytes, estimated from those of a few partitions."""
        sample = range(min(self.partitions, _SAMPLED_PARTITIONS))
        sampled = sum(self._file(name, partition).stat().st_size for partition in sample)
        return int(sampled * self.partitions / len(sample))

    def _file(self, name: str, partition: int) -> Path:
        return self.folder / (
            f"{name}.arrow" if partition == WHOLE else f"{name}/{partition}.arrow"
        )


@dataclass(frozen=True)
class SharedOnExecutors:
    """Shared records that the first task writes to its executor's disk, for the others to map."""

    stages: Stages
    name: str
    size: int

    @property
    def records(self) -> Array:
        def write(path: Path) -> None:
            as_records(self.stages.read_all(self.name), self.size, path)

        return mapped_records(_executor_copy(self.stages, self.name, "npy", write))


def broadcast(stages: Stages, name: str) -> pl.DataFrame:
    """Return all rows of a finished stage, mapped from the executor's disk."""

    def write(path: Path) -> None:
        table = joined(list(stages.read_all(name))).rechunk()
        table.write_ipc(path, record_batch_size=max(1, table.height))

    return mapped_table(_executor_copy(stages, name, "arrow", write))


def _executor_copy(stages: Stages, name: str, suffix: str, write: Callable[[Path], None]) -> Path:
    """Return a stage's file on this executor, which the first task to ask for it writes."""
    # Spark removes its folder at the end.
    folder = Path(SparkFiles.getRootDirectory(), f"abo-{stages.folder.name}")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}.{suffix}"
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            for copy in folder.glob("*.arrow"):
                if not stages.has(copy.stem, 0):  # the driver has removed the stage
                    copy.unlink(missing_ok=True)
            write(path.with_suffix(".draft"))
            path.with_suffix(".draft").rename(path)
    return path
