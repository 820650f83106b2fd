"""One file or table of a source. A format is a subclass that delivers flat columns as they are."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar
from zlib import error as ZlibError

import polars as pl

from abo_core.errors import InputError

BATCH_ROWS = 1_000_000


@dataclass(eq=False)
class Piece(ABC):
    name: str
    path: Path | None

    damaged: ClassVar[str] = "is damaged or cut off"
    # Spreadsheets round long ids, and may write a thousand as 1.000.
    maybe_from_spreadsheet: ClassVar[bool] = False

    @property
    @abstractmethod
    def estimated_rows(self) -> int: ...

    @abstractmethod
    def column_names(self) -> list[str]: ...

    @abstractmethod
    def frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """The named columns in batches of bounded size. May be called more than once."""

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.name}: {problem}")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Replaces the libraries' messages, which run to many lines and can quote user ids."""
        try:
            yield
        except UnicodeDecodeError:
            raise self.error('is not UTF-8; in a spreadsheet, save it as "CSV UTF-8"') from None
        except OSError as error:
            raise self.error(error.strerror or self.damaged) from None
        except (EOFError, ZlibError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
            raise self.error(self.damaged) from None
