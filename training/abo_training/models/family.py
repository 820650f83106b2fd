"""The same product in another size or colour, nearest first.

    distance = (1 if the colour differs) + (1 + steps / (steps + 1) if the size differs)

`steps` counts along the sizes that the family comes in. The score is 1 / (1 + distance).
"""

from collections.abc import Mapping

import numpy as np
import polars as pl

from abo_core.compute.arrays import frozen
from abo_core.compute.jit import Array, kernel
from abo_core.compute.ordering import best_first
from abo_core.compute.top import best_lists, keep_best, pack
from abo_core.domain.eligibility import may_show
from abo_training.engines.base import Dataset
from abo_training.models.base import Candidates, Model
from abo_training.preparation.shop import Shop

REACH = 500  # in a larger family, only this many on either side, by colour and size, are compared

_LETTER_SIZES = {
    name: position
    for position, names in enumerate(
        (
            ("xxxs", "3xs"),
            ("xxs", "2xs"),
            ("xs", "x-small", "extra small"),
            ("s", "small"),
            ("m", "medium"),
            ("l", "large"),
            ("xl", "x-large", "extra large"),
            ("xxl", "2xl", "xx-large"),
            ("xxxl", "3xl"),
            ("xxxxl", "4xl"),
            ("5xl",),
        )
    )
    for name in names
}
_UNITS = {"cm": 1e1, "m": 1e3, "kg": 1e3, "cl": 1e1, "l": 1e3, "gb": 1e3, "tb": 1e6}


class Family(Model):
    needs = (("family_id", "title"),)
    finds_substitutes = True

    def build(self, shop: Shop, built: Mapping[str, Candidates], sources: Dataset) -> Dataset:
        members = shop.engine.apply(_members, shop.products, to="family")
        return shop.engine.apply(_nearest, members, to="key", length=self.candidates)


def _members(products: pl.DataFrame) -> pl.DataFrame:
    return products.filter(pl.col("family_size") > 1).select(
        "item",
        "family",
        "adult",
        "recommendable",
        "popularity",
        colour=pl.col("folded_colour").fill_null(""),
        size=pl.col("folded_size").fill_null(""),
    )


def _size_steps(sizes: pl.Series) -> pl.DataFrame:
    """Number the sizes in their natural order: S before M, 9.5 before 10, 750 ml before 1 l."""
    size = pl.col("size")
    numbers = size.str.replace_all(",", ".").str.extract_all(r"[0-9]+(?:\.[0-9]+)?")
    unit = size.str.extract(r"[0-9] ?([a-z]+)$").replace_strict(_UNITS, default=1.0)
    order = (
        size.replace_strict(_LETTER_SIZES, default=None),
        numbers.cast(pl.List(pl.Float64)) * unit,
        size,
    )
    return sizes.unique().to_frame().sort(order, nulls_last=True).with_row_index("step")


def _nearest(members: pl.DataFrame, length: int) -> pl.DataFrame:
    members = (
        members.join(_size_steps(members["size"]), on="size")
        .with_columns(pl.col("colour").rank("dense"))
        .sort("family", "colour", "step", "item")
        .with_columns(pl.col("step").rank("dense").over("family").cast(pl.Int32))
    )
    items = frozen(members["item"])
    order = best_first(items, frozen(members["popularity"]))
    local = np.empty(len(items), np.int32)
    local[order] = np.arange(len(items))
    columns = members.select("family", "colour", "step", "adult", "recommendable", local=local)
    records = frozen(columns.to_numpy(structured=True))
    lists = best_lists(
        _score,
        len(items),
        length,
        records,
        scratch=lambda: (np.empty(2 * REACH, np.int64),),
        names=items[order],
    )
    return lists.table(members["item"])


@kernel
def _score(first_row: int, best: Array, counts: Array, members: Array, keys: Array) -> None:
    for row in range(len(counts)):
        position, count = first_row + row, 0
        viewed = members[position]
        for direction in (-1, 1):
            for reach in range(1, REACH + 1):
                at = position + direction * reach
                if not 0 <= at < len(members) or members[at].family != viewed.family:
                    break
                other = members[at]
                steps = abs(other.step - viewed.step)
                distance = (other.colour != viewed.colour) + (steps > 0) + steps / (steps + 1)
                keys[count] = pack(1 / (1 + distance), other.local)
                count += may_show(viewed, other)
        counts[row] = keep_best(keys, count, best[row])
