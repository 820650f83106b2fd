"""Without a catalog, products take their titles from the events, if those name them."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from abo_core.settings import InputSettings
from abo_training.engines.base import Dataset, concatenate
from abo_training.preparation.notes import own_rows
from abo_training.preparation.reading import EventReader
from abo_training.sources import Piece
from abo_training.sources.events import event_parts, read_titles
from abo_training.sources.id_tables import IdTables
from abo_training.sources.piece import Days

# With fewer distinct values per product, a column `description` does not hold product titles.
_LEAST_VARIETY = 0.5
_SCHEMA = pl.Schema({"item_id": pl.String(), "title": pl.String(), "len": pl.UInt32()})


def with_titles(reader: EventReader, products: Dataset) -> Dataset:
    engine, settings = reader.engine, reader.settings
    titled = reader.notes.filter(pl.col("label").str.starts_with("title="), topic="columns")
    pieces = [
        reader.pieces[n] for n in sorted(set(titled["piece"])) if not reader.pieces[n].skips_days
    ]
    if not pieces:
        return products
    parts = [part for piece in pieces for part in event_parts(piece, settings.input, Days())]
    read = partial(_read, settings=settings.input, retailer=settings.retailer, ids=reader.ids)
    titles = engine.apply(_most_used, engine.load(read, parts, _SCHEMA.to_frame(), to="item_id")[0])
    if "title=description" in titled["label"]:
        counts = engine.gather(_variety, engine.apply(concatenate, titles, to="title")).sum()
        if counts["titles"].item() < _LEAST_VARIETY * counts["products"].item():
            return products
    return engine.apply(_joined, products, titles)


def _read(
    piece: Piece, settings: InputSettings, retailer: str, ids: IdTables
) -> Iterator[tuple[pl.DataFrame, None]]:
    for batch in read_titles(piece, settings, ids):
        rows, _ = own_rows(batch.rows, retailer, share_nameless=False)
        yield rows.group_by("item_id", "title").len().drop_nulls(), None


def _most_used(titles: pl.DataFrame) -> pl.DataFrame:
    uses = titles.group_by("item_id", "title").sum().sort("len", "title", descending=[True, False])
    return uses.unique("item_id", keep="first").drop("len")


def _variety(titles: pl.DataFrame) -> pl.DataFrame:
    return titles.select(titles=pl.n_unique("title"), products=pl.len())


def _joined(products: pl.DataFrame, titles: pl.DataFrame) -> pl.DataFrame:
    return products.drop("title").join(titles, on="item_id", how="left")
