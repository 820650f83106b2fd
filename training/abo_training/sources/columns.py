"""Maps a piece's columns to our standard column names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from abo_core.errors import InputError
from abo_training.sources.aliases import ColumnNames, simplify
from abo_training.sources.piece import Piece, Platform

_EXAMPLE_LENGTH = 40
_NAMES_SHOWN = 15
_PERSONAL = ("user_id", "session_id")


@dataclass(frozen=True)
class Column:
    piece: Piece
    name: str  # as the piece spells it
    personal: bool = False

    def batches(self) -> Iterator[pl.Series]:
        """Yield the column in a separate pass, for decisions that concern the whole piece."""
        return (frame.to_series() for frame in self.piece.whole.frames([self.name]))

    def bad_value(self, value: object, problem: str) -> InputError:
        shown = "a value" if self.personal else example(value)
        return self.piece.error(f"column {self.name!r}: {shown} {problem}")

    def bad_type(self, values: pl.Series, expected: str) -> InputError:
        kind = values.dtype.base_type()
        return self.piece.error(f"column {self.name!r} has type {kind}; expected {expected}")


class Mapped(NamedTuple):
    """A record of which source column was used for each of our columns."""

    text: str
    pairs: Sequence[str]  # each is our name, `=`, and the simplified source name


NOT_MAPPED = Mapped("", ())


def example(value: object) -> str:
    text = str(value)
    if "@" in text:  # a user id in the wrong column
        return "<an e-mail address>"
    return repr(text[:_EXAMPLE_LENGTH] + "..." * (len(text) > _EXAMPLE_LENGTH))


def find_columns(piece: Piece, naming: ColumnNames, chosen: Mapping[Any, str]) -> dict[str, Column]:
    """Return the piece's columns by our names. A `chosen` column wins if the piece has it."""
    names = piece.column_names()
    by_simple = {simplify(name): name for name in reversed(names)}
    resolved = {
        ours: choice if choice in names else by_simple.get(simplify(choice))
        for ours, choice in chosen.items()
        if choice
    }
    columns = {ours: name for ours, name in resolved.items() if name}
    settled = {*columns, *(ours for ours, choice in chosen.items() if not choice)}
    free = [name for name in names if name not in columns.values()]
    for ours, rivals in _candidates(piece, free, naming).items():
        if ours not in settled:
            columns[ours] = _choose(piece, ours, rivals, naming)
    for alternatives in naming.required:
        if not columns.keys() & alternatives:
            advice = f"; name it with {_flag(naming, alternatives[0])}" if naming.setting else ""
            raise piece.error(f"no column {' or '.join(alternatives)}; {_describe(names)}{advice}")
    return {ours: Column(piece, name, ours in _PERSONAL) for ours, name in columns.items()}


def source_names(columns: Mapping[str, Column]) -> dict[str, str]:
    """Return the source columns needed to read `columns`, keyed by our names where possible."""
    piece, names = _piece_of(columns), {ours: column.name for ours, column in columns.items()}
    if isinstance(piece, Platform):
        return {f"_{name}": name for name in piece.needs(list(names.values()))}
    return names


def describe_mapping(columns: Mapping[str, Column]) -> Mapped:
    piece = _piece_of(columns)
    derived = piece.derived if isinstance(piece, Platform) else {}
    origins = {ours: derived.get(column.name, column.name) for ours, column in columns.items()}
    pairs = (
        ours if ours == origin else f"{ours} = {origin}"
        for ours, origin in origins.items()
        if origin
    )
    text = (f"{piece.kind}: " if isinstance(piece, Platform) else "") + ", ".join(pairs)
    return Mapped(
        text, tuple(f"{ours}={simplify(column.name)}" for ours, column in columns.items())
    )


def _candidates(piece: Piece, names: list[str], naming: ColumnNames) -> dict[str, list[str]]:
    if isinstance(piece, Platform):
        return {name: [name] for name in piece.derived if name in names}
    candidates: dict[str, list[str]] = {}
    for name in names:
        if ours := naming.aliases.get(simplify(name)):
            candidates.setdefault(ours, []).append(name)
    for ours, fallbacks in naming.fallbacks.items():
        fitting = [name for simple in fallbacks for name in names if simplify(name) == simple]
        if fitting:
            candidates.setdefault(ours, fitting[:1])
    return candidates


def _piece_of(columns: Mapping[str, Column]) -> Piece:
    return next(iter(columns.values())).piece


def _flag(naming: ColumnNames, ours: str) -> str:
    return f"--set input.{naming.setting}.{ours}=COLUMN"


def read_columns(columns: Mapping[str, Column]) -> Iterator[pl.DataFrame]:
    """Yield batches under our column names. One source column may serve as two of ours."""
    names = list(dict.fromkeys(column.name for column in columns.values()))
    piece, vectors = _piece_of(columns), columns.get("embedding")
    for frame in piece.frames_with_lists(names, vectors.name) if vectors else piece.frames(names):
        yield pl.DataFrame({ours: frame[column.name] for ours, column in columns.items()})


def _choose(piece: Piece, ours: str, rivals: list[str], naming: ColumnNames) -> str:
    simple = {simplify(name) for name in rivals}
    best = (
        [name for name in rivals if name == ours]
        or [name for name in rivals if simplify(name) == simplify(ours)]
        or [name for name in rivals if simplify(name) + "id" not in simple]  # product, product_id
    )
    if len(best) > 1:
        advice = f"; choose with {_flag(naming, ours)}" if naming.setting else ""
        raise piece.error(f"columns {best[0]!r} and {best[1]!r} could both be {ours}{advice}")
    return best[0]


def _describe(names: list[str]) -> str:
    if any(re.search(r"\d{4}|\d[-/:.]\d|@", name) for name in names):  # it may hold a user id
        return "its first row looks like data; is the header missing?"
    if not names:
        return "it has no columns"
    more = ", ..." * (len(names) > _NAMES_SHOWN)
    return "its columns are " + ", ".join(map(example, names[:_NAMES_SHOWN])) + more
