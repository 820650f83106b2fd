"""Events, from any piece."""

from collections.abc import Iterator

import polars as pl

from abo_core.names import EVENTS
from abo_core.schemas import EVENT_SCHEMA, EVENT_TYPE
from abo_core.settings import InputSettings
from abo_training.sources.aliases import EVENT_COLUMNS, EVENT_NAMES, simplify
from abo_training.sources.batch import Batch
from abo_training.sources.columns import Column, example, find_columns, read_columns, their_names
from abo_training.sources.ids import prefer_certain_ids, read_group_ids, read_ids, read_item_ids
from abo_training.sources.numbers import NumberReader
from abo_training.sources.piece import Days, Piece
from abo_training.sources.text import as_text
from abo_training.sources.times import TimeReader

_VISITOR_IDS = ("user_id", "session_id", "order_id")
_MAX_NAMED_UNKNOWN_TYPES = 10


def _columns(piece: Piece) -> dict[str, Column]:
    return find_columns(piece, EVENT_COLUMNS, ("item_id",), ("timestamp",), _VISITOR_IDS)


def event_parts(piece: Piece, days: Days) -> list[Piece]:
    return piece.parts(lambda: their_names(_columns(piece)), days)


def read_events(piece: Piece, settings: InputSettings) -> Iterator[Batch]:
    columns = _columns(piece)
    read_times = TimeReader(columns["timestamp"], settings.date_order)
    numeric = {name: columns[name] for name in ("quantity", "price") if name in columns}
    numbers = {name: NumberReader(column, *numeric.values()) for name, column in numeric.items()}
    unknown_types: set[str] = set()
    for rows in read_columns(piece, columns):
        batch = Batch(rows)
        batch.put("item_id", read_item_ids(rows["item_id"], columns["item_id"]))
        batch.drop(batch.rows["item_id"].is_null(), "no item_id")
        if "event" in columns:
            _read_types(batch, columns["event"], unknown_types)
        else:
            implied = "purchase" if "order_id" in columns else "view"
            batch.rows = batch.rows.with_columns(event=pl.lit(implied, EVENT_TYPE))
        batch.put("timestamp", read_times(batch.rows["timestamp"]))
        batch.drop(batch.rows["timestamp"].is_null(), "no timestamp")
        _read_visitors(batch, columns)
        for name, read_numbers in numbers.items():
            batch.put(name, read_numbers(batch.rows[name]))
        if "quantity" in columns:
            returned = (batch.rows["event"] == "purchase") & (batch.rows["quantity"] <= 0)
            batch.drop(returned, "return (quantity of zero or less)")
        if "retailer" in columns:
            batch.put("retailer", read_ids(batch.rows["retailer"], columns["retailer"]))
        batch.conform(EVENT_SCHEMA)
        yield batch


def _read_types(batch: Batch, column: Column, unknown_types: set[str]) -> None:
    names = as_text(batch.rows["event"], column)
    # Four comparisons are faster than a cast, which hashes every row.
    matches = (pl.when(names == name).then(pl.lit(name, EVENT_TYPE)) for name in EVENTS)
    types = pl.select(pl.coalesce(matches)).to_series()
    if not types.has_nulls():
        batch.put("event", types)
        return
    batch.put("event", names)
    spellings = names.filter(types.is_null()).drop_nulls().unique(maintain_order=True)
    known = {
        name: EVENT_NAMES[simplify(name)] for name in spellings if simplify(name) in EVENT_NAMES
    }
    batch.drop(names.str.strip_chars().fill_null("") == "", "no event type")
    unknown = [name for name in spellings if name not in known and name.strip()]
    for name in unknown:
        if name in unknown_types or len(unknown_types) < _MAX_NAMED_UNKNOWN_TYPES:
            unknown_types.add(name)
            batch.drop(batch.rows["event"] == name, f"unknown event type {example(name)}")
    batch.put("event", batch.rows["event"].replace(known).cast(EVENT_TYPE, strict=False))
    batch.drop(batch.rows["event"].is_null(), "other unknown event types")


def _read_visitors(batch: Batch, columns: dict[str, Column]) -> None:
    ids = {n: read_group_ids(batch.rows[n], columns[n]) for n in _VISITOR_IDS if n in columns}
    batch.rows = batch.rows.with_columns(**prefer_certain_ids(ids))
    if all(batch.rows[name].has_nulls() for name in ids):
        nobody = batch.rows.select(pl.all_horizontal(pl.col(list(ids)).is_null())).to_series()
        batch.drop(nobody, "no user_id, session_id or order_id")
