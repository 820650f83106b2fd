"""From what a user passes to the files and tables that it stands for."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, Protocol, TypeAlias

import polars as pl

from abo_core.errors import InputError
from abo_training.sources.formats import open_file, open_table
from abo_training.sources.piece import Piece


class ArrowTable(Protocol):
    """Any table that exports Arrow data, as those of pandas and PyArrow do."""

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...


_Part: TypeAlias = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | ArrowTable
Source: TypeAlias = _Part | Sequence[_Part]


def open_source(source: Source, role: Literal["events", "catalog"]) -> list[Piece]:
    """The parts in the order given, and the files of a folder or glob by name."""
    parts = source if isinstance(source, Sequence) and not isinstance(source, str) else [source]
    if not parts:
        raise InputError(f"no {role} given")
    pieces: dict[Path | int, Piece] = {}
    for number, part in enumerate(parts, 1):
        if isinstance(part, str | os.PathLike):
            for path in _files(os.fspath(part), role):
                pieces.setdefault(path.resolve(), open_file(path))
        else:
            name = f"{role} table {number}" if len(parts) > 1 else f"{role} table"
            pieces[number] = open_table(name, part)
    return list(pieces.values())


def _files(given: str, role: str) -> list[Path]:
    if not given:
        raise InputError(f"the path of the {role} is empty")
    try:
        path = Path(given) if Path(given).exists() else Path(os.path.expanduser(given))  # noqa: PTH111
        if path.exists():
            files = list(_within(path))
        elif glob.has_magic(given):
            matches = map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207
            fixed = next(n for n, part in enumerate(path.parts) if glob.has_magic(part))
            wanted = (match for match in matches if all(map(_may_hold_data, match.parts[fixed:])))
            files = [file for match in wanted for file in _within(match)]
        else:
            raise InputError(f"{given}: no such file or folder")
    except OSError as error:
        raise InputError(f"{error.filename or given}: {error.strerror}") from None
    if not files:
        raise InputError(f"{given}: no {role} files found")
    return files


def _within(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        leads_back = child.is_symlink() and path.resolve().is_relative_to(child.resolve())
        if _may_hold_data(child.name) and not leads_back:
            yield from _within(child)


def _may_hold_data(name: str) -> bool:
    return not name.lower().startswith((".", "_", "~$", "readme", "thumbs.db", "desktop.ini"))
