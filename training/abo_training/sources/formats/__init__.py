"""Chooses the reader for a file or a table."""

import stat
import sys
from pathlib import Path
from typing import Any

import polars as pl

from abo_core.errors import InputError
from abo_core.files import is_remote
from abo_training.sources.formats.delimited import DelimitedFile
from abo_training.sources.formats.feed import FeedFile
from abo_training.sources.formats.json_lines import JsonLinesFile
from abo_training.sources.formats.parquet import ParquetFile
from abo_training.sources.formats.tables import PandasTable, PolarsTable
from abo_training.sources.formats.workbook import WorkbookFile
from abo_training.sources.piece import Piece

_BY_SUFFIX: dict[str, type[Piece]] = {
    ".csv": DelimitedFile,
    ".tsv": DelimitedFile,
    ".json": JsonLinesFile,
    ".jsonl": JsonLinesFile,
    ".ndjson": JsonLinesFile,
    ".parquet": ParquetFile,
    ".xml": FeedFile,
}
_BY_START: dict[bytes, type[Piece]] = {b"PAR1": ParquetFile, b"PK\x03\x04": WorkbookFile}
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old .xls or a password-protected spreadsheet",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
}


def open_file(path: Path) -> Piece:
    start = _first_bytes(path)
    if kind := _UNSUPPORTED.get(start[:4]):
        raise InputError(f"{path}: is {kind}; expected CSV, JSON Lines, Parquet, .xlsx or XML")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    by_content = {b"{": JsonLinesFile, b"<": FeedFile}.get(start[:1], DelimitedFile)
    reader = _BY_START.get(start[:4]) or _BY_SUFFIX.get(suffix, by_content)
    return reader(str(path), path.absolute())


def _first_bytes(path: Path) -> bytes:
    try:
        if not is_remote(path) and not stat.S_ISREG(path.stat().st_mode):
            raise InputError(f"{path}: is a pipe or a device; save its content to a file first")
        with path.open("rb") as file:
            start = file.read(8)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    if not start:
        raise InputError(f"{path}: is empty")
    return start


def open_table(name: str, table: Any) -> Piece:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(table, pandas.DataFrame):
        return PandasTable(name, None, table)
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return PolarsTable(name, None, table)
    if not hasattr(table, "__arrow_c_stream__"):
        raise InputError(f"{name}: expected a path or a table, not {type(table).__name__}")
    try:
        return PolarsTable(name, None, pl.DataFrame(table))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise InputError(f"{name}: has repeated column names or an unsupported type") from None
