"""The rows of the generation that a run becomes."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from abo_avalanche.encode import encode_cards, encode_rankings, text_slices
from abo_core.codec import CARDS, INFO, STORE_FORMAT, fill_kind, list_kind, to_milliseconds
from abo_core.errors import InputError
from abo_core.names import PLACEMENTS
from abo_core.run import Manifest, Run
from abo_core.store_pb2 import Info, RunSummary

SAMPLE_SIZE = 1000


class Batch(NamedTuple):
    kind: str
    ids: list[str]
    values: list[bytes]


def summarise(manifest: Manifest) -> RunSummary:
    return RunSummary(
        run_id=manifest.run_id,
        newest_event=to_milliseconds(manifest.newest_event),
        **manifest.counts.model_dump(include={"products", "with_events", "with_lists"}),
    )


def batches(run: Run) -> Iterator[Batch]:
    """Each batch is in key order, which a store writes fastest."""
    for products in run.batches("products"):
        yield Batch(CARDS, products["item_id"].to_list(), encode_cards(products))

    id_slices = text_slices(run.item_ids)

    def rankings(kind: str, lists: pl.DataFrame, ids: pl.Series) -> Iterator[Batch]:
        lists = lists.with_columns(id=ids).drop_nulls("id")
        if len(lists):
            lists = lists if lists["id"].is_sorted() else lists.sort("id")
            yield Batch(kind, lists["id"].to_list(), encode_rankings(lists, id_slices))

    for fills in run.batches("fills"):
        for adult in (False, True):
            some = fills.filter(adult=adult)
            yield from rankings(fill_kind(adult=adult), some, some["category"])

    yield Batch(INFO, [""], [_info(run).SerializeToString()])

    family_ids = run.scan("products").select("item", "family_id").sort("item").collect()
    for placement in PLACEMENTS:
        products_seen = 0
        for lists in run.batches(f"lists/{placement}"):
            products_seen += len(lists) - int(lists["for_family"].sum())
            for family, ids in ((False, run.item_ids), (True, family_ids["family_id"])):
                some = lists.filter(for_family=family)
                kind = list_kind(placement, family=family)
                yield from rankings(kind, some, ids.gather(some["item"]))
        if products_seen != len(run.item_ids):
            raise InputError(
                f"{run.folder}: {placement} has lists for {products_seen:,} of "
                f"{len(run.item_ids):,} products"
            )


def _info(run: Run) -> Info:
    ids = run.item_ids
    return Info(
        format=STORE_FORMAT,
        run=summarise(run.manifest),
        list_length=run.manifest.list_length,
        sources=run.manifest.sources,
        sample=ids.bottom_k_by(ids.hash(), SAMPLE_SIZE).sort().to_list(),
    )
