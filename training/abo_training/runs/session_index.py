"""The tables of the session index, from the visits that hold several products."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from abo_core.compute.arrays import flat, frozen, nest, offsets_of
from abo_core.compute.jit import Array, kernel
from abo_core.storage.run import SESSION_PRODUCTS, SESSION_VISITS
from abo_recommend.sessions.index import LONGEST_SESSION
from abo_training.engines.base import Dataset, Engine
from abo_training.engines.ranges import in_ranges
from abo_training.models import FACTOR_MODELS
from abo_training.models.base import Candidates
from abo_training.models.factors.model import FactorModel
from abo_training.preparation.shop import Shop
from abo_training.preparation.visits import Visits

MOST_SESSIONS = 30_000_000  # the newest; each server holds them all


class IndexTables(NamedTuple):
    """Both are in order across their partitions."""

    products: Dataset  # `item`, `sessions`
    visits: Dataset  # `session`, `items`

    def stored(self, engine: Engine) -> dict[str, Dataset]:
        """Return the tables as a run holds them, where a row's place is its number."""
        return {
            SESSION_PRODUCTS: engine.apply(_in_order, self.products, by="item"),
            SESSION_VISITS: engine.apply(_in_order, self.visits, by="session"),
        }


def index_tables(shop: Shop, recent: int) -> IndexTables:
    engine, parts = shop.engine, shop.engine.partitions
    sessions = engine.apply(_sessions, shop.visits.by_shopper, today=shop.today)
    sessions, starts = in_ranges(engine, sessions, "order")
    numbered = engine.apply(_numbered, sessions, engine.positions(), starts=starts)
    width = shop.size // parts + 1
    postings = engine.apply(
        _postings, numbered, to="range", size=shop.size, recent=recent, width=width
    )
    products = engine.apply(_products, shop.products, to="range", width=width)
    return IndexTables(engine.apply(_with_postings, products, postings, recent=recent), numbered)


def towers_of(shop: Shop, candidates: Mapping[str, Candidates]) -> Dataset | None:
    """Return the vectors of the first factor model, if it is among the candidates' models."""
    first = candidates.get(FACTOR_MODELS[0])
    return (
        first.model.towers(shop, candidates)
        if first and isinstance(first.model, FactorModel)
        else None
    )


def _sessions(visits: pl.DataFrame, today: int) -> pl.DataFrame:
    """Return each session's `items`, and an `order` that rises with its age.

    Ties are broken by content, as shoppers' hashes must not affect a result.
    """
    visits = visits.select("day", "second", "products", *Visits._fields[1:]).filter(
        pl.col("day") <= today, pl.col("products") > 1
    )
    arrays, ends = Visits.of(visits), np.zeros(visits.height + 1, np.int64)
    items, fingerprints = np.empty(len(arrays.items), np.int32), np.zeros(visits.height, np.int64)
    longest = int(np.diff(arrays.offsets).max(initial=0))
    _list_products(arrays, np.empty(longest, np.int64), ends, items, fingerprints)
    age = (today + 1 - frozen(visits["day"], np.int64)) * 86_400 - frozen(visits["second"])
    return pl.DataFrame({"order": age << 34 | fingerprints, "items": nest(ends, items[: ends[-1]])})


@kernel
def _list_products(
    visits: Visits, keys: Array, ends: Array, items: Array, fingerprints: Array
) -> None:
    for visit in range(len(fingerprints)):
        start, count = visits.offsets[visit], 0
        for at in range(start, visits.offsets[visit + 1]):  # insertion sort: nearly sorted input
            key, place = np.int64(visits.first[at]) << 32 | visits.items[at], count
            is_new = True
            for earlier in range(count):
                is_new &= keys[earlier] & 0xFFFFFFFF != visits.items[at]
            while is_new and place and keys[place - 1] > key:
                keys[place], place = keys[place - 1], place - 1
            if is_new:
                keys[place], count = key, count + 1
        filled = ends[visit]
        for key in keys[max(0, count - LONGEST_SESSION) : count]:
            items[filled], filled = key & 0xFFFFFFFF, filled + 1
            fingerprints[visit] = (
                fingerprints[visit] * 1_000_003 + (key & 0xFFFFFFFF)
            ) % 17_179_869_143
        ends[visit + 1] = filled


def _numbered(sessions: pl.DataFrame, position: pl.DataFrame, starts: list[int]) -> pl.DataFrame:
    start = starts[position.item()]
    newest = sessions.sort("order").head(max(0, MOST_SESSIONS - start))
    return newest.select("items").with_row_index("session", min(start, MOST_SESSIONS))


def _in_order(rows: pl.DataFrame, by: str) -> pl.DataFrame:
    return rows.sort(by).drop(by)


def _postings(numbered: pl.DataFrame, size: int, recent: int, width: int) -> pl.DataFrame:
    numbered = numbered.sort("session")
    items, offsets = frozen(flat(numbered["items"])), offsets_of(numbered["items"].list.len())
    counts = np.bincount(items, minlength=size).clip(0, recent)
    ends = offsets_of(counts)
    postings = np.empty(ends[-1], np.uint32)
    _post(offsets, items, frozen(numbered["session"]), ends, ends[:-1].copy(), postings)
    present = np.flatnonzero(counts).astype(np.int32)
    sessions = nest(np.append(ends[present], ends[-1]), postings)
    return pl.DataFrame({"item": present, "range": present // width, "sessions": sessions})


@kernel
def _post(
    offsets: Array, items: Array, sessions: Array, ends: Array, cursors: Array, postings: Array
) -> None:
    for row, session in enumerate(sessions):
        for item in items[offsets[row] : offsets[row + 1]]:
            if cursors[item] < ends[item + 1]:
                postings[cursors[item]] = session
                cursors[item] += 1


def _products(products: pl.DataFrame, width: int) -> pl.DataFrame:
    return products.select("item", range=pl.col("item") // width)


def _with_postings(products: pl.DataFrame, postings: pl.DataFrame, recent: int) -> pl.DataFrame:
    postings = postings.drop("range")
    if postings["item"].is_duplicated().any():  # from several partitions
        pairs = postings.explode("sessions").sort("sessions")
        postings = pairs.group_by("item").agg(pl.col("sessions").head(recent))
    rows = products.join(postings, on="item", how="left")
    return rows.select("item", pl.col("sessions").fill_null([]).cast(pl.List(pl.UInt32)))
