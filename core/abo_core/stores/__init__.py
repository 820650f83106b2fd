"""Where generations and control records are kept."""

from abo_core.home import Home
from abo_core.settings import Settings
from abo_core.stores.base import Shelf, Store, StoreError
from abo_core.stores.sqlite import SqliteStore

__all__ = ["Shelf", "Store", "StoreError", "open_store"]


def open_store(settings: Settings) -> Store:
    """Nothing is created until the first write."""
    return SqliteStore(Home(settings.home, settings.retailer).store)
