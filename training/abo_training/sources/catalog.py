"""Products, from any piece."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import polars as pl

from abo_core.schemas import CATALOG_SCHEMA, CATEGORY_SEPARATOR
from abo_core.settings import InputSettings
from abo_training.sources.aliases import CATALOG_COLUMNS
from abo_training.sources.batch import Batch
from abo_training.sources.columns import Column, find_columns, read_columns, their_names
from abo_training.sources.flags import ADULT_WORDS, AVAILABLE_WORDS, read_flags
from abo_training.sources.ids import read_group_ids, read_ids, read_item_ids
from abo_training.sources.numbers import NumberReader
from abo_training.sources.piece import Days, Piece
from abo_training.sources.text import null_where, trimmed

_TOTAL_LABELS = ("Total", "TOTAL", "Totals", "Subtotal", "Grand total", "Grand Total", "Sum")


def catalog_parts(piece: Piece, aliases: Mapping[str, str] = CATALOG_COLUMNS) -> list[Piece]:
    return piece.parts(lambda: their_names(find_columns(piece, aliases, ("item_id",))), Days())


def read_catalog(
    piece: Piece, settings: InputSettings, aliases: Mapping[str, str] = CATALOG_COLUMNS
) -> Iterator[Batch]:
    columns = find_columns(piece, aliases, ("item_id",))
    readers = {name: _reader(name, column) for name, column in columns.items() if name != "item_id"}
    for rows in read_columns(piece, columns):
        batch = Batch(rows)
        batch.put("item_id", read_item_ids(rows["item_id"], columns["item_id"]))
        batch.drop(batch.rows["item_id"].is_null(), "no item_id")
        for name, read in readers.items():
            batch.put(name, read(batch.rows[name]))
        if piece.maybe_from_spreadsheet and "title" in columns:
            is_total = batch.rows["item_id"].is_in(_TOTAL_LABELS) & batch.rows["title"].is_null()
            batch.drop(is_total, "a row of totals")
        batch.conform(CATALOG_SCHEMA)
        yield batch


def _reader(name: str, column: Column) -> Callable[[pl.Series], pl.Series]:
    readers: dict[str, Callable[[pl.Series], pl.Series]] = {
        "category": partial(_read_categories, column=column),
        "family_id": partial(read_group_ids, column=column),
        "retailer": partial(read_ids, column=column),
        "price": NumberReader(column),
        "available": partial(read_flags, column=column, words=AVAILABLE_WORDS),
        "adult": partial(read_flags, column=column, words=ADULT_WORDS),
    }
    return readers.get(name, partial(_read_text, column=column))


def _read_text(values: pl.Series, column: Column) -> pl.Series:
    return trimmed(values, column).str.replace_all("\r\n", "\n", literal=True)


def _read_categories(values: pl.Series, column: Column) -> pl.Series:
    paths = trimmed(values, column).str.replace_all(r"\s*>[\s>]*", CATEGORY_SEPARATOR)
    paths = paths.str.strip_chars(CATEGORY_SEPARATOR)
    return null_where(paths, paths == "")
