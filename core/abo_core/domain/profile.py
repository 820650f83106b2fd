"""What a run was built from and what it covers, in a form that the next run is compared with."""

from collections.abc import Iterable

import polars as pl
from pydantic import BaseModel

from abo_core.compute.siphash import FIXED_KEY, keyed_hash
from abo_core.domain.names import Event, Placement

SAMPLE_SIZE = 2000
FIELDS = (
    *("title", "category", "brand", "family_id", "colour", "size"),
    *("price", "url", "image_url", "available"),
)
SAMPLED_COLUMNS = ("item_id", *FIELDS, "adult", "barred")
_FLAGS = {"sold out": ~pl.col("available"), "hidden": pl.col("barred"), "adult": pl.col("adult")}


class Profile(BaseModel):
    columns: dict[str, list[str]] = {}  # of the events, the catalog and the offers
    events: dict[Event, int] = {}
    lists: dict[Placement, int] = {}  # the products whose list is not empty
    pairs_follow_ups: bool = False  # whether later orders stand in for baskets
    # The rest is of a sample that is drawn by id, so two runs' samples hold the same products.
    prices: dict[str, float | None] = {}
    flagged: dict[str, list[str]] = {}
    filled: dict[str, int] = {}  # the products that have each field

    def with_products(self, batches: Iterable[pl.DataFrame]) -> "Profile":
        sample = sample_of(pl.concat(map(sample_of, batches)))
        figures = {
            "prices": dict(sample.select("item_id", "price").iter_rows()),
            "flagged": {
                name: sample.filter(flag)["item_id"].to_list() for name, flag in _FLAGS.items()
            },
            "filled": sample.select(FIELDS).count().row(0, named=True),
        }
        return self.model_copy(update=figures)


def sample_of(products: pl.DataFrame) -> pl.DataFrame:
    lots = keyed_hash(products["item_id"], FIXED_KEY)
    return products.select(SAMPLED_COLUMNS).bottom_k(SAMPLE_SIZE, by=lots).sort("item_id")


def count_lists(lists: pl.DataFrame) -> pl.DataFrame:
    return lists.select(lists=((pl.col("others").list.len() > 0) & ~pl.col("for_family")).sum())
