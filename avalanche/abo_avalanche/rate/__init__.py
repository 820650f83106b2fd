"""Keeping a load from slowing the lookups."""

import sys

from abo_core.settings import Settings
from abo_core.stores import Store, is_bigtable


class Pacer:
    """A rate limiter for writes. This base class sets no limit."""

    def batch_size(self) -> int:
        return sys.maxsize

    def pay(self, rows: int) -> None:
        """Block until this many rows fit within the rate."""

    def close(self) -> None:
        pass


def open_pacer(store: Store, settings: Settings) -> Pacer:
    if not is_bigtable(settings) or settings.bigtable.controller == "off":
        return Pacer()
    from abo_avalanche.rate.monitoring import open_monitor
    from abo_avalanche.rate.shared import SharedPacer
    from abo_core.stores.bigtable import BigtableStore

    assert isinstance(store, BigtableStore)
    monitor = open_monitor(store.table, settings.bigtable.reading_seconds)
    return SharedPacer(store, monitor, settings.bigtable) if monitor else Pacer()
