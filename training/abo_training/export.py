"""A run's lists, or one model's candidates, as plain rows."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import BinaryIO

import numpy as np
import polars as pl

from abo_core.arrays import flat, frozen, offsets_of
from abo_core.errors import InputError, needing_extra
from abo_core.files import locate, replacing
from abo_core.names import BIGQUERY_PREFIX
from abo_core.run import Run
from abo_training.models import MODELS

SCHEMA = pl.Schema(
    {
        "item_id": pl.String(),
        "recommended_id": pl.String(),
        "rank": pl.Int32(),
        "score": pl.Float32(),
        "source": pl.String(),
    }
)
# What a spreadsheet would run. A plain id that starts with a sign, such as -x7, stays exact.
_FORMULA = r"^\s*(?:=|[-+@].*[(|!])"


def export_rows(
    run: Run, placement: str, model: str | None, hidden: Collection[str] = ()
) -> Iterator[pl.DataFrame]:
    yield SCHEMA.to_frame()
    is_shown = ~pl.col("recommended_id").is_in(pl.Series(list(hidden), dtype=pl.String).implode())
    rank = (pl.int_range(pl.len(), dtype=pl.Int32) + 1).over("item_id")
    for lists in model_lists(run, model) if model else placement_lists(run, placement):
        rows = _as_rows(run, lists)
        yield rows.filter(is_shown).with_columns(rank=rank) if hidden else rows


def write_rows(batches: Iterator[pl.DataFrame], place: str, project: str | None) -> None:
    """The rows appear whole or not at all, so a failure never costs the last export."""
    if place.startswith(BIGQUERY_PREFIX):
        with needing_extra("gcp", place):
            from abo_training.bigquery import replace_table
        types = dict.fromkeys(SCHEMA, "STRING") | {"rank": "INT64", "score": "FLOAT64"}
        replace_table(place, project, types, partial(_write_parquet, batches))
        return
    out = locate(place)
    write = _WRITERS.get(out.suffix.lower())
    if write is None:
        raise InputError(f"{out}: expected a name that ends in {', '.join(_WRITERS)}")
    with replacing(out) as file:
        write(batches, file)


def _write_parquet(batches: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(file, SCHEMA.to_frame().to_arrow().schema) as writer:
        for rows in batches:
            writer.write_table(rows.to_arrow())


def _write_csv(batches: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    as_text = pl.col("item_id", "recommended_id").str.replace(_FORMULA, "'$0")
    for number, rows in enumerate(batches):
        rows.with_columns(as_text).write_csv(file, include_header=number == 0)


def _write_json_lines(batches: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    for rows in batches:
        rows.write_ndjson(file)


_WRITERS = {".parquet": _write_parquet, ".csv": _write_csv, ".jsonl": _write_json_lines}


def placement_lists(run: Run, placement: str) -> Iterator[pl.DataFrame]:
    """Batches of `item`, `others`, `scores` and `sources`."""
    for lists in run.batches(f"lists/{placement}"):
        yield lists.filter(~pl.col("for_family"))


def model_lists(run: Run, name: str) -> Iterator[pl.DataFrame]:
    """The same for one model alone, each product with its own row."""
    models = [source for source in run.manifest.sources if source in MODELS]
    if name not in models:
        raise InputError(f"model {name!r} is not in this run, which has {', '.join(models)}")
    candidates = run.table(f"candidates/{name}")
    for products in run.batches("products"):
        own = products.select("item", key=MODELS[name].key)
        lists = own.join(candidates, on="key", maintain_order="left").drop("key")
        pairs = lists.explode("others", "scores").filter(pl.col("others") != pl.col("item"))
        pairs = pairs.with_columns(sources=pl.lit(models.index(name), pl.UInt8))
        yield pairs.group_by("item", maintain_order=True).all()


def ranked_pairs(lists: pl.DataFrame) -> pl.DataFrame:
    """One row for each recommendation: `item`, `other` and `rank`, from 1."""
    lengths = frozen(lists["others"].list.len())
    starts = np.repeat(offsets_of(lengths)[:-1], lengths)
    return pl.DataFrame(
        {
            "item": np.repeat(frozen(lists["item"]), lengths),
            "other": flat(lists["others"]),
            "rank": np.arange(1, len(starts) + 1) - starts,
        }
    )


def _as_rows(run: Run, lists: pl.DataFrame) -> pl.DataFrame:
    pairs = ranked_pairs(lists)
    columns = [
        run.item_ids.gather(pairs["item"]),
        run.item_ids.gather(pairs["other"]),
        pairs["rank"],
        flat(lists["scores"]),
        pl.Series(run.manifest.sources).gather(flat(lists["sources"])),
    ]
    return pl.DataFrame(dict(zip(SCHEMA, columns, strict=True))).cast(SCHEMA)
