import pytest

from abo_core.errors import InputError, NotPublishedError
from abo_core.stores import Dead, StoreError
from abo_core.stores.base import DEADLINE, until
from tests.support.runs import Reader, numbered, publish_run
from tests.support.servers import wait_until

pytestmark = pytest.mark.quick

P = numbered(40)


@pytest.fixture
def reader(settings, store):
    publish_run(settings, "a")
    return Reader(store, "default")


@pytest.fixture
def lagging(settings, store, monkeypatch):
    """A reader that has seen one generation, and does not look for another."""
    publish_run(settings, "a")
    monkeypatch.setattr("abo_recommend.recommender.Recommender._poll_store", lambda self: None)
    (reader := Reader(store, polls=True)).recommender.context()
    return reader


def listed(reader, asked, **options):
    (result,) = reader.lookup([asked], **options)["results"]
    return result["fallback"], [item["item_id"] for item in result["items"]]


def test_nothing_published(store):
    with pytest.raises(NotPublishedError):
        Reader(store, "default").lookup(["a"])


def test_an_item_has_a_score_a_source_and_the_fields_asked_for(reader):
    answer = reader.lookup([P[0]], placement="alternatives", fields=["title", "price", "url"])
    assert answer["results"][0]["items"][1] == {  # P[1] is its own variant, and P[3] that of P[2]
        "item_id": P[4],
        "score": 0.25,
        "source": "a alternatives",
        "title": f"a {P[4]}",
        "price": 4.5,
        "url": None,
    }


def test_exclusion_comes_before_the_limit(reader):
    assert listed(reader, P[0], limit=2, exclude=[P[1]]) == (False, P[2:4])
    is_fallback, everything = listed(reader, P[0], limit=10**30)
    assert (is_fallback, everything[:5], sorted(everything)) == (False, P[1:6], P[1:])


def test_a_product_id_wins_over_a_family_id(settings, store):
    publish_run(settings, "a", ["a", "b", "c", "d", "f0"], length=1)
    reader = Reader(store, "default")
    assert listed(reader, "f0") == (False, ["a"])
    assert listed(reader, "f0", family=True) == (False, ["c"])
    assert listed(reader, "f1") == (False, ["f0"])
    assert listed(reader, "a", family=True) == (True, ["a"])


def test_fallbacks(reader):
    assert listed(reader, "unknown") == (True, P[:5])
    assert listed(reader, "unknown", exclude=P[:2]) == (True, P[2:7])
    assert listed(reader, "unknown", placement="bought_together") == (True, [])
    assert listed(reader, P[0], placement="bought_together") == (False, [])
    assert reader.lookup(["unknown"])["results"][0]["items"][0]["source"] == "trending"


def test_a_product_that_left_is_not_served_from_the_previous_generation(settings, reader):
    publish_run(settings, "b", P[:30])
    assert listed(reader, P[35]) == (True, P[:5])


@pytest.mark.parametrize(
    "options",
    [
        {"ids": [""]},
        {"ids": ["é" * 513]},
        {"ids": ["\ud800"]},
        {"ids": [7]},
        {"ids": "abc"},
        {"ids": ["a"], "placement": "top"},
        {"ids": ["a"], "limit": 0},
        {"ids": ["a"], "fields": ["family"]},
    ],
)
def test_bad_arguments(reader, options):
    with pytest.raises(InputError, match=r"xpected|greater"):
        reader.lookup(**options)


def test_a_reader_left_on_a_pruned_generation_moves_on(settings, lagging, no_grace):
    *_, newest = (publish_run(settings, name) for name in "bc")
    answer = lagging.lookup([P[0]])
    assert answer["generation"] == newest
    assert not answer["results"][0]["fallback"]


@pytest.mark.parametrize("before_read", [0, 1, 2, 5, 17, 18, 19, 20])
def test_pruning_between_any_two_reads_mixes_nothing(
    settings, store, reader, no_grace, monkeypatch, before_read
):
    read, calls = store.read, []

    def read_while_pruned(prefix, ids):
        if len(calls) == before_read:
            publish_run(settings, "b")
            publish_run(settings, "c")
        calls.append(prefix)
        return read(prefix, ids)

    monkeypatch.setattr(store, "read", read_while_pruned)
    results = reader.lookup([P[0], "f1", "unknown"], fields=["title"])["results"]
    assert [result["fallback"] for result in results] == [False, False, True]
    titles = [item["title"] for result in results for item in result["items"]]
    assert [title[0] for title in titles] == ["c"] * 15
    assert len(calls) > before_read


def test_an_outage_is_answered_from_memory(store, reader, monkeypatch):
    def fail(*arguments):
        raise StoreError("down")

    generation = reader.lookup([])["generation"]
    with monkeypatch.context() as outage:
        outage.setattr(store, "read", fail)
        outage.setattr(store, "read_control", fail)
        assert listed(reader, P[1]) == (True, [P[0], *P[2:6]])
        answer = reader.lookup([P[1]], fields=["title"])
        assert answer["generation"] == generation
        assert answer["results"][0]["items"][0]["title"] == f"a {P[0]}"
        with pytest.raises(StoreError):
            Reader(store, "default").lookup([P[1]])
    assert listed(reader, P[1]) == (False, P[2:7])


def test_a_store_too_slow_for_any_deadline_is_still_followed(settings, store, monkeypatch):
    def slowly(prefix, ids, read=store.read):
        if DEADLINE.get():
            raise StoreError("deadline exceeded")
        return read(prefix, ids)

    publish_run(settings, "a")
    (reader := Reader(store, polls=True)).lookup([])
    generation = publish_run(settings, "b")
    monkeypatch.setattr(store, "read", slowly)
    with until(1):
        wait_until(lambda: reader.lookup([P[1]])["generation"] == generation)


def test_a_live_generation_without_rows_is_an_error(store, reader):
    list(store.prune("default", Dead(up_to=2**62)))
    with pytest.raises(StoreError, match="damaged"):
        reader.lookup([P[0]])


def test_a_lookup_reads_nothing_but_its_candidates(lagging, store, monkeypatch):
    calls = []
    for name in ("read", "read_record", "revision_of", "record_names"):
        method = getattr(store, name)
        monkeypatch.setattr(
            store, name, lambda *given, m=method: calls.append(m.__name__) or m(*given)
        )
    for asked, reads in ((P[0], ["read"]), ("f1", ["read"]), ("unknown", [])):
        calls.clear()
        assert len(lagging.lookup([asked], fields=["title"])["results"][0]["items"]) == 5
        assert calls == reads
