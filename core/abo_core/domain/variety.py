"""The limits that keep lists varied: on a best seller's pages, and on a family's places."""

from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl

from abo_core.compute.jit import inlined
from abo_core.domain.schemas import folded

FIRST_PLACES = 6  # in which a placement limits each family
TOP_PLACES = 10  # the places of a list that `rules.max_page_share` is about
HELD_BACK = 2.0**-100  # the stored score of a best seller that must stay out of the top places
_VISIBLE = ("title", "category", "brand", "creator", "colour", "size")


def appearance(columns: Collection[str]) -> pl.Expr:
    """Return a text that products share if they look the same to a shopper, or null."""
    names = [folded(pl.col(name)).fill_null("") for name in _VISIBLE if name in columns]
    text = pl.concat_str(*names, pl.col("image_url").fill_null(""), separator="\0")
    return pl.when(pl.col("title") != "").then(text)


@inlined
def are_twins(one: Any, other: Any) -> Any:
    """Say whether two records have the same `appearance`, which is a hash, or 0 for none."""
    return (one.appearance == other.appearance) & (one.appearance != 0)


@inlined
def lot_of(page: Any, item: Any) -> Any:
    """Return a number from 0 to 1 that is spread evenly over pages, differently for each item."""
    return ((np.int64(page) * 0x9E3779B1 + np.int64(item) * 0x6A09E667) & 0xFFFFFFFF) / 2.0**32


@inlined
def looks_like_itself(viewed: Any, other: Any) -> Any:
    """Say whether `other` would seem to be the viewed product again.

    Variants that the shop itself tells apart differ in something, if only in a pattern.
    """
    return are_twins(viewed, other) & ~(viewed.is_variant & (viewed.family == other.family))
