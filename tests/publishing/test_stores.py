import shutil
import sqlite3
from contextlib import closing

import pytest

from abo_core.errors import AboError
from abo_core.stores import StoreError, open_store
from tests.support.store_suite import StoreSuite

pytestmark = pytest.mark.quick


class TestSqlite(StoreSuite):
    @pytest.fixture
    def connect(self, settings):
        return lambda: open_store(settings)

    def test_reading_creates_no_home(self, store, settings):
        store.read_control("shop")
        store.retailers()
        assert not settings.home.exists()

    def test_a_newer_format_is_refused(self, store, settings):
        settings.home.mkdir()
        with closing(sqlite3.connect(settings.home / "store.sqlite")) as db:
            db.execute("PRAGMA user_version = 2")
        with pytest.raises(AboError, match="format 2 needs a newer abo"):
            store.read_control("shop")
        with pytest.raises(AboError, match="format 2 needs a newer abo"):
            store.swap_control("shop", 1, b"")

    def test_a_damaged_file_is_named(self, store, settings):
        settings.home.mkdir()
        (settings.home / "store.sqlite").write_text("not a database " * 100)
        with pytest.raises(StoreError, match=r"store\.sqlite: file is not a database"):
            store.read_control("shop")

    def test_a_home_built_again_is_followed(self, connect, store, settings):
        store.swap_control("shop", 1, b"old")
        assert store.read_control("shop") == b"old"
        shutil.rmtree(settings.home)
        with connect() as writer:
            writer.swap_control("shop", 1, b"new")
            assert store.read_control("shop") == b"new"
