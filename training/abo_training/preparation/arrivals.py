"""The day on which each product came to the shop, by which the placement `new` ranks."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from abo_core.domain.schemas import NEVER
from abo_core.storage.parquet import column_names, read_table
from abo_core.storage.run import Run
from abo_training.engines.base import Dataset, select
from abo_training.preparation.shop import Shop

_EARLIER = pl.Schema({"item_id": pl.String(), "added_on": pl.Int32()})


def with_arrival_days(shop: Shop, first_day: int, earlier: Run | None) -> Dataset:
    """Add `added_on`: a product's first event, or the first build that had it, if that is earlier.

    A product of the first build that has no events is taken to be as old as the shop's data.
    """
    engine = shop.engine
    files = [file.absolute() for file in earlier.parts("products")] if earlier else []
    known = engine.load(_read, files, _EARLIER.to_frame(), "item_id")[0]
    products = engine.apply(
        select, shop.products, to="item_id", columns=["item", "item_id", "first_seen"]
    )
    days = engine.apply(
        _days, products, known, to="item", today=shop.today, first_day=first_day, is_first=not files
    )
    return engine.apply(_joined, shop.products, days)


def _read(file: Path) -> Iterator[tuple[pl.DataFrame, None]]:
    rows = read_table(file, [name for name in _EARLIER if name in column_names(file)])
    yield pl.concat([_EARLIER.to_frame(), rows], how="diagonal"), None  # format 1 has no days


def _days(
    products: pl.DataFrame, known: pl.DataFrame, today: int, first_day: int, is_first: bool
) -> pl.DataFrame:
    first_event = pl.when(pl.col("first_seen") < NEVER).then(
        today - pl.col("first_seen").cast(pl.Int32)
    )
    is_new = pl.col("was_known").is_null() & (not is_first)
    day = pl.min_horizontal(first_event, "added_on").fill_null(
        pl.when(is_new).then(today).otherwise(first_day)
    )
    both = products.join(known.with_columns(was_known=True), on="item_id", how="left")
    return both.select("item", added_on=day.cast(pl.Int32))


def _joined(products: pl.DataFrame, days: pl.DataFrame) -> pl.DataFrame:
    return products.join(days, on="item", maintain_order="left")
