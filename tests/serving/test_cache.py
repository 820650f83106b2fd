"""The cache in front of a remote store."""

import pytest

from abo_core.stores import KeyPrefix, StoreError
from abo_serving.admission import Admission
from abo_serving.cache import CachedStore

pytestmark = pytest.mark.quick

IDS = [str(number) for number in range(100)]


class Remote:
    def __init__(self):
        self.asked = []

    def read(self, prefix, ids):
        self.asked += ids
        return {item_id: bytes([prefix.generation]) * 600 for item_id in ids if item_id != "absent"}


def prefix(generation, retailer="a"):
    return KeyPrefix(retailer, generation, "card")


def test_rows_and_their_absence_are_read_once():
    cache = CachedStore(remote := Remote(), 1)
    for _ in range(2):
        assert cache.read(prefix(1), ["1", "absent"]) == {"1": b"\1" * 600}
    assert remote.asked == ["1", "absent"]


def test_a_full_cache_keeps_what_was_used_last():
    cache = CachedStore(remote := Remote(), 0.01)
    for item_id in IDS:
        cache.read(prefix(1), [item_id, "0"] if item_id != "0" else [item_id])
    remote.asked.clear()
    cache.read(prefix(1), ["0", "1", "99"])
    assert remote.asked == ["1"]


def test_a_new_generation_is_warmed_with_what_the_old_was_asked():
    cache = CachedStore(remote := Remote(), 64)
    cache.read(prefix(1), IDS[:50])
    cache.read(prefix(1, "b"), IDS)
    cache.warm("a", 1, 2)
    remote.asked.clear()
    assert cache.read(prefix(2), IDS) == dict.fromkeys(IDS, b"\2" * 600)
    assert remote.asked == IDS[50:]


def test_after_failures_one_lookup_waits_and_its_success_admits_more():
    admission = Admission()
    for _ in range(5):
        with pytest.raises(TimeoutError), admission.turn():
            raise TimeoutError
    with admission.turn(), pytest.raises(StoreError, match="already wait"), admission.turn():
        pass
    with admission.turn(), admission.turn(), pytest.raises(StoreError), admission.turn():
        pass


def test_warming_forgets_the_retailers_earlier_generations():
    cache = CachedStore(remote := Remote(), 64)
    for asked in (prefix(1), prefix(2), prefix(1, "b")):
        cache.read(asked, ["1"])
    cache.warm("a", 2, 3)
    remote.asked.clear()
    for asked in (prefix(2), prefix(3), prefix(1, "b")):
        cache.read(asked, ["1"])
    assert remote.asked == []
    cache.read(prefix(1), ["1"])
    assert remote.asked == ["1"]
