"""What every store must do."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from abo_core.stores import Dead, KeyPrefix

PREFIX = KeyPrefix("shop", 1000, "card")


class StoreSuite:
    """Every back end inherits this, with a `connect` fixture that opens one same store anew."""

    @pytest.fixture
    def store(self, connect):
        with connect() as store:
            yield store

    def test_an_unused_store_is_empty(self, store):
        assert store.read_control("shop") is None
        assert store.read(PREFIX, ["a"]) == {}
        assert list(store.prune("shop", Dead(1000))) == []
        assert store.retailers() == []

    def test_a_scan_gives_the_rows_of_one_prefix(self, store):
        rows = {str(number): b"%d" % number for number in range(5100)} | {"": b"", "a/b": b"c"}
        store.write(PREFIX, rows.items())
        for other in ({"variant": "b"}, {"kind": "list"}, {"generation": 1001}, {"retailer": "s"}):
            store.write(PREFIX._replace(**other), [("other", b"x")])
        assert sorted(store.scan(PREFIX)) == sorted(rows.items())

    def test_a_swap_needs_the_next_revision(self, store):
        assert not store.swap_control("shop", 2, b"early")
        assert store.swap_control("shop", 1, b"one")
        assert not store.swap_control("shop", 1, b"late")
        assert store.read_control("shop") == b"one"
        assert store.swap_control("shop", 2, b"two")
        assert store.swap_control("Shop", 1, b"other")
        assert store.read_control("shop") == b"two"
        assert store.retailers() == ["Shop", "shop"]

    def test_a_deleted_record_starts_over(self, store):
        for name in ("control/a", "control/b"):
            assert store.swap_record(name, 0, 1, b"one")
        store.delete_record("control/a")
        assert store.retailers() == ["b"]
        assert [store.revision_of(name) for name in ("control/a", "control/b")] == [0, 1]
        assert store.swap_record("control/a", 0, 1, b"again")

    def test_a_record_that_is_made_again_repeats_no_revision(self, store):
        assert store.replace_record("access/a", 0, b"old")
        old = store.revision_of("access/a")
        store.delete_record("access/a")
        time.sleep(0.002)
        assert store.replace_record("access/a", 0, b"new")
        assert not store.replace_record("access/a", old, b"from before the deletion")
        assert store.read_record("access/a") == (store.revision_of("access/a"), b"new")
        assert store.revision_of("access/a") != old

    def test_one_of_many_simultaneous_swaps_wins(self, connect, store):
        def swap(number):
            with connect() as connection:
                return connection.swap_control("shop", 1, bytes([number]))

        with ThreadPoolExecutor(8) as pool:
            won = list(pool.map(swap, range(8)))
        assert sum(won) == 1
        assert store.read_control("shop") == bytes([won.index(True)])

    def test_ids_are_any_text(self, store):
        ids = ["", "7", "007", "7.0", "a", "A", "a ", "a\0b", "a/b,c#'\"%", "é", "靴", "é" * 512]
        rows = {item_id: item_id.encode() for item_id in ids}
        store.write(PREFIX, rows.items())
        assert store.read(PREFIX, [*ids, "absent", "a"]) == rows

    def test_every_part_of_a_key_counts(self, store):
        prefixes = [
            PREFIX,
            PREFIX._replace(retailer="Shop"),
            PREFIX._replace(retailer="shop'\"*_1"),
            PREFIX._replace(generation=1001),
            PREFIX._replace(kind="list/a"),
            PREFIX._replace(variant="b'?"),
            PREFIX._replace(variant="card", kind=""),
        ]
        for prefix in prefixes:
            store.write(prefix, [("a", repr(prefix).encode())])
        for prefix in prefixes:
            assert store.read(prefix, ["a"]) == {"a": repr(prefix).encode()}

    def test_a_large_write_can_be_repeated(self, store):
        rows = {str(number): bytes(number) for number in range(1234)}
        store.write(PREFIX, rows.items())
        store.write(PREFIX, rows.items())
        assert store.read(PREFIX, rows) == rows

    @pytest.mark.parametrize("shares", [1, 3])
    def test_pruning_takes_the_dead_generations_of_one_retailer(self, store, shares):
        rows = {str(number): b"x" for number in range(700)}
        living = [PREFIX._replace(generation=1001), PREFIX._replace(generation=1004)]
        living += [PREFIX._replace(retailer=name) for name in ("sho", "shop2", "shop/0000")]
        dead = [PREFIX, PREFIX._replace(variant="b"), PREFIX._replace(generation=1003, kind="list")]
        for prefix in living + dead:
            store.write(prefix, rows.items())
        for share in [*range(shares), 0]:
            list(store.prune("shop", Dead(1003, frozenset({0, 1001, 2000})), share, shares))
        assert [store.read(prefix, rows) for prefix in living + dead] == [rows] * 5 + [{}] * 3

    def test_rows_written_after_pruning_go_the_next_time(self, store):
        for _ in range(2):
            store.write(PREFIX, [("late", b"x")])
            store.await_replication()
            assert store.read(PREFIX, ["late"])
            list(store.prune("shop", Dead(1000)))
            assert not store.read(PREFIX, ["late"])

    def test_a_reader_opened_early_sees_later_writes(self, connect, store):
        assert store.read_control("shop") is None
        with connect() as writer:
            writer.swap_control("shop", 1, b"one")
            writer.write(PREFIX, [("a", b"x")])
        assert store.read_control("shop") == b"one"
        assert store.read(PREFIX, ["a"]) == {"a": b"x"}
