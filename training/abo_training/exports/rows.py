"""A run's lists, or one model's candidates, as plain rows."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from abo_core.compute.arrays import flat, frozen, offsets_of
from abo_core.errors import InputError
from abo_core.storage.overrides import Overrides
from abo_core.storage.run import Run
from abo_training.ensemble.cut import FILL_SOURCES
from abo_training.runs.files import read_ranking_spec

SCHEMA = pl.Schema(
    {
        "item_id": pl.String(),
        "recommended_id": pl.String(),
        "rank": pl.Int32(),
        "score": pl.Float32(),
        "source": pl.String(),
    }
)


def placement_rows(
    run: Run, placement: str, families: bool = False, overrides: Overrides | None = None
) -> Iterator[pl.DataFrame]:
    yield SCHEMA.to_frame()
    hidden = pl.Series(list(overrides.hidden if overrides else ()), dtype=pl.String)
    if len(families_hidden := hidden.filter(~hidden.is_in(run.item_ids.implode()))):
        members = run.product_column("family_id").is_in(families_hidden.implode())
        hidden = hidden.append(run.item_ids.filter(members))
    is_shown = ~pl.col("recommended_id").is_in(hidden.implode())
    rank = (pl.int_range(pl.len(), dtype=pl.Int32) + 1).over("item_id")
    pages = run.product_column("family_id") if families else run.item_ids
    for lists in placement_lists(run, placement, families):
        rows = _as_rows(run, lists, pages)
        yield rows.filter(is_shown).with_columns(rank=rank) if len(hidden) else rows


def model_rows(run: Run, name: str) -> Iterator[pl.DataFrame]:
    yield SCHEMA.to_frame()
    for lists in model_lists(run, name):
        yield _as_rows(run, lists, run.item_ids)


def dressed(
    batches: Iterator[pl.DataFrame], run: Run, limit: int | None, fields: list[str], families: bool
) -> Iterator[pl.DataFrame]:
    """Cut to the limit, and with the fields of both products. A family has its first member's."""
    names = list(dict.fromkeys(fields))
    products = (
        run.table("products", list(dict.fromkeys(["item_id", "family_id", *names])))
        if names
        else None
    )
    sides = {
        side: products.sort("item_id")
        .select(pl.col(key).alias(f"{side}_id"), pl.col(names).name.prefix(f"{side}_"))
        .unique(f"{side}_id", keep="first")
        for side, key in (
            ("item", "family_id" if families else "item_id"),
            ("recommended", "item_id"),
        )
        if products is not None
    }
    for rows in batches:
        rows = rows.filter(pl.col("rank") <= limit) if limit else rows
        for side, table in sides.items():
            rows = rows.join(table, on=f"{side}_id", how="left", maintain_order="left")
        yield rows


def placement_lists(run: Run, placement: str, families: bool = False) -> Iterator[pl.DataFrame]:
    """Batches of `item`, `others`, `scores` and `sources`."""
    for lists in run.batches(f"lists/{placement}"):
        yield lists.filter(for_family=families)


def model_lists(run: Run, name: str) -> Iterator[pl.DataFrame]:
    """The same for one model alone, each product with its own row."""
    models = [source for source in run.manifest.sources if source not in FILL_SOURCES]
    if name not in models:
        raise InputError(f"model {name!r} is not in this run, which has {', '.join(models)}")
    candidates = run.table(f"candidates/{name}")
    key = read_ranking_spec(run).models[name].key
    for products in run.batches("products"):
        own = products.select("item", key=key)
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


def _as_rows(run: Run, lists: pl.DataFrame, pages: pl.Series) -> pl.DataFrame:
    pairs = ranked_pairs(lists)
    columns = [
        pages.gather(pairs["item"]),
        run.item_ids.gather(pairs["other"]),
        pairs["rank"],
        flat(lists["scores"]),
        pl.Series(run.manifest.sources).gather(flat(lists["sources"])),
    ]
    return pl.DataFrame(dict(zip(SCHEMA, columns, strict=True))).cast(SCHEMA)
