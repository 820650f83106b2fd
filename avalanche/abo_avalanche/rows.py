"""The rows of the generation that a run becomes."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import polars as pl

from abo_avalanche.encode import Slices, encode_cards, encode_rankings, text_slices
from abo_core.domain.names import PLACEMENTS
from abo_core.sessions.loading import session_tables
from abo_core.settings import RequestTime
from abo_core.storage.codec import (
    CARDS,
    INFO,
    SESSIONS,
    STORE_FORMAT,
    fill_kind,
    list_kind,
    to_milliseconds,
)
from abo_core.storage.parquet import ROW_GROUP, read_batches
from abo_core.storage.run import Manifest, Run, lists_table
from abo_core.store_pb2 import Info, RunSummary

SAMPLE_SIZE = 1000
PIECE_BYTES = 1 << 20
# The kinds that have a row for every product.
COMPLETE_KINDS = (CARDS, *map(list_kind, PLACEMENTS))


class RowBatch(NamedTuple):
    kind: str
    ids: list[str]
    values: list[bytes]
    variant: str = ""


class RunFile(NamedTuple):
    table: str
    name: str


_INFO_ROW = RunFile(INFO, "")


def summarise(manifest: Manifest) -> RunSummary:
    return RunSummary(
        run_id=manifest.run_id,
        newest_event=to_milliseconds(manifest.newest_event),
        **manifest.counts.model_dump(),
    )


def files_of(run: Run) -> list[RunFile]:
    tables = "products", "fills", *map(lists_table, PLACEMENTS)
    tables += session_tables(run.manifest)
    variants = run.manifest.experiment.variants if run.manifest.experiment else {}
    own = (name for name, variant in variants.items() if variant.has_own_lists)
    tables += tuple(lists_table(placement, name) for name in own for placement in PLACEMENTS)
    files = [RunFile(table, part.name) for table in tables for part in run.parts(table)]
    return [*files, _INFO_ROW]


class Encoder:
    def __init__(self, run: Run) -> None:
        self._run = run

    def batches(self, file: RunFile) -> Iterator[RowBatch]:
        """Each batch is in key order, which a store writes fastest."""
        if file == _INFO_ROW:
            yield RowBatch(INFO, [""], [self._info().SerializeToString()])
            return
        if file.table in session_tables(self._run.manifest):
            with (self._run.folder / file.table / file.name).open("rb") as source:
                for number, piece in enumerate(iter(lambda: source.read(PIECE_BYTES), b"")):
                    yield RowBatch(SESSIONS, [f"{file.table}/{file.name}#{number}"], [piece])
            return
        for rows in read_batches(self._run.folder / file.table / file.name, None, ROW_GROUP):
            if file.table == "products":
                yield RowBatch(CARDS, rows["item_id"].to_list(), encode_cards(rows))
            elif file.table == "fills":
                for adult in (False, True):
                    some = rows.filter(adult=adult)
                    yield from self._rankings(fill_kind(adult=adult), some, some["category"])
            else:
                _, *variant, placement = file.table.split("/")
                for family, ids in ((False, self._run.item_ids), (True, self._family_ids)):
                    some = rows.filter(for_family=family)
                    kind = list_kind(placement, family=family)
                    yield from self._rankings(kind, some, ids.gather(some["item"]), *variant)

    @cached_property
    def _id_slices(self) -> Slices:
        return text_slices(self._run.item_ids)

    @cached_property
    def _family_ids(self) -> pl.Series:
        return self._run.product_column("family_id")

    def _rankings(
        self, kind: str, lists: pl.DataFrame, ids: pl.Series, variant: str = ""
    ) -> Iterator[RowBatch]:
        lists = lists.with_columns(id=ids).drop_nulls("id")
        if len(lists):
            lists = lists if lists["id"].is_sorted() else lists.sort("id")
            yield RowBatch(
                kind, lists["id"].to_list(), encode_rankings(lists, self._id_slices), variant
            )

    def _info(self) -> Info:
        ids, manifest = self._run.item_ids, self._run.manifest
        return Info(
            format=STORE_FORMAT,
            run=summarise(manifest),
            list_length=manifest.list_length,
            sources=manifest.sources,
            ranking=manifest.model_dump_json(include=set(RequestTime.model_fields)),
            session_files={
                f"{table}/{part.name}": math.ceil(part.stat().st_size / PIECE_BYTES)
                for table in session_tables(manifest)
                for part in self._run.parts(table)
            },
            profile=self._run.profile.model_dump_json(),
            sample=ids.bottom_k_by(ids.hash(), SAMPLE_SIZE).sort().to_list(),
        )
