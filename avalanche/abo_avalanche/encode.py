"""Whole batches to protobuf bytes, with no Python object per field or message.

Every field, repeated or not, is described the same way: as slices of one buffer. So one small
kernel writes them all, and compiles quickly.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from abo_core.compute.arrays import flat, frozen, offsets_of, text_bytes
from abo_core.compute.jit import Array, inlined, kernel
from abo_core.compute.prefetch import prefetch
from abo_core.errors import InputError
from abo_core.store_pb2 import Card, Ranking

_DELIMITED = 2
_WIRE_TYPE_BY_WIDTH = {1: 0, 4: 5, 8: 1}  # a boolean is a varint of one byte


class Slices(NamedTuple):
    """Slice `i` is `data[bounds[i] : bounds[i + 1]]`."""

    bounds: Array
    data: Array


class _Field(NamedTuple):
    """Message `m` holds the slices numbered `picks[starts[m] : starts[m + 1]]`."""

    number: int
    wire_type: int
    starts: Array
    picks: Array
    slices: Slices


def text_slices(texts: pl.Series) -> Slices:
    return Slices(*text_bytes(texts))


def encode_rankings(lists: pl.DataFrame, item_ids: Slices) -> list[bytes]:
    """A Ranking for each row of a run's lists or fills."""
    starts, others = _flatten(lists["others"])
    # The kernel does not check its bounds.
    if len(others) and not 0 <= others.min() <= others.max() < len(item_ids.bounds) - 1:
        raise InputError("a list refers to a product that the run does not hold")
    fields = [_Field(Ranking.ITEM_IDS_FIELD_NUMBER, _DELIMITED, starts, others, item_ids)]
    for name in ("scores", "sources"):
        if name in lists.columns:
            starts, values = _flatten(lists[name])
            packed = Slices(starts * values.itemsize, values.view(np.uint8))
            number = Ranking.DESCRIPTOR.fields_by_name[name].number
            fields.append(_optional(number, _DELIMITED, np.diff(starts) > 0, packed))
    if "for_family" in lists.columns and lists["for_family"].any():
        starts = offsets_of(lists["for_family"])
        members = frozen(lists.filter("for_family")["item"])
        fields.append(_Field(Ranking.MEMBER_FIELD_NUMBER, _DELIMITED, starts, members, item_ids))
    return _encode(fields, len(lists))


def encode_cards(products: pl.DataFrame) -> list[bytes]:
    """A Card for each row of a run's products."""
    fields = []
    for field in (field for field in Card.DESCRIPTOR.fields if field.name in products):
        column = products[field.name]
        present = column.is_not_null().to_numpy()
        if column.dtype == pl.String:
            wire_type, slices = _DELIMITED, text_slices(column)
        else:
            values = column.fill_null(strategy="zero").to_numpy()
            wire_type = _WIRE_TYPE_BY_WIDTH[values.itemsize]
            slices = Slices(np.arange(len(values) + 1) * values.itemsize, values.view(np.uint8))
        fields.append(_optional(field.number, wire_type, present, slices))
    return _encode(fields, len(products))


def _flatten(lists: pl.Series) -> tuple[Array, Array]:
    """Where each list starts, and all their values."""
    return offsets_of(lists.list.len().fill_null(0)), frozen(flat(lists))


def _optional(number: int, wire_type: int, present: Array, slices: Slices) -> _Field:
    return _Field(number, wire_type, offsets_of(present), np.flatnonzero(present), slices)


def _encode(fields: list[_Field], count: int) -> list[bytes]:
    arguments = [
        (
            field.number << 3 | field.wire_type,
            frozen(field.starts, np.int64),
            frozen(field.picks, np.int64),
            frozen(field.slices.bounds, np.int64),
            frozen(field.slices.data, np.uint8),
        )
        for field in fields
    ]
    sizes = np.zeros(count, np.int64)
    for field in arguments:
        _append_field(*field, sizes, np.empty(0, np.uint8))
    bounds = offsets_of(sizes)
    ends, out = bounds[:-1].copy(), np.empty(bounds[-1], np.uint8)
    for field in arguments:
        _append_field(*field, ends, out)
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(out)]
    return pl.Series(pa.Array.from_buffers(pa.large_binary(), count, buffers)).to_list()


@inlined
def _append_varint(value: int, end: int, out: Array) -> int:
    rest, more = value, True
    while more:
        more = rest > 127
        if len(out):
            out[end] = rest & 127 | (128 if more else 0)
        end += 1
        rest >>= 7
    return end


@kernel
def _append_field(
    tag: int, starts: Array, picks: Array, bounds: Array, data: Array, ends: Array, out: Array
) -> None:
    """Write a field at each message's end, and move the end. With an empty `out`, only move it."""
    write = len(out) > 0
    for message in range(len(ends)):
        end = ends[message]
        for pick in range(starts[message], starts[message + 1]):
            prefetch(bounds, picks[min(pick + 16, len(picks) - 1)])
            prefetch(data, bounds[picks[min(pick + 8, len(picks) - 1)]])
            first = bounds[picks[pick]]
            size = bounds[picks[pick] + 1] - first
            end = _append_varint(tag, end, out)
            if tag & 7 == _DELIMITED:
                end = _append_varint(size, end, out)
            if write:
                for byte in range(size):
                    out[np.uint64(end + byte)] = data[np.uint64(first + byte)]
            end += size
        ends[message] = end
