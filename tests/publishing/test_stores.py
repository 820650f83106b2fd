import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from abo_core.errors import AboError
from abo_core.stores import Shelf, StoreError, open_store

SHELF = Shelf("shop", 1000, "card")


class StoreSuite:
    """Every back end inherits this, with a `connect` fixture that opens one same store anew."""

    @pytest.fixture
    def store(self, connect):
        with connect() as store:
            yield store

    def test_an_unused_store_is_empty(self, store):
        assert store.read_control("shop") is None
        assert store.read(SHELF, ["a"]) == {}
        assert store.generations("shop") == set()
        assert store.retailers() == []

    def test_a_swap_needs_the_next_revision(self, store):
        assert not store.swap_control("shop", 2, b"early")
        assert store.swap_control("shop", 1, b"one")
        assert not store.swap_control("shop", 1, b"late")
        assert store.read_control("shop") == b"one"
        assert store.swap_control("shop", 2, b"two")
        assert store.swap_control("Shop", 1, b"other")
        assert store.read_control("shop") == b"two"
        assert store.retailers() == ["Shop", "shop"]

    def test_one_of_many_simultaneous_swaps_wins(self, connect, store):
        def swap(number):
            with connect() as own:
                return own.swap_control("shop", 1, bytes([number]))

        with ThreadPoolExecutor(8) as pool:
            won = list(pool.map(swap, range(8)))
        assert sum(won) == 1
        assert store.read_control("shop") == bytes([won.index(True)])

    def test_ids_are_any_text(self, store):
        ids = ["", "7", "007", "7.0", "a", "A", "a ", "a\0b", "a/b,c#'\"%", "é", "靴", "é" * 512]
        rows = {item_id: item_id.encode() for item_id in ids}
        store.write(SHELF, rows.items())
        assert store.read(SHELF, [*ids, "absent", "a"]) == rows

    def test_every_part_of_a_key_counts(self, store):
        shelves = [
            SHELF,
            SHELF._replace(retailer="Shop"),
            SHELF._replace(retailer="shop'\"*_1"),
            SHELF._replace(generation=1001),
            SHELF._replace(kind="list/a"),
            SHELF._replace(variant="b'?"),
            SHELF._replace(variant="card", kind=""),
        ]
        for shelf in shelves:
            store.write(shelf, [("a", repr(shelf).encode())])
        for shelf in shelves:
            assert store.read(shelf, ["a"]) == {"a": repr(shelf).encode()}

    def test_a_large_write_can_be_repeated(self, store):
        rows = {str(number): bytes(number) for number in range(1234)}
        store.write(SHELF, rows.items())
        store.write(SHELF, rows.items())
        assert store.read(SHELF, rows) == rows

    def test_dropping_takes_one_generation_of_one_retailer(self, store):
        others = [SHELF._replace(generation=1001), SHELF._replace(retailer="shop2")]
        for shelf in [SHELF, SHELF._replace(variant="b"), *others]:
            store.write(shelf, [("a", b"x")])
        assert store.generations("shop") == {1000, 1001}
        store.drop("shop", 1000)
        store.drop("shop", 1000)
        assert store.generations("shop") == {1001}
        assert [store.read(shelf, ["a"]) for shelf in [SHELF, *others]] == [{}] + [{"a": b"x"}] * 2

    def test_rows_written_after_a_drop_are_listed(self, store):
        store.drop("shop", 1000)
        store.write(SHELF, [("late", b"x")])
        assert store.generations("shop") == {1000}

    def test_a_reader_opened_early_sees_later_writes(self, connect, store):
        assert store.read_control("shop") is None
        with connect() as writer:
            writer.swap_control("shop", 1, b"one")
            writer.write(SHELF, [("a", b"x")])
        assert store.read_control("shop") == b"one"
        assert store.read(SHELF, ["a"]) == {"a": b"x"}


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
