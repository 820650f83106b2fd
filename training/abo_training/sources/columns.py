"""Which of a piece's columns is which of ours."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from abo_core.errors import InputError
from abo_training.sources.aliases import simplify
from abo_training.sources.piece import Piece

_EXAMPLE_LENGTH = 40
_NAMES_SHOWN = 15


@dataclass(frozen=True)
class Column:
    piece: Piece
    name: str  # as the piece spells it
    personal: bool = False

    def batches(self) -> Iterator[pl.Series]:
        """A pass of its own, for what must be decided for the whole piece."""
        return (frame.to_series() for frame in self.piece.whole.frames([self.name]))

    def bad_value(self, value: object, problem: str) -> InputError:
        shown = "a value" if self.personal else example(value)
        return self.piece.error(f"column {self.name!r}: {shown} {problem}")

    def bad_type(self, values: pl.Series, expected: str) -> InputError:
        kind = values.dtype.base_type()
        return self.piece.error(f"column {self.name!r} has type {kind}; expected {expected}")


def example(value: object) -> str:
    text = str(value)
    if "@" in text:  # a user id in the wrong column
        return "<an e-mail address>"
    return repr(text[:_EXAMPLE_LENGTH] + "..." * (len(text) > _EXAMPLE_LENGTH))


def find_columns(
    piece: Piece, aliases: Mapping[str, str], *required: tuple[str, ...]
) -> dict[str, Column]:
    """The piece's columns by our names. It must have one name out of each of `required`."""
    names = piece.column_names()
    candidates: dict[str, list[str]] = {}
    for name in names:
        if ours := aliases.get(simplify(name)):
            candidates.setdefault(ours, []).append(name)
    for choice in required:
        if not candidates.keys() & choice:
            raise piece.error(f"no column {' or '.join(choice)}; {_describe(names)}")
    return {
        ours: Column(piece, _choose(piece, ours, rivals), ours in ("user_id", "session_id"))
        for ours, rivals in candidates.items()
    }


def their_names(columns: Mapping[str, Column]) -> dict[str, str]:
    return {ours: column.name for ours, column in columns.items()}


def read_columns(piece: Piece, columns: Mapping[str, Column]) -> Iterator[pl.DataFrame]:
    ours = {column.name: name for name, column in columns.items()}
    return (frame.rename(ours) for frame in piece.frames(list(ours)))


def _choose(piece: Piece, ours: str, rivals: list[str]) -> str:
    simple = {simplify(name) for name in rivals}
    best = (
        [name for name in rivals if name == ours]
        or [name for name in rivals if simplify(name) == simplify(ours)]
        or [name for name in rivals if simplify(name) + "id" not in simple]  # product, product_id
    )
    if len(best) > 1:
        raise piece.error(
            f"columns {best[0]!r} and {best[1]!r} could both be {ours}; "
            f"name the right one, and no other, {ours}"
        )
    return best[0]


def _describe(names: list[str]) -> str:
    if any(re.search(r"\d{4}|\d[-/:.]\d|@", name) for name in names):  # it may hold a user id
        return "its first row looks like data; is the header missing?"
    if not names:
        return "it has no columns"
    more = ", ..." * (len(names) > _NAMES_SHOWN)
    return "its columns are " + ", ".join(map(example, names[:_NAMES_SHOWN])) + more
