"""What every back end provides. A store keeps bytes and knows nothing of the protocol."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple, Self

from abo_core.errors import AboError


class StoreError(AboError):
    """The store cannot be read or written just now."""


class Shelf(NamedTuple):
    """The rows of one kind in one generation. With an id, this names one row."""

    retailer: str
    generation: int
    kind: str
    variant: str = ""


class Store(ABC):
    """Safe to share between threads, but not across a fork."""

    @abstractmethod
    def read_control(self, retailer: str) -> bytes | None:
        """The record as the latest successful swap left it."""

    @abstractmethod
    def swap_control(self, retailer: str, revision: int, record: bytes) -> bool:
        """Store the record as `revision` if the stored one, 0 when absent, is just below it."""

    @abstractmethod
    def retailers(self) -> list[str]:
        """Those with a control record, sorted."""

    @abstractmethod
    def write(self, shelf: Shelf, rows: Iterable[tuple[str, bytes]]) -> None:
        """Safe to repeat. A failure may leave some of the rows written."""

    @abstractmethod
    def read(self, shelf: Shelf, ids: Iterable[str]) -> dict[str, bytes]:
        """The rows that exist."""

    @abstractmethod
    def generations(self, retailer: str) -> set[int]:
        """Those that have rows, whole or not."""

    @abstractmethod
    def drop(self, retailer: str, generation: int) -> None:
        """Safe to repeat. Readers may see the rows go one by one."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
