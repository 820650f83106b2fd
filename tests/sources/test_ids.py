from decimal import Decimal
from uuid import UUID

import pandas as pd
import polars as pl
import pytest

from abo_core.domain.names import MAX_ID_BYTES

pytestmark = pytest.mark.quick

IDS = ["007", "7", "7.0", "98765432109876543210", "a/b", "NA", "null", "靴-1", 'a "b", c', "# 1"]


@pytest.mark.parametrize("form", ["csv", "ndjson", "parquet"])
def test_ids_come_back_as_given(events, tmp_path, form):
    getattr(events.table(item_id=IDS), f"write_{form}")(path := tmp_path / f"events.{form}")
    assert events(path).rows["item_id"].to_list() == IDS


@pytest.mark.parametrize("other", ["1", "NaN"])
def test_json_numbers_keep_their_digits(catalog, save, other):
    lines = [f'{{"item_id": {n}, "x": {other}}}' for n in ("98765432109876543210", "7.0", '"007"')]
    rows = catalog(save("\n".join(lines), "a.jsonl")).rows
    assert rows["item_id"].to_list() == ["98765432109876543210", "7", "007"]


@pytest.mark.parametrize(
    "ids", [[7, None], [7.0, float("nan")], [Decimal("7.000"), None], [b"7", None], ["7", " "]]
)
def test_typed_ids_become_text(events, ids):
    assert events.column("session_id", ids) == ["7", None]


def test_binary_uuids_are_spelled_out(events):
    uuid = UUID("f81d4fae-7dec-41d0-a765-00a0c91e6bf6")
    assert events.column("user_id", [uuid.bytes]) == [str(uuid)]


def test_pandas_objects_of_mixed_types(catalog):
    table = pd.DataFrame({"item_id": [7.0, "007", 98765432109876543210, None]})
    assert catalog(table).rows["item_id"].to_list() == ["7", "007", "98765432109876543210"]


def test_typed_text_keeps_its_padding(events):
    assert events.column("item_id", [" a "]) == [" a "]


def test_ids_that_lost_digits_are_refused(catalog, save):
    assert "may have lost digits" in catalog.error(pl.DataFrame({"item_id": [1e19]}))
    assert "'8.71235E+12' was rounded" in catalog.error(save("item_id\n8.71235E+12\n"))


def test_a_long_id_is_refused_and_a_user_id_never_shown(events):
    assert events.column("item_id", ["x" * MAX_ID_BYTES]) == ["x" * MAX_ID_BYTES]
    message = events.error(events.table(user_id=["alice" * MAX_ID_BYTES]))
    assert message == "events table: column 'user_id': a value is over 1024 bytes long"
    assert "alice" not in events.error(events.table(timestamp=["alice@example.invalid"]))


def test_placeholders_are_no_visitors(events):
    names = ["(not set)", "NULL", "Guest", "anonymous", "", "\\N"]
    assert events(events.table(user_id=names, session_id="s")).rows["user_id"].count() == 0
    batch = events(events.table(user_id=names, order_id=names))
    assert batch.dropped == {"no user_id, session_id or order_id": len(names)}


@pytest.mark.parametrize("user", ["0", "-1", "NA"])
def test_a_doubtful_user_gives_way_to_a_session(events, user):
    table = events.table(user_id=[user, user], session_id=["s", None])
    assert events(table).rows["user_id"].to_list() == [None, user]
