"""How many lookups may wait for a remote store at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from abo_core.stores import StoreError

MOST_WAITING = 32


class Admission:
    """A limit on concurrent store reads, which a failure halves and a success raises by one.

    Lookups over the limit fail at once. Otherwise an overloaded store would answer every lookup too
    late, and no cache could fill.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._allowed, self._waiting = MOST_WAITING, 0

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._lock:
            if self._waiting >= self._allowed:
                raise StoreError("it is slow, and other lookups already wait for it")
            self._waiting += 1
        failed = True
        try:
            yield
            failed = False
        finally:
            with self._lock:
                self._waiting -= 1
                wanted = self._allowed // 2 if failed else self._allowed + 1
                self._allowed = min(max(wanted, 1), MOST_WAITING)
