"""Fetching a generation's session index from the store, once for all of a server's workers."""

import fcntl
import io
import logging
import threading
import time
from pathlib import Path
from typing import NamedTuple

import polars as pl

from abo_core.errors import AboError
from abo_core.files import children, remove
from abo_core.sessions.index import TABLES, SessionIndex
from abo_core.sessions.towers import TOWERS, Towers, save_towers
from abo_core.settings import RequestTime
from abo_core.snapshot import Generation
from abo_core.storage.codec import SESSIONS
from abo_core.stores import KeyPrefix, Readable, StoreError

_RETRY_SECONDS = 10

log = logging.getLogger(__name__)


class Loaded(NamedTuple):
    sessions: SessionIndex
    towers: Towers | None


def session_tables(build: RequestTime) -> tuple[str, ...]:
    return (*(TABLES if build.sessions else ()), *[TOWERS] * build.has_towers)


class Indexes:
    def __init__(self, store: Readable, retailer: str, folder: Path) -> None:
        self._store, self._retailer, self._folder = store, retailer, folder
        self._loaded: tuple[int, Loaded | None] = 0, None
        self._lock = threading.Lock()
        self._loading: threading.Thread | None = None
        self._failed_at = -float("inf")

    def of(self, generation: Generation, wait: float | None) -> Loaded | None:
        """None if it has none, or while it loads. Only the call that starts the load waits."""
        if self._loaded[0] != generation.id and generation.session_files:
            with self._lock:
                is_busy = self._loading is not None and self._loading.is_alive()
                if is_busy or time.monotonic() < self._failed_at + _RETRY_SECONDS:
                    return None
                loading = self._loading = threading.Thread(
                    target=self._load, args=[generation], daemon=True
                )
                loading.start()
            loading.join(wait)
        loaded, index = self._loaded
        return index if loaded == generation.id else None

    def _load(self, generation: Generation) -> None:
        folder = self._folder / str(generation.id)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with (self._folder / ".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not folder.exists():
                    for old in children(self._folder):  # what is mapped stays readable
                        remove(old)
                    (draft := folder.with_suffix(".draft")).mkdir()
                    SessionIndex.of(*(self._table(generation, name) for name in TABLES)).save(draft)
                    if generation.ranking.has_towers:
                        save_towers(self._table(generation, TOWERS), draft)
                    draft.rename(folder)
                towers = Towers(folder) if generation.ranking.has_towers else None
                self._loaded = generation.id, Loaded(SessionIndex.mapped(folder), towers)
        except (AboError, OSError) as error:
            self._failed_at = time.monotonic()
            log.warning("answering sessions without their index: %s", error)

    def _table(self, generation: Generation, table: str) -> pl.DataFrame:
        prefix, parts = KeyPrefix(self._retailer, generation.id, SESSIONS), []
        for name, pieces in sorted(generation.session_files.items()):
            if name.startswith(table):
                file = io.BytesIO()
                for piece in (f"{name}#{number}" for number in range(pieces)):
                    if not (rows := self._store.read(prefix, [piece])):
                        raise StoreError(f"generation {generation.id} lacks {piece}")
                    file.write(rows[piece])
                file.seek(0)
                parts.append(pl.read_parquet(file))
        return pl.concat(parts)
