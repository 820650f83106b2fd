"""Recently read rows of a remote store. A generation never changes, so none goes stale."""

import threading
from collections.abc import Iterable

from cachetools import LRUCache

from abo_core.codec import SESSIONS
from abo_core.stores import Readable, Shelf

_ENTRY_BYTES = 400  # what Python needs to hold one, besides its id and value


class CachedStore(Readable):
    def __init__(self, store: Readable, megabytes: float) -> None:
        self._store = store
        self._lock = threading.Lock()
        # Each row with its size. An absent row is None.
        self._rows: LRUCache[tuple[Shelf, str], tuple[bytes | None, int]] = LRUCache(
            megabytes * 2**20, getsizeof=lambda entry: entry[1]
        )

    def read_record(self, name: str) -> tuple[int, bytes] | None:
        return self._store.read_record(name)

    def revision_of(self, name: str) -> int:
        return self._store.revision_of(name)

    def record_names(self, topic: str) -> list[str]:
        return self._store.record_names(topic)

    def read(self, shelf: Shelf, ids: Iterable[str]) -> dict[str, bytes]:
        if shelf.kind == SESSIONS:  # read once, and far too large
            return self._store.read(shelf, ids)
        with self._lock:
            entries = {row_id: self._rows.get((shelf, row_id)) for row_id in ids}
        found = {row_id: own[0] for row_id, own in entries.items() if own and own[0] is not None}
        if unknown := [row_id for row_id, entry in entries.items() if entry is None]:
            found |= self._store.read(shelf, unknown)
            with self._lock:
                for row_id in unknown:
                    size = _ENTRY_BYTES + len(row_id) + len(found.get(row_id, b""))
                    if size <= self._rows.maxsize:
                        self._rows[shelf, row_id] = found.get(row_id), size
        return found
