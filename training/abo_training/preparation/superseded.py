"""Leaving out an export of the catalog or the offers that a later, whole export has replaced.

Otherwise a product that has left the catalog, or an offer that has sold out, would live on.
"""

from collections.abc import Sequence

import polars as pl

from abo_training.engines.base import Dataset, Engine
from abo_training.sources.editions import series_of

PART_SHIFT = 40  # a row's `position` holds the number of its part from this bit up
_PART = pl.col("position") // 2**PART_SHIFT


def without_superseded(engine: Engine, rows: Dataset, names: Sequence[str]) -> tuple[Dataset, int]:
    """Return the rows that still count, and the number dropped. `names` has each part's file."""
    files = list(dict.fromkeys(names))
    if not (all_series := series_of(files)):
        return rows, 0
    file_of_part = pl.Series([files.index(name) for name in names])
    groups = engine.gather(_products_by_files, rows, file_of_part=file_of_part)

    def products_in(*numbers: int) -> int:
        in_all = (pl.col("files").list.contains(number) for number in numbers)
        return int(groups.filter(in_all)["products"].sum())

    superseded: list[int] = []
    for series in all_series:
        sizes = {file: products_in(file) for file in series}
        # Smaller editions are updates, which add to the newest whole one.
        whole = [file for file in series if 2 * sizes[file] > max(sizes.values())][-1:]
        superseded += [
            file
            for newest in whole
            for file in series
            if file < newest and 2 * products_in(file, newest) > sizes[file]
        ]
    is_superseded = pl.lit(file_of_part).gather(_PART).is_in(superseded)
    dropped = int(engine.gather(_count, rows, condition=is_superseded)["rows"].sum())
    return engine.apply(_without, rows, condition=is_superseded), dropped


def _products_by_files(rows: pl.DataFrame, file_of_part: pl.Series) -> pl.DataFrame:
    """Count the products that appear in each combination of files."""
    listed = rows.select("item_id", files=pl.lit(file_of_part).gather(_PART))
    by_product = listed.group_by("item_id").agg(pl.col("files").unique().sort())
    return by_product.group_by("files").len("products")


def _count(rows: pl.DataFrame, condition: pl.Expr) -> pl.DataFrame:
    return rows.select(rows=condition.sum())


def _without(rows: pl.DataFrame, condition: pl.Expr) -> pl.DataFrame:
    return rows.filter(~condition)
