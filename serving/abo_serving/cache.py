"""Recently read rows of a remote store. A generation's lists never change, so none goes stale."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from itertools import groupby

from cachetools import LRUCache

from abo_core.domain.names import DEFAULT_PLACEMENT
from abo_core.storage.codec import HISTORY, SESSIONS, TABLE, list_kind
from abo_core.stores import KeyPrefix, Readable, StoreError
from abo_core.stores.base import DEADLINE, before_waiting, until
from abo_serving.admission import Admission

WARMING_SECONDS = 1  # by which a switch of generation may be delayed
_WARMED_AT_ONCE = 200
_ENTRY_BYTES = 500  # what Python needs to hold one, besides its id and value


@dataclass(slots=True)
class _Entry:
    row: bytes | None  # None for an absent one
    size: int
    hits: int = 1


class CachedStore(Readable):
    def __init__(self, store: Readable, megabytes: float) -> None:
        self._store, self._admission = store, Admission()
        self._lock = threading.Lock()
        self._entries: LRUCache[tuple[KeyPrefix, str], _Entry] = LRUCache(
            megabytes * 2**20, lambda entry: entry.size
        )

    def read_record(self, name: str) -> tuple[int, bytes] | None:
        return self._store.read_record(name)

    def revision_of(self, name: str) -> int:
        return self._store.revision_of(name)

    def record_names(self, topic: str) -> list[str]:
        return self._store.record_names(topic)

    def scan(self, prefix: KeyPrefix) -> Iterator[tuple[str, bytes]]:
        return self._store.scan(prefix)

    def read(self, prefix: KeyPrefix, ids: Iterable[str]) -> dict[str, bytes]:
        if prefix.kind in (SESSIONS, TABLE):  # read once, and far too large
            return self._store.read(prefix, ids)
        if prefix.kind == HISTORY:  # which `abo forget-user` may erase at any time
            with self._turn():
                return self._store.read(prefix, ids)
        rows, unknown = dict[str, bytes](), []
        with self._lock:
            for row_id in ids:
                if (entry := self._entries.get((prefix, row_id))) is None:
                    unknown.append(row_id)
                elif entry.row is not None:
                    rows[row_id] = entry.row
                    entry.hits += 1
        if unknown:
            with self._turn():
                rows |= self._fetch(prefix, unknown)
        return rows

    def warm(self, retailer: str, old: int, new: int, popular: Iterable[str] = ()) -> None:
        """Read from the new generation what the old was asked most, and then the popular lists.

        The retailer's other generations are forgotten.
        """
        with self._lock:
            retired = [
                key
                for key in self._entries
                if key[0].retailer == retailer and key[0].generation not in (old, new)
            ]
            for key in retired:
                del self._entries[key]
            asked = [
                (key, entry.hits)
                for key, entry in self._entries.items()
                if key[0][:2] == (retailer, old)
            ]
        usual = KeyPrefix(retailer, old, list_kind(DEFAULT_PLACEMENT))
        most_asked = (key for key, _ in sorted(asked, key=lambda pair: -pair[1]))
        keys = list(dict.fromkeys([*most_asked, *((usual, item_id) for item_id in popular)]))
        with suppress(StoreError), until(deadline := time.monotonic() + WARMING_SECONDS):
            for start in range(0, len(keys), _WARMED_AT_ONCE):
                for prefix, some in groupby(
                    sorted(keys[start : start + _WARMED_AT_ONCE]), lambda key: key[0]
                ):
                    if time.monotonic() > deadline:
                        return
                    self._fetch(prefix._replace(generation=new), [row_id for _, row_id in some])

    def _turn(self) -> AbstractContextManager[object]:
        before_waiting()
        return self._admission.turn() if DEADLINE.get() else nullcontext()

    def _fetch(self, prefix: KeyPrefix, ids: list[str]) -> dict[str, bytes]:
        rows = self._store.read(prefix, ids)
        with self._lock:
            for row_id in ids:
                row = rows.get(row_id)
                if (size := _ENTRY_BYTES + len(row_id) + len(row or b"")) <= self._entries.maxsize:
                    self._entries[prefix, row_id] = _Entry(row, size)
        return rows
