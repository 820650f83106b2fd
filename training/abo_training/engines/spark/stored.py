"""Finished stages: an Arrow file for each partition, where the driver and all tasks reach it."""

import fcntl
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pyarrow as pa
from pyspark import SparkFiles

from abo_core.compute.jit import Array
from abo_core.errors import AboError, InputError
from abo_core.files import children, is_remote, remove, replacing, write_file
from abo_training.engines.tables import as_records, from_ipc, mapped_records, mapped_table

WHOLE = -1  # in place of a partition: a table that the driver has gathered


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
        folder = Path(SparkFiles.getRootDirectory())  # which Spark removes at the end
        path = folder / f"abo-{self.stages.folder.name}-{self.name}.npy"
        folder.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                parts = (self.stages.read(self.name, n) for n in range(self.stages.partitions))
                as_records(parts, self.size, path.with_suffix(".draft"))
                path.with_suffix(".draft").rename(path)
        return mapped_records(path)
