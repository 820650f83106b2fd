import random
import time
from collections import Counter

import grpc
import pytest
from google.cloud.bigtable import data as official
from google.cloud.bigtable_admin_v2 import BigtableTableAdminClient
from google.cloud.bigtable_v2.types import ReadRowsResponse

from abo_core.errors import InputError
from abo_core.settings import Settings
from abo_core.stores import StoreError, open_store
from abo_core.stores.base import until
from abo_core.stores.bigtable import admin, connection
from tests.support.runs import numbered, publish_run
from tests.support.store_suite import PREFIX, StoreSuite

CODES = {code.name: code.value[0] for code in grpc.StatusCode}


class TestBigtable(StoreSuite):
    @pytest.fixture
    def connect(self, settings):
        return lambda: open_store(settings)


def stored_cells(store):
    """As Google's own client sees them."""
    project, instance, name = store.table
    with official.BigtableDataClient(project=project) as client:
        rows = client.get_table(instance, name).read_rows(official.ReadRowsQuery())
    return [cell for row in rows for cell in row if cell.family == admin.GENERATIONS]


@pytest.mark.filterwarnings("ignore:Connecting to Bigtable emulator")
def test_cells_carry_their_generation_and_old_ones_go(settings, store, no_grace):
    ids = numbered(40)
    first = publish_run(settings, "a", [*ids, "delisted"])
    assert {cell.timestamp_micros for cell in stored_cells(store)} == {int(first) * 1000}
    later = [int(publish_run(settings, name, ids)) * 1000 for name in "bcd"]
    cells = stored_cells(store)
    assert {cell.timestamp_micros for cell in cells} == set(later)
    assert not any(cell.row_key.endswith(b"delisted") for cell in cells)


@pytest.mark.filterwarnings("ignore:Connecting to Bigtable emulator")
def test_neighbouring_ids_spread_evenly(store):
    store.write(PREFIX, [(str(number), b"") for number in range(3200)])
    sixteenths = Counter(cell.row_key.split(b"/")[1][:1] for cell in stored_cells(store))
    assert len(sixteenths) == 16
    assert max(sixteenths.values()) < 250


@pytest.mark.parametrize("rule", [{"max_num_versions": 3}, {"max_age": {"seconds": 10**6}}])
def test_a_table_that_collects_garbage_is_refused(settings, store, rule):
    families = {admin.GENERATIONS: {"gc_rule": rule}, admin.RECORDS: {}}
    with admin.google_client(BigtableTableAdminClient, connection.emulator()) as client:
        where = {"parent": store.table.instance_path, "table_id": store.table.name}
        client.create_table(**where, table={"column_families": families})
    with pytest.raises(StoreError, match="remove the garbage-collection rule"):
        publish_run(settings, "a")


@pytest.mark.parametrize(
    "url", ["bigtable://p/i", "bigtable://p/i/t/u", 'bigtable://p/"/t', "s3://a"]
)
def test_a_wrong_address_is_explained(url):
    with pytest.raises(InputError, match="expected bigtable://project/instance/table"):
        open_store(Settings(store=url))


def test_failed_and_unanswered_entries_are_sent_again(google, store):
    rng, outcomes = random.Random(0), [0] * 6 + [CODES["UNAVAILABLE"], CODES["ABORTED"], None]
    google.entry_code = lambda entry: rng.choice(outcomes)
    rows = {str(number): bytes(number) for number in range(300)}
    store.write(PREFIX, rows.items())
    assert store.read(PREFIX, rows) == rows
    assert google.calls.count("MutateRows") > 2


def test_an_entry_that_can_never_succeed_fails_the_write_at_once(google, store):
    google.entry_code = lambda entry: CODES["INVALID_ARGUMENT"] * entry.row_key.endswith(b"/7")
    with pytest.raises(StoreError, match="1 rows were not written: as the test asked"):
        store.write(PREFIX, [(str(number), b"") for number in range(20)])
    assert google.calls.count("MutateRows") == 1


def test_reads_are_repeated_until_the_deadline_and_swaps_never(google, store):
    def refuse(context):
        context.abort(grpc.StatusCode.UNAVAILABLE, "moving")

    store.swap_control("shop", 1, b"one")
    google.before["ReadRows"] = lambda context: google.before.clear() or refuse(context)
    assert store.read_control("shop") == b"one"
    google.before = {"ReadRows": refuse, "CheckAndMutateRow": refuse}
    with pytest.raises(StoreError), until(time.monotonic() + 0.2):
        store.read_control("shop")
    with pytest.raises(StoreError, match="moving"):
        store.swap_control("shop", 2, b"two")
    assert google.calls.count("CheckAndMutateRow") == 2


def test_chunks_as_only_the_real_service_sends_them():
    def cell(value, **fields):
        return {"value": value, **fields}

    a, b = ({"qualifier": {"value": name}} for name in (b"a", b"b"))
    chunks = [
        cell(b"lost", row_key=b"1", timestamp_micros=9000, value_size=20, **b),
        {"reset_row": True},
        cell(b"sp", row_key=b"1", timestamp_micros=2000, value_size=5, **a),
        cell(b"l", value_size=5),
        cell(b"it"),
        cell(b"older", timestamp_micros=1000),
        cell(b"", timestamp_micros=3000, commit_row=True, **b),
        cell(b"next", row_key=b"2", timestamp_micros=1000, commit_row=True, **a),
    ]
    responses = [ReadRowsResponse.pb()(chunks=some) for some in (chunks[:3], [], chunks[3:])]
    assert list(connection.merged_rows(responses)) == [
        [(b"1", b"a", 2000, b"split"), (b"1", b"a", 1000, b"older"), (b"1", b"b", 3000, b"")],
        [(b"2", b"a", 1000, b"next")],
    ]
