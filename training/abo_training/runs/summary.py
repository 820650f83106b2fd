"""What a build reports about its input and its lists."""

from collections import Counter
from collections.abc import Mapping
from datetime import date

import numpy as np
import polars as pl
from pydantic import BaseModel

from abo_core.compute.arrays import flat, frozen
from abo_core.domain.names import Event, Placement
from abo_training.engines.base import Dataset, Engine

MOST_RECOMMENDED = 5


class Reading(BaseModel):
    rows: int
    dropped: dict[str, int]
    mappings: list[str] = []  # which column was taken for which, for each kind of file
    columns: list[str] = []  # under their canonical names
    unused: list[str] = []  # the input's other columns
    remarks: dict[str, int] = {}

    def also_dropped(self, reasons: Mapping[str, int]) -> "Reading":
        return self.model_copy(update={"dropped": dict(Counter(self.dropped) + Counter(reasons))})


class Overlap(BaseModel):
    """How many products with one kind of event were also viewed.

    A small overlap means that the kinds of event use different ids for one product.
    """

    products: int  # that have this kind of event
    also_viewed: int


class Favourite(BaseModel):
    item_id: str
    title: str | None
    share_of_lists: float


class BuildPlan(BaseModel):
    """What is known before any model is built."""

    events: Reading
    catalog: Reading | None
    offers: Reading | None = None
    files_cached: int
    first_day: date
    last_day: date
    visits: int
    products: int
    overlaps: dict[Event, Overlap] = {}
    not_recommended: dict[str, int]
    service_lines: dict[str, str | None]
    models: list[str]
    models_left_out: dict[str, str]


class FactorReport(BaseModel):
    searched: bool  # or else continued from an earlier build
    factors: int
    features: list[str]
    map_at_10: float
    bought_again: dict[str, float]  # categories, with the days between purchases


class Summary(BuildPlan):
    factors: dict[str, FactorReport] = {}
    ranking: dict[Placement, str]
    kept_from: date | None = None  # the last day of the build that learnt, if not this one
    sessions: str = "default weights"  # how the session blend was chosen
    shoppers: str = "none"  # how the ranker of personal lists was chosen
    most_recommended: list[Favourite]


def most_recommended(
    engine: Engine, lists: Dataset, products: Dataset, total: int, length: int
) -> list[Favourite]:
    counts = engine.apply(_appearances, lists, to="item", length=length)
    top = _top(engine.gather(_named_top, counts, products))
    return [
        Favourite(item_id=item_id, title=title, share_of_lists=count / total)
        for item_id, title, count in top.select("item_id", "title", "lists").iter_rows()
    ]


def _appearances(lists: pl.DataFrame, length: int) -> pl.DataFrame:
    counts = np.bincount(
        frozen(flat(lists.filter(~pl.col("for_family"))["others"].list.head(length)))
    )
    items = np.flatnonzero(counts)
    return pl.DataFrame({"item": items.astype(np.int32), "lists": counts[items].astype(np.int32)})


def _named_top(counts: pl.DataFrame, products: pl.DataFrame) -> pl.DataFrame:
    shown = products.filter("recommendable").select("item", "item_id", "title")
    return _top(counts.group_by("item").sum().join(shown, on="item"))


def _top(counts: pl.DataFrame) -> pl.DataFrame:
    return counts.sort("lists", "item", descending=[True, False]).head(MOST_RECOMMENDED)
