"""The store for large shops. `docs/bigtable.md` has its layout."""

from abo_core.stores.bigtable.connection import Table
from abo_core.stores.bigtable.store import BigtableStore

__all__ = ["BigtableStore", "Table"]
