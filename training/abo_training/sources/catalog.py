"""Reads products or offers from any piece."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial

import polars as pl

from abo_core.domain.attributes import column_of
from abo_core.domain.names import CATEGORY_SEPARATOR
from abo_core.domain.schemas import CATALOG_SCHEMA
from abo_core.files import modified_at
from abo_core.settings import InputSettings
from abo_training.sources.aliases import CATALOG_COLUMNS, OFFER_COLUMNS
from abo_training.sources.attributes import attribute_columns, attribute_reader
from abo_training.sources.batch import Batch
from abo_training.sources.columns import (
    Column,
    describe_mapping,
    find_columns,
    read_columns,
    source_names,
)
from abo_training.sources.embeddings import VECTOR, read_embeddings
from abo_training.sources.flags import ADULT_WORDS, AVAILABLE_WORDS, YES_OR_NO, read_flags
from abo_training.sources.ids import read_group_ids, read_ids, read_item_ids
from abo_training.sources.markup import as_plain_text
from abo_training.sources.numbers import NumberReader
from abo_training.sources.piece import Days, Piece
from abo_training.sources.platforms import as_catalog
from abo_training.sources.prepared import Prepared
from abo_training.sources.text import null_where, trimmed

_TOTAL_LABELS = ("Total", "TOTAL", "Totals", "Subtotal", "Grand total", "Grand Total", "Sum")


def catalog_columns(piece: Piece, settings: InputSettings, offers: bool) -> dict[str, Column]:
    if offers:
        return find_columns(piece, OFFER_COLUMNS, settings.offer_columns)
    piece = as_catalog(piece)
    return find_columns(piece, CATALOG_COLUMNS, settings.catalog_columns) | attribute_columns(
        piece, settings
    )


def listing_schema(settings: InputSettings, with_vectors: bool = True) -> pl.Schema:
    """Return a catalog's columns, its attributes and vectors, and when each row was written."""
    attributes = dict.fromkeys(map(column_of, settings.attributes), pl.String())
    vectors = {"embedding": VECTOR} if with_vectors else {}
    return pl.Schema({**CATALOG_SCHEMA, **attributes, **vectors, "listed_at": pl.Int64()})


def catalog_parts(piece: Piece, settings: InputSettings, offers: bool) -> list[Piece]:
    return piece.parts(lambda: source_names(catalog_columns(piece, settings, offers)), Days())


def read_catalog(piece: Piece, settings: InputSettings, offers: bool = False) -> Iterator[Batch]:
    if isinstance(piece, Prepared):
        yield from piece.batches()
        return
    columns = catalog_columns(piece, settings, offers)
    others = [name for name in CATALOG_SCHEMA if name in columns and name != "item_id"]
    readers = {name: _reader(name, columns[name]) for name in others}
    for name in settings.attributes:
        if column := columns.get(column_of(name)):
            readers[column_of(name)] = attribute_reader(name, column, settings)
    with piece.reading():
        written_at = min(time.time(), modified_at(piece.path) if piece.path else math.inf)
    for rows in read_columns(columns):
        batch = Batch(rows, mapping=describe_mapping(columns))
        batch.take_platform_notes()
        batch.put("item_id", read_item_ids(batch.rows["item_id"], columns["item_id"]))
        batch.drop(batch.rows["item_id"].is_null(), "no item_id")
        for name, read in readers.items():
            batch.put(name, read(batch.rows[name]))
        if piece.maybe_from_spreadsheet and "title" in columns:
            is_total = batch.rows["item_id"].is_in(_TOTAL_LABELS) & batch.rows["title"].is_null()
            batch.drop(is_total, "a row of totals")
        if vectors := columns.get("embedding"):
            cells, ids = batch.rows["embedding"], batch.rows["item_id"]
            batch.put("embedding", read_embeddings(cells, ids, vectors))
        batch.rows = batch.rows.with_columns(listed_at=int(1000 * written_at))
        batch.conform(listing_schema(settings, with_vectors=bool(vectors)))
        yield batch


def _reader(name: str, column: Column) -> Callable[[pl.Series], pl.Series]:
    readers: dict[str, Callable[[pl.Series], pl.Series]] = {
        "category": partial(_read_categories, column=column),
        "family_id": partial(read_group_ids, column=column),
        "retailer": partial(read_ids, column=column),
        "price": NumberReader(column),
        "available": partial(read_flags, column=column, words=AVAILABLE_WORDS),
        "hidden": partial(read_flags, column=column, words=YES_OR_NO),
        "description": lambda values: as_plain_text(_read_text(values, column)),
        "adult": partial(read_flags, column=column, words=ADULT_WORDS),
    }
    return readers.get(name, partial(_read_text, column=column))


def _read_text(values: pl.Series, column: Column) -> pl.Series:
    return trimmed(values, column).str.replace_all("\r\n", "\n", literal=True)


def _read_categories(values: pl.Series, column: Column) -> pl.Series:
    paths = trimmed(values, column).str.replace_all(r"\s*>[\s>]*", CATEGORY_SEPARATOR)
    paths = paths.str.strip_chars(CATEGORY_SEPARATOR)
    return null_where(paths, paths == "")
