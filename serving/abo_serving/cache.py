"""Recently read rows of a remote store. A generation never changes, so none goes stale."""

import threading
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import nullcontext

from abo_core.storage.codec import SESSIONS
from abo_core.stores import KeyPrefix, Readable
from abo_core.stores.base import DEADLINE
from abo_serving.admission import Admission

_Key = tuple[KeyPrefix, str]
_ENTRY_BYTES = 400  # what Python needs to hold one, besides its id and value


class CachedStore(Readable):
    def __init__(self, store: Readable, megabytes: float) -> None:
        self._store, self._admission = store, Admission()
        self._lock = threading.Lock()
        # The least recently used come first. An absent row is None.
        self._rows: OrderedDict[_Key, bytes | None] = OrderedDict()
        self._room = megabytes * 2**20
        self._current: dict[str, int] = {}  # the generation that each retailer last read

    def read_record(self, name: str) -> tuple[int, bytes] | None:
        return self._store.read_record(name)

    def revision_of(self, name: str) -> int:
        return self._store.revision_of(name)

    def record_names(self, topic: str) -> list[str]:
        return self._store.record_names(topic)

    def read(self, prefix: KeyPrefix, ids: Iterable[str]) -> dict[str, bytes]:
        if prefix.kind == SESSIONS:  # read once, and far too large
            return self._store.read(prefix, ids)
        rows, unknown = dict[str, bytes](), []
        with self._lock:
            for row_id in ids:
                if (key := (prefix, row_id)) not in self._rows:
                    unknown.append(row_id)
                    continue
                self._rows.move_to_end(key)
                if (row := self._rows[key]) is not None:
                    rows[row_id] = row
        if unknown:
            with self._admission.turn() if DEADLINE.get() else nullcontext():
                rows |= self._store.read(prefix, unknown)
            with self._lock:
                self._current[prefix.retailer] = prefix.generation
                for row_id in unknown:
                    self._keep((prefix, row_id), rows.get(row_id))
        return rows

    def _keep(self, key: _Key, row: bytes | None) -> None:
        """A new row pushes out two of an earlier generation, so that those do not fill the room."""
        if key not in self._rows:
            self._rows[key] = row
            self._room -= _size(key, row)
        dropped = 0
        while self._rows:
            oldest, _ = next(iter(self._rows))
            is_past = dropped < 2 and oldest.generation != self._current[oldest.retailer]
            if self._room >= 0 and not is_past:
                return
            self._room += _size(*self._rows.popitem(last=False))
            dropped += 1


def _size(key: _Key, row: bytes | None) -> int:
    return _ENTRY_BYTES + len(key[1]) + len(row or b"")
