"""A row for each id, a column for each kind, and each generation's id as its cells' timestamp."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from typing import Any

from abo_core.domain.names import DEFAULT_RETAILER
from abo_core.stores.base import Dead, KeyPrefix, Store, quoted
from abo_core.stores.bigtable import admin
from abo_core.stores.bigtable.admin import GENERATIONS, RECORDS
from abo_core.stores.bigtable.connection import (
    Cell,
    Connection,
    ReadRequest,
    SwapRequest,
    Table,
    WriteRequest,
)

BUCKETS = 1 << 16
_ROWS_PER_WRITE = 2000
_ROWS_PER_READ = 200  # a request may take 512 KiB, and a key over two
_ROWS_PER_SCAN = 500
_TICK = 1000  # timestamps are in microseconds, and must be whole milliseconds
_RECORD = b"record"


class BigtableStore(Store):
    def __init__(self, table: Table, profile: str) -> None:
        self.table = table
        self._connection = Connection(table, profile)
        self._is_prepared = False

    def read_record(self, name: str) -> tuple[int, bytes] | None:
        request = ReadRequest(rows={"row_keys": [b"#" + name.encode()]}, filter=_NEWEST)
        cells = self._connection.read(request)
        return (cells[0].timestamp // _TICK, cells[0].value) if cells else None

    def revision_of(self, name: str) -> int:
        wanted = _chain(_NEWEST, _NO_VALUES)
        cells = self._connection.read(
            ReadRequest(rows={"row_keys": [b"#" + name.encode()]}, filter=wanted)
        )
        return cells[0].timestamp // _TICK if cells else 0

    def swap_record(self, name: str, expected: int, revision: int, record: bytes) -> bool:
        self._prepare(DEFAULT_RETAILER)
        cell = {"family_name": RECORDS, "column_qualifier": _RECORD, "value": record}
        change = [{"set_cell": cell | {"timestamp_micros": revision * _TICK}}]
        request = SwapRequest(row_key=b"#" + name.encode())
        if not expected:  # with no predicate, any cell matches
            request.MergeFrom(SwapRequest(false_mutations=change))
            return not self._connection.swap(request)
        is_expected = _chain(_NEWEST, _during(range(expected, expected + 1)))
        request.MergeFrom(SwapRequest(predicate_filter=is_expected, true_mutations=change))
        return self._connection.swap(request)

    def delete_record(self, name: str) -> None:
        self._prepare(DEFAULT_RETAILER)
        entry = {"row_key": b"#" + name.encode(), "mutations": [{"delete_from_row": {}}]}
        self._connection.write(WriteRequest(entries=[entry]))

    def record_names(self, topic: str) -> list[str]:
        span = {"start_key_open": f"#{topic}/".encode(), "end_key_open": f"#{topic}0".encode()}
        request = ReadRequest(rows={"row_ranges": [span]}, filter=_chain(_NEWEST, _NO_VALUES))
        return [cell.key[1:].decode() for cell in self._connection.read(request)]

    def swap_control(self, retailer: str, revision: int, record: bytes) -> bool:
        self._prepare(retailer)
        return super().swap_control(retailer, revision, record)

    def write(self, prefix: KeyPrefix, rows: Iterable[tuple[str, bytes]]) -> None:
        self._prepare(prefix.retailer)
        key_of, rest = _keys(prefix), iter(rows)
        cell = {"family_name": GENERATIONS, "column_qualifier": prefix.kind.encode()}
        change = {"set_cell": cell | {"timestamp_micros": prefix.generation * _TICK}}
        template = WriteRequest.Entry(mutations=[change])
        content = template.mutations[0].set_cell
        while some := list(islice(rest, _ROWS_PER_WRITE)):
            request = WriteRequest()
            add = request.entries.append  # which copies
            for row_id, value in some:
                template.row_key, content.value = key_of(row_id), value
                add(template)
            self._connection.write(request)

    def read(self, prefix: KeyPrefix, ids: Iterable[str]) -> dict[str, bytes]:
        key_of, wanted = _keys(prefix), _cells_of(prefix)
        found: dict[str, bytes] = {}
        rest = iter(ids)
        while keys := {key_of(row_id): row_id for row_id in islice(rest, _ROWS_PER_READ)}:
            cells = self._connection.read(ReadRequest(rows={"row_keys": keys}, filter=wanted))
            found |= {keys[cell.key]: cell.value for cell in cells}
        return found

    def scan(self, prefix: KeyPrefix) -> Iterator[tuple[str, bytes]]:
        start, end = (_bucket(prefix.retailer, number) for number in (0, BUCKETS))
        for cells in self._pages(start, end, _cells_of(prefix), _ROWS_PER_WRITE):
            for cell in cells:
                *_, variant, row_id = cell.key.decode().split("/", 3)
                if variant == quoted(prefix.variant):
                    yield row_id, cell.value

    def prune(self, retailer: str, dead: Dead, share: int = 0, shares: int = 1) -> Iterator[int]:
        if not (ranges := dead.ranges()):
            return
        start, end = (_bucket(retailer, n * BUCKETS // shares) for n in (share, share + 1))
        # With a cell of every row, dead or not, a page's cost is known and so can be paced.
        either = [{"cells_per_row_limit_filter": 1}, *map(_during, ranges)]
        wanted = _chain({"interleave": {"filters": either}}, _NO_VALUES)
        for cells in self._pages(start, end, wanted, _ROWS_PER_SCAN):
            yield len({cell.key for cell in cells}) + self._delete(cells, ranges)

    def await_replication(self) -> None:
        admin.await_replication(self.table)

    def close(self) -> None:
        self._connection.close()

    def _pages(self, start: bytes, end: bytes, wanted: Any, size: int) -> Iterator[list[Cell]]:
        while cells := self._connection.read(
            ReadRequest(
                rows={"row_ranges": [{"start_key_open": start, "end_key_open": end}]},
                filter=wanted,
                rows_limit=size,
            )
        ):
            start = cells[-1].key
            yield cells

    def _delete(self, cells: list[Cell], ranges: list[range]) -> int:
        request = WriteRequest()
        dead = (cell for cell in cells if any(cell.timestamp // _TICK in span for span in ranges))
        for key, row in groupby(dead, lambda cell: cell.key):
            entry = request.entries.add(row_key=key)
            for _, column, timestamp, _ in set(row):
                deletion = entry.mutations.add().delete_from_column
                deletion.family_name, deletion.column_qualifier = GENERATIONS, column
                deletion.time_range.start_timestamp_micros = timestamp
                deletion.time_range.end_timestamp_micros = timestamp + _TICK
        if rows := len(request.entries):
            self._connection.write(request)
        return rows

    def _prepare(self, retailer: str) -> None:
        if not self._is_prepared:
            splits = [_bucket(retailer, start) for start in range(0, BUCKETS, BUCKETS // 16)]
            admin.prepare_table(self.table, splits)
            self._is_prepared = True


_NEWEST = {"cells_per_column_limit_filter": 1}
_NO_VALUES = {"strip_value_transformer": True}


def _chain(*filters: Any) -> Any:
    return {"chain": {"filters": filters}}


def _cells_of(prefix: KeyPrefix) -> Any:
    kind = prefix.kind.encode()
    column = {"start_qualifier_closed": kind, "end_qualifier_closed": kind}
    return _chain(
        {"column_range_filter": column | {"family_name": GENERATIONS}},
        _during(range(prefix.generation, prefix.generation + 1)),
    )


def _during(ids: range) -> Any:
    span = {"start_timestamp_micros": ids.start * _TICK, "end_timestamp_micros": ids.stop * _TICK}
    return {"timestamp_range_filter": span}


def _bucket(retailer: str, number: int) -> bytes:
    """Return a key that sorts just before the bucket's keys."""
    return f"{quoted(retailer)}/{f'{number:04x}' if number < BUCKETS else '~'}".encode()


def _keys(prefix: KeyPrefix) -> Callable[[str], bytes]:
    """Return a function from id to row key. A hash before the id spreads ids over the nodes."""
    retailer, variant = quoted(prefix.retailer).encode(), quoted(prefix.variant).encode()

    def key_of(row_id: str) -> bytes:
        encoded = row_id.encode()
        return b"%b/%04x/%b/%b" % (retailer, zlib.crc32(encoded) % BUCKETS, variant, encoded)

    return key_of
