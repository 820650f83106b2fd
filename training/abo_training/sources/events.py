"""Reads events from any piece."""

from collections.abc import Iterator, Mapping

import polars as pl

from abo_core.domain.names import EVENTS
from abo_core.domain.placeholders import MISSING
from abo_core.domain.schemas import EVENT_SCHEMA, EVENT_TYPE, comparable_users
from abo_core.settings import InputSettings
from abo_training.sources.aliases import (
    EVENT_COLUMNS,
    EVENT_NAMES,
    SHOPPER_IDS,
    UNSOLD_STATUSES,
    simplify,
)
from abo_training.sources.batch import Batch
from abo_training.sources.columns import (
    Column,
    describe_mapping,
    example,
    find_columns,
    read_columns,
    source_names,
)
from abo_training.sources.id_tables import IdTables
from abo_training.sources.ids import (
    prefer_certain_ids,
    read_group_ids,
    read_ids,
    read_item_ids,
)
from abo_training.sources.numbers import NumberReader
from abo_training.sources.piece import Days, Piece
from abo_training.sources.platforms import as_events
from abo_training.sources.prepared import Prepared
from abo_training.sources.text import as_text, trimmed
from abo_training.sources.times import TimeReader, lacks_zone

_MAX_NAMED_UNKNOWN_TYPES = 10
_UNSOLD = "return or cancellation"
_NOT_EVENTS = {"return": _UNSOLD, "ignore": "an event type that is set to be ignored"}
_NO_IDS = IdTables()


def event_columns(piece: Piece, settings: InputSettings, ids: IdTables) -> dict[str, Column]:
    return find_columns(as_events(piece, ids), EVENT_COLUMNS, settings.event_columns)


def event_parts(piece: Piece, settings: InputSettings, days: Days) -> list[Piece]:
    def wanted() -> dict[str, str]:
        columns = event_columns(piece, settings, _NO_IDS)
        return source_names({name: column for name, column in columns.items() if name != "title"})

    return piece.parts(wanted, days)


def read_events(
    piece: Piece, settings: InputSettings, ids: IdTables = _NO_IDS, with_zones: bool = False
) -> Iterator[Batch]:
    """Yield batches with the event schema. `with_zones` adds the column `lacks_zone`."""
    columns = event_columns(piece, settings, ids)
    mapping = describe_mapping(columns)
    columns.pop("title", None)  # only `read_titles` needs it
    read_times = TimeReader(columns["timestamp"], settings.date_order)
    numeric = {name: columns[name] for name in ("quantity", "price") if name in columns}
    numbers = {name: NumberReader(column, *numeric.values()) for name, column in numeric.items()}
    types = EVENT_NAMES | {simplify(name): kind for name, kind in settings.event_types.items()}
    unknown_types: set[str] = set()
    for rows in read_columns(columns):
        batch = Batch(rows, mapping=mapping)
        batch.take_platform_notes()
        batch.put("item_id", ids.mapped(read_item_ids(batch.rows["item_id"], columns["item_id"])))
        batch.drop(batch.rows["item_id"].is_null(), "no item_id")
        if "event" in columns:
            _read_types(batch, columns["event"], types, unknown_types)
        else:
            implied = "purchase" if "order_id" in columns else "view"
            batch.rows = batch.rows.with_columns(event=pl.lit(implied, EVENT_TYPE))
        if "status" in columns:
            is_unsold = as_text(batch.rows["status"], columns["status"]).str.contains(
                UNSOLD_STATUSES
            )
            batch.drop(is_unsold & (batch.rows["event"] == "purchase"), _UNSOLD)
        if with_zones:
            batch.put("lacks_zone", lacks_zone(batch.rows["timestamp"]))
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
        batch.conform(pl.Schema(EVENT_SCHEMA | ({"lacks_zone": pl.Boolean} if with_zones else {})))
        yield batch


def read_titles(piece: Piece, settings: InputSettings, ids: IdTables) -> Iterator[Batch]:
    """Yield the product titles that the events carry, for a shop without a catalog."""
    if isinstance(piece, Prepared):
        yield from piece.batches(titles=True)
        return
    all_columns = event_columns(piece, settings, ids)
    names = "item_id", "title", "retailer"
    columns = {name: column for name, column in all_columns.items() if name in names}
    for rows in read_columns(columns) if "title" in columns else ():
        batch = Batch(rows)
        batch.put("item_id", ids.mapped(read_item_ids(rows["item_id"], columns["item_id"])))
        batch.put("title", trimmed(rows["title"], columns["title"], (*MISSING, "(not set)")))
        if "retailer" in columns:
            batch.put("retailer", read_ids(rows["retailer"], columns["retailer"]))
        batch.conform(pl.Schema(dict.fromkeys(names, pl.String())))
        yield batch


def _read_types(
    batch: Batch, column: Column, aliases: Mapping[str, str], unknown_types: set[str]
) -> None:
    names = as_text(batch.rows["event"], column)
    # Four comparisons are faster than a cast, which hashes every row.
    matches = (pl.when(names == name).then(pl.lit(name, EVENT_TYPE)) for name in EVENTS)
    types = pl.select(pl.coalesce(matches)).to_series()
    if not types.has_nulls() and all(aliases[name] == name for name in EVENTS):
        batch.put("event", types)
        return
    batch.put("event", names)
    spellings = names.drop_nulls().unique(maintain_order=True)
    batch.drop(
        names.is_null() | names.is_in([name for name in spellings if not name.strip()]),
        "no event type",
    )
    known = {name: aliases[simplify(name)] for name in spellings if simplify(name) in aliases}
    for name in (name for name in spellings if name.strip()):
        if known.get(name) in _NOT_EVENTS:
            batch.drop(batch.rows["event"] == name, _NOT_EVENTS[known.pop(name)])
        elif name not in known and (
            name in unknown_types or len(unknown_types) < _MAX_NAMED_UNKNOWN_TYPES
        ):
            unknown_types.add(name)
            batch.drop(batch.rows["event"] == name, f"unknown event type {example(name)}")
    batch.put(
        "event", batch.rows["event"].replace_strict(known, default=None, return_dtype=EVENT_TYPE)
    )
    batch.drop(batch.rows["event"].is_null(), "other unknown event types")


def _read_visitors(batch: Batch, columns: dict[str, Column]) -> None:
    ids = {n: read_group_ids(batch.rows[n], columns[n]) for n in SHOPPER_IDS if n in columns}
    if "user_id" in ids:
        ids["user_id"] = comparable_users(ids["user_id"])
    batch.rows = batch.rows.with_columns(**prefer_certain_ids(ids))
    if all(batch.rows[name].has_nulls() for name in ids):
        nobody = batch.rows.select(pl.all_horizontal(pl.col(list(ids)).is_null())).to_series()
        batch.drop(nobody, "no user_id, session_id or order_id")
