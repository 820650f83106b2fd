"""Creating and checking the table, and waiting for its replicas."""

import time
from typing import Any

import grpc
from google.api_core import exceptions, retry
from google.cloud.bigtable_admin_v2 import BigtableTableAdminClient, types

from abo_core.errors import cloud_errors
from abo_core.stores.base import StoreError
from abo_core.stores.bigtable.connection import Table, emulator

GENERATIONS, RECORDS = "generations", "records"  # the column families
REPLICATION_SECONDS = 6 * 3600
_PATIENTLY: dict[str, Any] = {"retry": retry.Retry(timeout=20), "timeout": 20}


def google_client(kind: Any, emulated_at: str | None) -> Any:
    if not emulated_at:
        return kind()
    transport = kind.get_transport_class("grpc")
    return kind(transport=transport(channel=grpc.insecure_channel(emulated_at)))


def prepare_table(table: Table, splits: list[bytes]) -> None:
    with cloud_errors(str(table)), google_client(BigtableTableAdminClient, emulator()) as client:
        try:
            families = client.get_table(name=table.path, **_PATIENTLY).column_families
        except exceptions.NotFound:
            _create(client, table, splits)
            return
    if not {GENERATIONS, RECORDS} <= set(families):
        raise StoreError(f"{table}: expected the column families {GENERATIONS} and {RECORDS}")
    if types.GcRule.pb(families[GENERATIONS].gc_rule).WhichOneof("rule"):
        raise StoreError(
            f"{table}: remove the garbage-collection rule of the column family {GENERATIONS}, "
            "which could delete the live generation"
        )


def _create(client: Any, table: Table, splits: list[bytes]) -> None:
    families = {GENERATIONS: {}, RECORDS: {"gc_rule": {"max_num_versions": 1}}}
    request = types.CreateTableRequest(
        parent=table.instance_path,
        table_id=table.name,
        table={"column_families": families},
        initial_splits=[{"key": key} for key in splits],
    )
    try:
        client.create_table(request)
    except exceptions.AlreadyExists:
        return  # another publisher was first


def await_replication(table: Table) -> None:
    with cloud_errors(str(table)), google_client(BigtableTableAdminClient, emulator()) as client:
        token = client.generate_consistency_token(name=table.path, **_PATIENTLY).consistency_token
        deadline, pause = time.monotonic() + REPLICATION_SECONDS, 0.1
        asked = {"name": table.path, "consistency_token": token}
        while not client.check_consistency(**asked, **_PATIENTLY).consistent:
            if time.monotonic() > deadline:
                raise StoreError(f"{table}: the replicas did not catch up with the load")
            time.sleep(pause := min(2 * pause, 10))
