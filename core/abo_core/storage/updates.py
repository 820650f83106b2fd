"""Product updates between builds, as a log of records that are merged as they accumulate.

Every value carries the time at which it was posted, and the latest wins. So segments may be read in
any order and more than once, and two processes may merge the same ones at once.
"""

import struct
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from uuid import uuid4

import pyarrow as pa
from pydantic_core import from_json, to_json

from abo_core.stores import Readable, Store, StoreError
from abo_core.stores.base import record_name

MOST_UPDATED = 500_000  # products; past that, the longest unchanged are dropped
_SEGMENT_BYTES = 1 << 20  # of JSON
_MOST_SMALL_SEGMENTS, _MERGED_AT_ONCE = 32, 24
_SLACK_BYTES = 8 << 20
_LENGTH = struct.Struct("<I")

# One product's attributes, each with its value and the milliseconds at which it was posted.
Changes = dict[str, tuple[Any, float]]
Updates = dict[str, Changes]


class _Segment(NamedTuple):
    """One record of the log. Its name is TIME-SIZE-KIND-RANDOM, after the retailer's."""

    name: str
    size: int
    is_from_full_merge: bool


def post_updates(
    store: Store, retailer: str, items: Iterable[tuple[str, Mapping[str, Any]]]
) -> None:
    now, updates = time.time_ns() / 1e6, Updates()
    for item_id, values in items:
        updates.setdefault(item_id, {}).update(
            (name, (value, now)) for name, value in values.items()
        )
    append_updates(store, retailer, updates)


def append_updates(store: Store, retailer: str, updates: Updates) -> None:
    _write(store, retailer, updates, is_from_full_merge=False)
    segments = _segments(store, retailer)
    small = [segment for segment in segments if segment.size < _SEGMENT_BYTES // 2]
    settled = sum(segment.size for segment in segments if segment.is_from_full_merge)
    if sum(segment.size for segment in segments) > 2 * settled + _SLACK_BYTES:
        _merge(store, retailer, segments, is_full=True)
    elif len(small) > _MOST_SMALL_SEGMENTS:
        smallest = sorted(small, key=lambda segment: segment.size)[:_MERGED_AT_ONCE]
        _merge(store, retailer, smallest, is_full=False)


def delete_updates(store: Store, retailer: str) -> None:
    for segment in _segments(store, retailer):
        store.delete_record(segment.name)


class UpdateLog:
    """One reader's copy of the log."""

    def __init__(self, store: Readable, retailer: str) -> None:
        self._store, self._retailer = store, retailer
        self._read: set[str] = set()
        self.updates = Updates()

    def catch_up(self) -> Iterator[Updates]:
        """Read the new segments, newest first, and yield the products that each one changes."""
        is_whole = False
        while not is_whole:
            names = {segment.name for segment in _segments(self._store, self._retailer)}
            self._read &= names
            is_whole = True
            for name in sorted(names - self._read, reverse=True):
                segment = _read(self._store, name)
                is_whole &= segment is not None  # or else it was merged into a later one
                changed = _absorb(self.updates, segment or {})
                self._read.add(name)
                yield changed
        if len(self.updates) > 1.1 * MOST_UPDATED:
            self.updates = _newest(self.updates)


def _absorb(known: Updates, segment: Updates) -> Updates:
    changed = Updates()
    for item_id, changes in segment.items():
        if (before := known.get(item_id)) is None:
            changed[item_id] = known[item_id] = changes
        elif later := {
            name: change
            for name, change in changes.items()
            if name not in before or before[name][1] < change[1]
        }:
            changed[item_id] = known[item_id] = before | later
    return changed


def _newest(updates: Updates) -> Updates:
    def last_change(item_id: str) -> float:
        return max((posted for _, posted in updates[item_id].values()), default=0)

    return {
        item_id: updates[item_id] for item_id in sorted(updates, key=last_change)[-MOST_UPDATED:]
    }


def _merge(store: Store, retailer: str, segments: list[_Segment], is_full: bool) -> None:
    merged = Updates()
    for segment in segments:
        _absorb(merged, _read(store, segment.name) or {})
    _write(store, retailer, _newest(merged), is_full)
    for segment in segments:
        store.delete_record(segment.name)


def _segments(store: Readable, retailer: str) -> list[_Segment]:
    names = store.record_names(record_name("updates", retailer))
    parts = ((name, name.rsplit("-", 3)) for name in names)
    return [_Segment(name, int(size), kind == "full") for name, (_, size, kind, _) in parts]


def _write(store: Store, retailer: str, updates: Updates, is_from_full_merge: bool) -> None:
    content = to_json(updates)
    if len(content) > _SEGMENT_BYTES and len(updates) > 1:
        pairs, parts = list(updates.items()), len(content) // _SEGMENT_BYTES + 1
        for part in range(min(parts, len(pairs))):
            _write(store, retailer, dict(pairs[part::parts]), is_from_full_merge)
    elif updates:
        kind = "full" if is_from_full_merge else "part"
        suffix = f"{time.time_ns()}-{len(content)}-{kind}-{uuid4().hex[:12]}"
        name = f"{record_name('updates', retailer)}/{suffix}"
        record = _LENGTH.pack(len(content)) + pa.compress(content, "zstd", asbytes=True)
        store.replace_record(name, 0, record)


def _read(store: Readable, name: str) -> Updates | None:
    if (found := store.read_record(name)) is None:
        return None
    try:
        (length,) = _LENGTH.unpack_from(found[1])
        content = pa.decompress(found[1][_LENGTH.size :], length, "zstd", asbytes=True)
        return from_json(content)  # type: ignore[no-any-return]
    except (struct.error, OSError, ValueError, pa.ArrowException):
        raise StoreError(f"the record {name} is damaged") from None
