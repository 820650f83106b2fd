"""Noting who saw which variant, and writing that down in the background."""

import atexit
import logging
import threading
import time
from collections import deque
from itertools import groupby, repeat
from operator import itemgetter
from pathlib import Path
from typing import Any

from abo_core.settings.home import Home
from abo_core.storage.access import Access
from abo_core.stores import Readable

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0  # it doubles, so that results begin to show at once
_MOST_WAITING, _FLUSHED_EARLY = 1_000_000, 50_000

log = logging.getLogger(__name__)


class ExposureLog:
    def __init__(self, home: Path, store: Readable) -> None:
        self._home, self._store = home, store
        self._waiting: deque[tuple[tuple[str, str, bytes], Any]] = deque(maxlen=_MOST_WAITING)
        self._started, self._writing = threading.Lock(), threading.Lock()

    def add(
        self, retailer: str, experiment: str, user_key: bytes, *exposures: tuple[Any, ...]
    ) -> None:
        self._waiting.extend(zip(repeat((retailer, experiment, user_key)), exposures))
        if self._started.acquire(blocking=False):
            atexit.register(self.flush)
            threading.Thread(target=self._keep_flushing, daemon=True).start()

    def flush(self) -> None:
        from abo_core.storage.exposures import write_exposures

        with self._writing:
            taken = [self._waiting.popleft() for _ in range(len(self._waiting))]
            for key, group in groupby(sorted(taken, key=itemgetter(0)), itemgetter(0)):
                (retailer, name, user_key), rows = key, [row for _, row in group]
                try:
                    # Otherwise the retailer was deleted, and writing would bring its folder back.
                    if Access.read(self._store, retailer).user_key == user_key.hex():
                        write_exposures(Home(self._home, retailer), name, user_key, rows)
                except Exception as error:  # of the store, a disk or Cloud Storage
                    log.warning("will try again to record an experiment's visitors: %s", error)
                    self._waiting.extend((key, row) for row in rows)

    def _keep_flushing(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            due = time.monotonic() + pause
            time.sleep(_FIRST_PAUSE)
            while time.monotonic() < due and len(self._waiting) < _FLUSHED_EARLY:
                time.sleep(_FIRST_PAUSE)
            self.flush()
            pause = min(2 * pause, _LONGEST_PAUSE)
