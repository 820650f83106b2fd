"""One file or table of a source. A format is a subclass that delivers flat columns as they are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import ClassVar, NamedTuple
from uuid import uuid4
from zlib import error as ZlibError

import polars as pl

from abo_core.errors import InputError
from abo_core.files import version_of

BATCH_ROWS = 1_000_000
PART_ROWS = 2_000_000

# Returns the columns that will be read, as a map from our names to the piece's.
Wanted = Callable[[], Mapping[str, str]]
Reader = Callable[[Sequence[str]], Iterator[pl.DataFrame]]  # as `Piece.frames`


class Days(NamedTuple):
    """A range of days. A piece that cannot filter by day returns all its rows for the newest."""

    since: date | None = None
    before: date | None = None
    newest: bool = True


@dataclass(eq=False)
class Piece(ABC):
    name: str
    path: Path | None

    damaged: ClassVar[str] = "is damaged or cut off"
    # Spreadsheets round long ids, and may write a thousand as 1.000.
    maybe_from_spreadsheet: ClassVar[bool] = False
    skips_days: ClassVar[bool] = False

    @property
    @abstractmethod
    def estimated_rows(self) -> int: ...

    @abstractmethod
    def column_names(self) -> list[str]: ...

    @abstractmethod
    def frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Yield the named columns in batches of bounded size. It may be called more than once."""

    def frames_with_lists(self, columns: Sequence[str], listed: str) -> Iterator[pl.DataFrame]:
        """Yield batches as `frames` does. The column `listed` may hold lists, typed or as text."""
        return self.frames(columns)

    def nested_frames(self, schema: pl.Schema) -> Iterator[pl.DataFrame]:
        """Yield batches as `frames` does, with nested columns. `schema` is for untyped formats."""
        return self.frames(schema.names())

    @property
    def version(self) -> str:
        """Return a string that changes whenever the content may have changed."""
        with self.reading():
            return version_of(self.path) if self.path else uuid4().hex

    @property
    def whole(self) -> "Piece":
        return self

    def parts(self, wanted: Wanted, days: Days) -> list["Piece"]:
        """Return pieces that can be read in parallel, and together cover at least these days."""
        return [self] * days.newest

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.name}: {problem}")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Replace the libraries' errors, which run to many lines and can quote user ids."""
        try:
            yield
        except UnicodeDecodeError:
            raise self.error('is not UTF-8; in a spreadsheet, save it as "CSV UTF-8"') from None
        except OSError as error:
            raise self.error(error.strerror or self.damaged) from None
        except (EOFError, ZlibError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
            raise self.error(self.damaged) from None


@dataclass(eq=False)
class Part(Piece):
    days: Days
    source: Piece = field(repr=False)
    read: Reader = field(repr=False)

    @property
    def estimated_rows(self) -> int:
        return PART_ROWS

    @property
    def whole(self) -> Piece:
        return self.source

    def column_names(self) -> list[str]:
        return self.source.column_names()

    def frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        return self.read(columns)


@dataclass(eq=False)
class Platform(Piece):
    """A platform's export, with our standard columns added to its original ones.

    It may add two more: `dropped` says why a row is left out, and `remark` is a note to be counted.
    """

    source: Piece

    kind: ClassVar[str]

    @property
    @abstractmethod
    def derived(self) -> Mapping[str, str]:
        """Return our columns, each with a description of what it is derived from."""

    def needs(self, columns: Sequence[str]) -> list[str]:
        """Return the columns of the export that `frames` reads to produce `columns`."""
        return self.source.column_names()

    @property
    def estimated_rows(self) -> int:
        return self.source.estimated_rows

    @property
    def whole(self) -> Piece:
        return replace(self, source=self.source.whole)

    def column_names(self) -> list[str]:
        return list(dict.fromkeys([*self.derived, *self.source.column_names()]))
