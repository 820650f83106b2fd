"""Reading a generation that version 0.1.0 published, by converting it to today's form."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from abo_core.compute.arrays import match
from abo_core.domain.names import DEFAULT_PLACEMENT
from abo_core.domain.schemas import UNSEEN_SCORE
from abo_core.settings import BuildInfo
from abo_core.storage.codec import CARDS, list_kind, to_milliseconds
from abo_core.storage.parquet import ROW_GROUP
from abo_core.storage.run import PRODUCT_SCHEMA
from abo_core.store_pb2 import Card, Ranking
from abo_core.stores import KeyPrefix, Readable
from abo_recommend.bundles import Arrays, require
from abo_recommend.entries import packed
from abo_recommend.table.building import TableSource
from abo_recommend.table.layout import ProductTable, TableInfo

_FILL_KINDS = "fill", "fill/adult"
_DAY_MS = 86_400_000


def with_catalog_time(build: BuildInfo, newest_event: int) -> BuildInfo:
    """Such a build's catalog is taken to be a day older than its events, and than the build."""
    if build.catalog_time is not None:
        return build
    built_at = to_milliseconds(build.ranked_at) if build.ranked_at else newest_event
    return build.model_copy(update={"catalog_time": min(newest_event, built_at) - _DAY_MS})


def table_of(
    store: Readable, retailer: str, generation: int, build: BuildInfo, size: int
) -> tuple[TableInfo, Arrays]:
    def scan(kind: str) -> Iterator[tuple[str, bytes]]:
        return store.scan(KeyPrefix(retailer, generation, kind))

    @cache
    def products() -> pl.DataFrame:
        schema = {
            name: PRODUCT_SCHEMA[name] for name in ("item_id", *Card.DESCRIPTOR.fields_by_name)
        }
        cards = (_card(item_id, row) for item_id, row in scan(CARDS))
        batches = [
            pl.DataFrame(batch, schema)
            for batch in iter(lambda: list(islice(cards, ROW_GROUP)), [])
        ]
        require(sum(map(len, batches)) == size > 0, "cards")
        fills = (Ranking.FromString(row) for kind in _FILL_KINDS for _, row in scan(kind))
        known = {
            item_id: score
            for fill in fills
            for item_id, score in zip(fill.item_ids, fill.scores, strict=True)
        }
        popularity = (
            pl.col("item_id").replace_strict(known, default=0, return_dtype=pl.Float64)
            - UNSEEN_SCORE
        )
        return pl.concat(batches).sort("item_id").with_columns(popularity=popularity.clip(0))

    def families() -> pl.DataFrame:
        pages = scan(list_kind(DEFAULT_PLACEMENT, family=True))
        rows = [(family_id, Ranking.FromString(row).member) for family_id, row in pages]
        members = pl.DataFrame(rows, {"family_id": pl.String, "member": pl.String}, orient="row")
        return members.select("family_id", item=match(members["member"], products()["item_id"]))

    source = TableSource(
        build, size, lambda: products().iter_slices(ROW_GROUP), families, with_cards=True
    )
    return source.info, source.arrays()


def converted_rows(
    read_rows: Callable[[str, str, Collection[str]], Mapping[str, bytes]],
    table: ProductTable,
    kind: str,
    variant: str,
    ids: Collection[str],
) -> dict[str, bytes]:
    rankings = {
        asked: Ranking.FromString(row) for asked, row in read_rows(kind, variant, ids).items()
    }
    return {
        asked: packed(
            list(map(table.item_ids.find, ranking.item_ids)),
            ranking.scores,
            np.frombuffer(ranking.sources, np.uint8),
        )
        for asked, ranking in rankings.items()
    }


def _card(item_id: str, row: bytes) -> dict[str, Any]:
    return {
        "item_id": item_id,
        **{field.name: value for field, value in Card.FromString(row).ListFields()},
    }
