"""One rate for all processes that load into a table, agreed through a record in that table.

Each loader reports there what it wrote, and takes an even part of the rate, but never more than
the others have left. Whichever finds a reading due fetches it. So nobody needs to know how many
workers there are, or how many processes each runs.
"""

import logging
import random
import socket
import time
from contextlib import suppress
from uuid import uuid4

from pydantic import BaseModel, ValidationError

from abo_avalanche.rate import Pacer
from abo_avalanche.rate.controllers import BLIND_AFTER, CpuReading, Throttle
from abo_avalanche.rate.monitoring import Monitor
from abo_core.errors import AboError
from abo_core.settings import BigtableSettings
from abo_core.stores import StoreError
from abo_core.stores.bigtable import BigtableStore

RECORD = "pace"
_REPORTS_PER_PERIOD = 6
_POLLS_PER_PERIOD = 2
_BATCH_SECONDS = 0.1
_SMALLEST_BATCH, _LARGEST_BATCH = 50, 1000

log = logging.getLogger(__name__)


class Loader(BaseModel):
    machine: str
    rate: float
    reported_at: float


class Pace(BaseModel):
    throttle: Throttle
    polled_at: float = 0
    reported_at: float = 0
    loaders: dict[str, Loader] = {}


class SharedPacer(Pacer):
    def __init__(self, store: BigtableStore, monitor: Monitor, settings: BigtableSettings) -> None:
        self._store, self._monitor, self._settings = store, monitor, settings
        self._period, self._name = settings.reading_seconds, uuid4().hex[:12]
        self._rate = self._debt = self._unreported = self._report_due = 0.0
        self._settled_at = time.monotonic()

    def batch_size(self) -> int:
        return min(max(round(self._rate * _BATCH_SECONDS), _SMALLEST_BATCH), _LARGEST_BATCH)

    def pay(self, rows: int) -> None:
        self._settle()
        self._debt += rows
        while self._debt > 0:
            if time.monotonic() >= self._report_due:
                self._report()
            wait = self._report_due - time.monotonic()
            time.sleep(max(0, min(wait, self._debt / (self._rate or 1e-9))))
            self._settle()
        self._unreported += rows
        if time.monotonic() >= self._report_due:
            self._report()

    def close(self) -> None:
        if self._report_due:
            self._report(leaving=True)
        self._monitor.close()

    def _settle(self) -> None:
        """Reduce the debt by the time passed. Credit is capped, so no burst follows a pause."""
        now = time.monotonic()
        paid = (now - self._settled_at) * self._rate
        self._debt, self._settled_at = max(self._debt - paid, -self.batch_size()), now

    def _report(self, leaving: bool = False) -> None:
        interval = self._period / _REPORTS_PER_PERIOD
        readings: list[CpuReading] | None = None
        with suppress(StoreError):  # the present rate then holds a little longer
            while True:
                revision, pace = self._read()
                now = time.time()
                if not leaving and abs(now - pace.polled_at) >= self._period / _POLLS_PER_PERIOD:
                    readings = self._poll() if readings is None else readings
                    pace.polled_at = now
                rate = self._take_part(pace, now, readings, leaving)
                if self._store.replace_record(RECORD, revision, pace.model_dump_json().encode()):
                    self._rate, self._unreported = rate, 0
                    break
                time.sleep(random.uniform(0, interval / 20))
        self._settled_at = time.monotonic()
        self._report_due = self._settled_at + interval * random.uniform(0.5, 1)

    def _take_part(
        self, pace: Pace, now: float, readings: list[CpuReading] | None, leaving: bool
    ) -> float:
        others = {
            name: loader
            for name, loader in pace.loaders.items()
            if name != self._name and abs(now - loader.reported_at) < self._period / 2
        }
        machine = socket.gethostname()
        pace.throttle.count(now, self._unreported)
        workers = {machine, *(loader.machine for loader in others.values())}
        pace.throttle.adjust(now, readings or [], len(workers))
        total = pace.throttle.rate
        left = total - sum(loader.rate for loader in others.values())
        rate = max(0, min(total / (len(others) + 1), left))
        this_loader = {self._name: Loader(machine=machine, rate=rate, reported_at=now)}
        pace.loaders, pace.reported_at = others if leaving else others | this_loader, now
        return rate

    def _read(self) -> tuple[int, Pace]:
        """Return the shared record and its revision.

        Start afresh if the record is stale, or is from a finished load with another controller.
        """
        revision, content = self._store.read_record(RECORD) or (0, b"")
        chosen = {"controller": self._settings.controller, "period": self._period}
        with suppress(ValidationError):
            pace = Pace.model_validate_json(content)
            is_recent = abs(time.time() - pace.reported_at) < BLIND_AFTER * self._period
            if is_recent and (pace.loaders or pace.throttle.controller == chosen["controller"]):
                return revision, pace
        return revision, Pace(throttle=Throttle.model_validate(chosen))

    def _poll(self) -> list[CpuReading]:
        try:
            if readings := self._monitor.busiest():
                return readings
            log.warning("loading slowly: Cloud Monitoring has no recent CPU load for the instance")
        except AboError as error:
            log.warning("no new reading of the CPU load: %s", error)
        return []
