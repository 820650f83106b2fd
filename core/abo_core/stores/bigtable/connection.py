"""Calls to Bigtable's data API, with deadlines and retries.

They use Google's channel and messages, but not its wrappers, which cost many times the CPU.
"""

import os
import random
import re
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

import grpc
from google.cloud.bigtable_v2 import types
from google.cloud.bigtable_v2.services.bigtable.transports import BigtableGrpcTransport

from abo_core.errors import InputError, cloud_errors, first_line
from abo_core.stores.base import DEADLINE, StoreError, before_waiting

T = TypeVar("T")
ReadRequest: Any = types.ReadRowsRequest.pb()
WriteRequest: Any = types.MutateRowsRequest.pb()
SwapRequest: Any = types.CheckAndMutateRowRequest.pb()

READ_SECONDS, WRITE_SECONDS, ATTEMPT_SECONDS = 20.0, 300.0, 60.0
_CODE = grpc.StatusCode
_PASSING = {
    code.value[0]
    for code in (
        _CODE.ABORTED,
        _CODE.CANCELLED,
        _CODE.DEADLINE_EXCEEDED,
        _CODE.INTERNAL,  # as which a reset stream is reported
        _CODE.RESOURCE_EXHAUSTED,
        _CODE.UNAVAILABLE,
    )
}
_CHANNEL_OPTIONS = [
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.max_reconnect_backoff_ms", 1000),  # or an outage would outlast itself by minutes
    ("grpc.use_local_subchannel_pool", 1),
    ("SingleThreadedUnaryStream", 1),  # or every row would pass between two threads
]


def emulator() -> str | None:
    return os.environ.get("BIGTABLE_EMULATOR_HOST")


class Table(NamedTuple):
    project: str
    instance: str
    name: str

    @staticmethod
    def parse(url: str) -> "Table":
        if not (
            match := re.fullmatch(r"bigtable://([\w.:-]+)/([\w-]+)/([\w.-]+)/?", url, re.ASCII)
        ):
            raise InputError(f"store {url!r}: expected bigtable://project/instance/table")
        return Table(*match.groups())

    @property
    def instance_path(self) -> str:
        return f"projects/{self.project}/instances/{self.instance}"

    @property
    def path(self) -> str:
        return f"{self.instance_path}/tables/{self.name}"

    def __str__(self) -> str:
        return "bigtable://" + "/".join(self)


class Cell(NamedTuple):
    key: bytes
    column: bytes
    timestamp: int
    value: bytes


class CallError(StoreError):
    def __init__(self, message: str, code: int = _CODE.UNKNOWN.value[0]) -> None:
        super().__init__(message)
        self.is_passing, self.is_absent = code in _PASSING, code == _CODE.NOT_FOUND.value[0]


class Connection:
    def __init__(self, table: Table, profile: str) -> None:
        self._table, self._profile = table, profile
        self._routing = [
            (
                "x-goog-request-params",
                urlencode({"table_name": table.path, "app_profile_id": profile}),
            )
        ]
        if address := emulator():
            self._channel = grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        else:
            with cloud_errors(str(table)):
                self._channel = BigtableGrpcTransport.create_channel(options=_CHANNEL_OPTIONS)
        stream, single = self._channel.unary_stream, self._channel.unary_unary
        self._read = _method(stream, "ReadRows")
        self._write = _method(stream, "MutateRows")
        self._swap = _method(single, "CheckAndMutateRow")

    def read(self, request: Any) -> list[Cell]:
        """Return the requested cells. A table that does not exist counts as empty."""
        before_waiting()

        def attempt(timeout: float) -> list[Cell]:
            return self._call(self._read, request, timeout, _cells)

        try:
            return self._retrying(attempt, READ_SECONDS)
        except CallError as error:
            if error.is_absent and "profile" not in str(error).removeprefix(str(self._table)):
                return []
            raise

    def write(self, request: Any) -> None:
        """Write until every entry is acknowledged, as a successful call can hold failed entries."""

        def attempt(timeout: float) -> None:
            entries = self._call(self._write, request, timeout, _entries)
            done = {entry.index for entry in entries if not entry.status.code}
            if len(done) == len(request.entries):
                return
            rest = [entry for index, entry in enumerate(request.entries) if index not in done]
            request.ClearField("entries")
            request.entries.extend(rest)
            failures = [
                (entry.status.code, entry.status.message) for entry in entries if entry.status.code
            ]
            unanswered = _CODE.UNAVAILABLE.value[0], "no answer"
            code, why = min(
                failures, key=lambda failure: failure[0] in _PASSING, default=unanswered
            )
            raise CallError(f"{self._table}: {len(rest):,} rows were not written: {why}", code)

        self._retrying(attempt, WRITE_SECONDS)

    def swap(self, request: Any) -> bool:
        """Send a conditional write, and return whether its predicate matched.

        It is never retried, because a write whose answer was lost may have succeeded.
        """
        return self._call(
            self._swap, request, READ_SECONDS, lambda response: bool(response.predicate_matched)
        )

    def close(self) -> None:
        self._channel.close()

    def _call(self, method: Any, request: Any, timeout: float, take: Callable[[Any], T]) -> T:
        request.table_name, request.app_profile_id = self._table.path, self._profile
        try:
            return take(method(request, timeout=timeout, metadata=self._routing))
        except grpc.RpcError as error:
            reason = first_line(error.details() or error.code().name)
            raise CallError(f"{self._table}: {reason}", error.code().value[0]) from None

    def _retrying(self, attempt: Callable[[float], T], seconds: float) -> T:
        deadline, pause = DEADLINE.get() or time.monotonic() + seconds, 0.01
        while True:
            try:
                return attempt(min(deadline - time.monotonic(), ATTEMPT_SECONDS))
            except CallError as error:
                if not error.is_passing or time.monotonic() + pause >= deadline:
                    raise
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, 10)


def _method(kind: Any, name: str) -> Any:
    request, response = (getattr(types, name + part).pb() for part in ("Request", "Response"))
    return kind(
        f"/google.bigtable.v2.Bigtable/{name}", request.SerializeToString, response.FromString
    )


def _entries(responses: Iterable[Any]) -> list[Any]:
    return [entry for response in responses for entry in response.entries]


def _cells(responses: Iterable[Any]) -> list[Cell]:
    return [cell for row in merged_rows(responses) for cell in row]


def merged_rows(responses: Iterable[Any]) -> Iterator[list[Cell]]:
    """Merge chunks into rows.

    A chunk omits what it shares with the one before, and a long value spans several chunks.
    """
    row: list[Cell] = []
    key = column = b""
    continues = False
    for response in responses:
        for chunk in response.chunks:
            if chunk.reset_row:
                row, continues = [], False
                continue
            if continues:
                row[-1] = row[-1]._replace(value=row[-1].value + chunk.value)
            else:
                key = chunk.row_key or key
                column = chunk.qualifier.value if chunk.HasField("qualifier") else column
                row.append(Cell(key, column, chunk.timestamp_micros, chunk.value))
            continues = chunk.value_size > 0
            if chunk.commit_row:
                yield row
                row = []
