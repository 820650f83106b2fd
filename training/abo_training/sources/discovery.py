"""Resolves the paths, globs and tables that a user passes into pieces to read."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, Protocol, TypeAlias

import polars as pl

from abo_core.domain.names import BIGQUERY_PREFIX
from abo_core.errors import InputError, needing_extra
from abo_core.files import CLOUD_PREFIX, locate
from abo_training.sources.editions import oldest_first
from abo_training.sources.formats import open_file, open_table
from abo_training.sources.piece import Piece


class ArrowTable(Protocol):
    """Any table that exports Arrow data, as those of pandas and PyArrow do."""

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...


SourcePart: TypeAlias = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | ArrowTable
Source: TypeAlias = SourcePart | Sequence[SourcePart]


def parts_of(source: Source) -> list[SourcePart]:
    return (
        list(source) if isinstance(source, Sequence) and not isinstance(source, str) else [source]
    )


def open_source(
    source: Source,
    role: Literal["events", "catalog", "offers", "id map"],
    project: str | None = None,
) -> list[Piece]:
    """Return the source's pieces in the order given, with a folder's or glob's files by name.

    Exports of one catalog from different days come oldest first. `project` pays for reading from
    BigQuery.
    """
    if not (parts := parts_of(source)):
        raise InputError(f"no {role} given")
    pieces: dict[Path | str | int, Piece] = {}
    for number, part in enumerate(parts, 1):
        if isinstance(part, str) and part.startswith(BIGQUERY_PREFIX):
            with needing_extra("gcp", part):
                from abo_training.sources.formats.bigquery import open_bigquery
            pieces[part] = open_bigquery(part, project)
        elif isinstance(part, str | os.PathLike):
            for path in _files(os.fspath(part), role):
                pieces.setdefault(path.resolve(), open_file(path))
        else:
            name = f"{role} table {number}" if len(parts) > 1 else f"{role} table"
            pieces[number] = open_table(name, part)
    ordered = list(pieces.values())
    if role in ("catalog", "offers"):  # order matters: a product's last row wins
        files = [(place, piece.path) for place, piece in enumerate(ordered) if piece.path]
        by_age = [ordered[files[n][0]] for n in oldest_first([path for _, path in files])]
        for (place, _), piece in zip(files, by_age, strict=True):
            ordered[place] = piece
    return ordered


def _files(location: str, role: str) -> list[Path]:
    if not location:
        raise InputError(f"the path of the {role} is empty")
    try:
        path = Path(location) if Path(location).exists() else Path(os.path.expanduser(location))  # noqa: PTH111
        if location.startswith(CLOUD_PREFIX):
            files = _in_cloud_storage(location)
        elif path.exists():
            files = list(_within(path))
        elif glob.has_magic(location):
            matches = map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207
            fixed = next(n for n, part in enumerate(path.parts) if glob.has_magic(part))
            wanted = (match for match in matches if all(map(may_hold_data, match.parts[fixed:])))
            files = [file for match in wanted for file in _within(match)]
        else:
            raise InputError(f"{location}: no such file or folder")
    except OSError as error:
        raise InputError(f"{error.filename or location}: {error.strerror or error}") from None
    if not files:
        raise InputError(f"{location}: no {role} files found")
    return files


def _in_cloud_storage(url: str) -> list[Path]:
    levels = url.rstrip("/").split("/")
    fixed = next((n for n, level in enumerate(levels) if glob.has_magic(level)), len(levels))
    root = locate("/".join(levels[:fixed]))
    if fixed == len(levels) and root.is_file():
        return [root]
    matches = root.glob("/".join(levels[fixed:]) or "*")
    wanted = (match for match in matches if all(map(may_hold_data, match.parts[len(root.parts) :])))
    return [file for match in sorted(wanted) for file in _within(match)]


def _within(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        leads_back = child.is_symlink() and path.resolve().is_relative_to(child.resolve())
        if may_hold_data(child.name) and not leads_back:
            yield from _within(child)


def may_hold_data(name: str) -> bool:
    return not name.lower().startswith((".", "_", "~$", "readme", "thumbs.db", "desktop.ini"))
