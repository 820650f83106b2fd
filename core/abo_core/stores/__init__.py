"""Where generations and control records are kept."""

from pathlib import Path

from abo_core.errors import InputError, needing_extra
from abo_core.files import is_remote
from abo_core.settings import Settings
from abo_core.settings.home import Home
from abo_core.stores.base import Dead, KeyPrefix, Readable, Store, StoreError
from abo_core.stores.sqlite import SqliteStore

__all__ = [
    "Dead",
    "KeyPrefix",
    "Readable",
    "Store",
    "StoreError",
    "has_store",
    "is_bigtable",
    "open_store",
]

BIGTABLE_PREFIX = "bigtable://"


def has_store(settings: Settings) -> bool:
    return bool(settings.store) or not is_remote(settings.home)


def is_bigtable(settings: Settings) -> bool:
    return (settings.store or "").startswith(BIGTABLE_PREFIX)


def open_store(settings: Settings, *, serving: bool = False) -> Store:
    """Open the configured store. Nothing is created until the first write."""
    home, given = Home(settings.home, settings.retailer), settings.store or ""
    expected = f"{BIGTABLE_PREFIX}project/instance/table"
    if is_bigtable(settings):
        with needing_extra("gcp", given):
            from abo_core.stores.bigtable import BigtableStore, Table
        profiles = settings.bigtable
        profile = profiles.serve_profile if serving else profiles.load_profile
        return BigtableStore(Table.parse(given), profile)
    if "://" in given:
        raise InputError(f"store {given!r}: expected {expected}, or a SQLite file")
    if not has_store(settings):
        raise InputError(f"{home.root} cannot hold the embedded store: give --store {expected}")
    return SqliteStore(Path(given) if given else home.root / "store.sqlite")
