"""The rows of the generation that a run becomes."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import polars as pl

from abo_core.domain.names import PLACEMENTS
from abo_core.settings import BuildInfo
from abo_core.storage.codec import (
    CARDS,
    HISTORY,
    INFO,
    SESSIONS,
    STORE_FORMAT,
    TABLE,
    history_id,
    list_kind,
    to_milliseconds,
)
from abo_core.storage.parquet import ROW_GROUP, read_batches
from abo_core.storage.run import HISTORIES, Manifest, Run, lists_table, mapped_tables
from abo_core.store_pb2 import Info, RunSummary
from abo_recommend.bundles import bundle_rows
from abo_recommend.run_rows import as_rows
from abo_recommend.shoppers.history import history_rows
from abo_recommend.shoppers.run_histories import HISTORIES_AT_ONCE
from abo_recommend.table.building import TableSource
from abo_recommend.table.encoding import cards_of

SAMPLE_SIZE = 1000
PIECE_BYTES = 1 << 20
# The kinds that have a row for every product.
COMPLETE_KINDS = tuple(map(list_kind, PLACEMENTS))


class RowBatch(NamedTuple):
    kind: str
    ids: list[str]
    values: list[bytes]
    variant: str = ""


class RunFile(NamedTuple):
    table: str
    name: str


_INFO_ROW, _PRODUCT_TABLE = RunFile(INFO, ""), RunFile(TABLE, "")


def summarise(manifest: Manifest) -> RunSummary:
    return RunSummary(
        run_id=manifest.run_id,
        newest_event=to_milliseconds(manifest.newest_event),
        **manifest.counts.model_dump(),
    )


def files_of(run: Run) -> list[RunFile]:
    """Return what a load reads, with the product table first."""
    variants = "", *run.manifest.variants_with_lists()
    tables = [lists_table(placement, name) for name in variants for placement in PLACEMENTS]
    tables += mapped_tables(run.manifest)
    tables += [HISTORIES] * bool(run.manifest.shoppers)
    tables += [] if TableSource.of_run(run).info.has_cards else ["products"]
    files = [RunFile(table, part.name) for table in tables for part in run.parts(table)]
    return [_PRODUCT_TABLE, *files, _INFO_ROW]


class Encoder:
    def __init__(self, run: Run) -> None:
        self._run, self._products = run, TableSource.of_run(run)

    def batches(self, file: RunFile) -> Iterator[RowBatch]:
        """Yield the file's rows in batches, each in key order, which a store writes fastest."""
        path = self._run.folder / file.table / file.name
        if file == _INFO_ROW:
            yield RowBatch(INFO, [""], [self._info().SerializeToString()])
        elif file == _PRODUCT_TABLE:
            for row_id, piece in bundle_rows(
                self._products.arrays(), self._products.info.model_dump()
            ):
                yield RowBatch(TABLE, [row_id], [piece])
        elif file.table in mapped_tables(self._run.manifest):
            with path.open("rb") as source:
                for number, piece in enumerate(iter(lambda: source.read(PIECE_BYTES), b"")):
                    yield RowBatch(SESSIONS, [f"{file.table}/{file.name}#{number}"], [piece])
        elif file.table == HISTORIES:
            for rows in read_batches(path, None, HISTORIES_AT_ONCE):
                yield RowBatch(HISTORY, list(map(history_id, rows["shopper"])), history_rows(rows))
        elif file.table == "products":
            for rows in map(self._products.completed, read_batches(path, None, ROW_GROUP)):
                cards = cards_of(rows, self._products.info.attributes).cast(pl.Binary)
                yield RowBatch(CARDS, rows["item_id"].to_list(), cards.to_list())
        else:
            _, *variant, placement = file.table.split("/")
            for rows in read_batches(path, None, ROW_GROUP):
                for family in (False, True):
                    yield from self._lists(
                        rows.filter(for_family=family), placement, family, *variant
                    )

    @cached_property
    def _family_ids(self) -> pl.Series:
        return self._run.product_column("family_id")

    def _lists(
        self, lists: pl.DataFrame, placement: str, family: bool, variant: str = ""
    ) -> Iterator[RowBatch]:
        if len(lists):
            ids = self._family_ids if family else self._run.item_ids
            lists = lists.with_columns(id=ids.gather(lists["item"])).drop_nulls("id")
            lists = lists if lists["id"].is_sorted() else lists.sort("id")
            yield RowBatch(
                list_kind(placement, family=family),
                lists["id"].to_list(),
                as_rows(lists, len(ids)),
                variant,
            )

    def _info(self) -> Info:
        ids, manifest = self._run.item_ids, self._run.manifest
        return Info(
            format=STORE_FORMAT,
            run=summarise(manifest),
            list_length=manifest.list_length,
            sources=manifest.sources,
            ranking=manifest.model_dump_json(include=set(BuildInfo.model_fields)),
            session_files={
                f"{table}/{part.name}": math.ceil(part.stat().st_size / PIECE_BYTES)
                for table in mapped_tables(manifest)
                for part in self._run.parts(table)
            },
            profile=self._run.profile.model_dump_json(),
            sample=ids.bottom_k_by(ids.hash(), SAMPLE_SIZE).sort().to_list(),
        )
