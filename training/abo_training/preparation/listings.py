"""Reading the catalog, and the offers that say what can be bought and for how much."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from abo_core.domain.attributes import column_of
from abo_core.errors import InputError
from abo_core.settings import InputSettings, Settings
from abo_training.engines.base import Dataset, Engine
from abo_training.preparation import notes as noted
from abo_training.preparation.embeddings import require_one_length, vector_lengths
from abo_training.preparation.notes import describe
from abo_training.preparation.superseded import PART_SHIFT, without_superseded
from abo_training.runs.summary import Reading
from abo_training.sources import Piece, read_catalog
from abo_training.sources.aliases import CATALOG_COLUMNS, OFFER_COLUMNS
from abo_training.sources.catalog import catalog_parts, listing_schema

LEAST_OVERLAP = 0.1


def load_listing(
    engine: Engine, pieces: Sequence[Piece], settings: Settings, offers: bool = False
) -> tuple[Dataset, Reading]:
    """Load the rows, partitioned by `item_id` and with their input `position`, and a summary."""
    input_settings = settings.input
    parts = [part for piece in pieces for part in catalog_parts(piece, input_settings, offers)]
    read = partial(_read, settings=input_settings, retailer=settings.retailer, offers=offers)
    empty = _with_position(listing_schema(input_settings).to_frame(), 0)
    rows, part_notes = engine.load(read, list(enumerate(parts)), empty, to="item_id")
    notes = noted.combine(part_notes)
    if pieces:
        noted.refuse_mixed_retailers(notes, describe(pieces))
        naming = OFFER_COLUMNS if offers else CATALOG_COLUMNS
        chosen = getattr(input_settings, naming.setting)
        noted.require_chosen_columns(notes, naming, chosen, describe(pieces))
    rows, outdated = without_superseded(engine, rows, [part.name for part in parts])
    reason = "in an older export, which a later one replaces"
    reading = noted.as_reading(notes).also_dropped({reason: outdated})
    if "embedding" in reading.columns:
        lengths = vector_lengths(engine, engine.apply(last_vectors, rows))
        column = input_settings.catalog_columns.get("embedding", "embedding")
        require_one_length(lengths, describe(pieces), column)
    is_empty = bool(pieces) and not reading.rows  # callers say so, and its columns are unknown
    for name in () if offers or is_empty else input_settings.attributes:
        if column_of(name) not in reading.columns:
            place = describe(pieces) if pieces else "there is no catalog, so it"
            raise InputError(f"{place} has no column {name!r}, which input.attributes names")
    return rows, reading


def _read(
    numbered: tuple[int, Piece], settings: InputSettings, retailer: str, offers: bool
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    number, piece = numbered
    position = number << PART_SHIFT
    for batch in read_catalog(piece, settings, offers):
        batch.conform(listing_schema(settings))  # a fleet's rows were read under its own settings
        rows, batch_notes = noted.note_batch(number, batch, retailer)
        count_notes = noted.note(number, rows={"": rows.height})
        yield _with_position(rows, position), pl.concat([batch_notes, count_notes])
        position += rows.height


def last_rows(listing: pl.LazyFrame) -> pl.LazyFrame:
    return listing.filter(pl.col("position") == pl.col("position").max().over("item_id"))


def last_vectors(listing: pl.DataFrame) -> pl.DataFrame:
    return last_rows(listing.lazy()).select("item_id", "embedding").drop_nulls().collect()


def _with_position(rows: pl.DataFrame, start: int) -> pl.DataFrame:
    return rows.drop("retailer").with_columns(position=start + pl.int_range(pl.len()))


def with_offers(
    engine: Engine, products: Dataset, pieces: Sequence[Piece], settings: Settings
) -> tuple[Dataset, Reading, int]:
    """Apply the offers: a product is available only if an offer is, at the lowest such price.

    Also return when they were written.
    """
    offers, reading = load_listing(engine, pieces, settings, offers=True)
    overlap = engine.gather(_overlap, products, offers)
    offered, known, both = overlap.select(pl.sum("offered", "known", "both")).row(0)
    if not offered:
        raise InputError(f"{describe(pieces)}: there are no offers")
    if both < LEAST_OVERLAP * min(offered, known):
        offer, product = overlap.select(pl.min("offer", "product")).row(0)
        raise InputError(
            f"{describe(pieces)}: column 'item_id' shares only {both} ids with the products: the "
            f"offers have ids such as {offer!r}, the products such as {product!r}"
        )
    return (
        engine.apply(_with_offers, products, offers),
        reading,
        overlap.select(pl.max("written")).item(),
    )


def _overlap(products: pl.DataFrame, offers: pl.DataFrame) -> pl.DataFrame:
    known, offered = products["item_id"], offers["item_id"].unique()
    is_known = offered.is_in(known.implode())
    return pl.select(
        offered=pl.lit(len(offered), pl.Int64),
        known=pl.lit(len(known), pl.Int64),
        both=pl.lit(is_known.sum(), pl.Int64),
        offer=pl.lit(offered.filter(~is_known).min(), pl.String),
        product=pl.lit(known.min(), pl.String),
        written=pl.lit(offers["listed_at"].max(), pl.Int64),
    )


def _with_offers(products: pl.DataFrame, offers: pl.DataFrame) -> pl.DataFrame:
    open_offers = offers.filter(pl.col("available").fill_null(True))
    best = open_offers.group_by("item_id").agg(lowest=pl.min("price"), on_offer=pl.lit(True))
    return (
        products.join(best, on="item_id", how="left")
        .with_columns(
            available=pl.col("available").fill_null(True) & pl.col("on_offer").is_not_null(),
            price=pl.coalesce("lowest", "price"),
        )
        .drop("lowest", "on_offer")
    )
