"""Runs in the format that training writes, with lists that a test can predict."""

import json
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from abo_avalanche.publish import publish
from abo_core.domain.names import PLACEMENTS
from abo_core.settings import Settings
from abo_core.settings.home import Home
from abo_core.storage.run import (
    LIST_SCHEMA,
    MANIFEST,
    PRODUCT_SCHEMA,
    Counts,
    Manifest,
    Run,
)
from abo_core.stores import open_store
from abo_recommend.query import Query, options_of
from abo_recommend.recommender import Recommender

NEWEST_EVENT = datetime(2024, 5, 1, 12, tzinfo=UTC)


def numbered(count, prefix="p"):
    return [f"{prefix}{number:07}" for number in range(count)]


def make_run(settings, name, ids=None, *, length=5, parts=1, shift=0, **manifest):
    """Write a run of the given ids, 40 numbered ones by default.

    Product `n` lists the `length` products after `n + shift`, and has no `bought_together` list if
    it is the first. Products pair up as families "f0", "f1" and so on, whose lists are those of
    their second member. The first products are the most popular. Every title and source
    starts with the run's name, so an answer tells which runs it came from.
    """
    ids = sorted(numbered(40) if ids is None else ids)
    count = len(ids)
    folder = Home(settings.home, settings.retailer).runs / name
    item = pl.col("item")

    def write(table, frame, schema):
        (folder / table).mkdir(parents=True)
        frame = frame.select(schema.names()).cast(schema)
        size = -(-len(frame) // parts)
        for part in range(parts):
            frame.slice(part * size, size).write_parquet(folder / table / f"{part:05}.parquet")

    products = pl.DataFrame({"item_id": pl.Series(ids, dtype=pl.String)}).with_row_index("item")
    products = products.with_columns(
        title=pl.lit(f"{name} ") + pl.col("item_id"),
        category=pl.lit("Toys"),
        brand=None,
        colour=None,
        size=None,
        family_id=pl.format("f{}", item // 2),
        price=item + 0.5,
        url=None,
        image_url=None,
        family=item // 2 * 2,
        adult=False,
        recommendable=True,
        available=None,
        barred=False,
        events=1,
        creator=None,
        publisher=None,
        audience=0,
        sold_out=False,
        listed_at=1,
        added_on=item,
        popularity=1 / (item + 1),
    )
    write("products", products, pl.Schema({**PRODUCT_SCHEMA, "popularity": pl.Float32}))

    ranks = np.arange(1, length + 1)
    items = np.arange(count)[:, None]
    lists = pl.DataFrame(
        {
            "item": items[:, 0],
            "others": (items + shift + ranks) % max(count, 1),
            "scores": np.tile(1 / ranks, (count, 1)),
        },
        schema_overrides={"others": pl.Array(pl.Int32, length)},
    ).cast({"others": pl.List(pl.Int32), "scores": pl.List(pl.Float32)})
    for source, placement in enumerate(PLACEMENTS):
        rows = lists.with_columns(sources=pl.lit([source] * length), for_family=False)
        if placement == "bought_together":
            kept = pl.when(item == 0).then(0).otherwise(length)
            rows = rows.with_columns(pl.col("others", "scores", "sources").list.head(kept))
        families = rows.filter(item % 2 == 1).with_columns(for_family=True)
        write(f"lists/{placement}", pl.concat([rows, families]).sort("item"), LIST_SCHEMA)

    defaults = {
        "run_id": name,
        "retailer": settings.retailer,
        "created_at": datetime.now(UTC),
        "newest_event": NEWEST_EVENT,
        "list_length": length,
        "counts": Counts(products=count, recommendable=count, with_events=count, with_lists=count),
        "sources": [f"{name} {placement}" for placement in PLACEMENTS],
        "weights": {},
        "catalog_time": 1,
        "lists_reflect_rules": False,
    }
    (folder / MANIFEST).write_text(Manifest(**defaults | manifest).model_dump_json())
    return Run(folder)


def publish_run(settings, name, ids=None, *, force=False, **options):
    """Make a run, publish it and return the generation."""
    with open_store(settings) as store:
        return publish(make_run(settings, name, ids, **options), store, settings, force=force)


class Reader:
    """Looks lists up as a batch, and gives the answer's JSON."""

    def __init__(self, store, retailer="default", **options):
        self._scratch = TemporaryDirectory()
        settings = Settings(retailer=retailer)
        self.recommender = Recommender(store, settings, Path(self._scratch.name), **options)

    def lookup(self, ids, family=False, **options):
        answer = self.recommender.answer(Query(ids, options_of(**options), families_only=family))
        return json.loads(answer.as_batch_json())
