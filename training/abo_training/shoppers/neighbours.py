"""Each product's neighbours for personal lists: four relations, merged into one list."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from abo_core.compute.arrays import Lists, frozen, nest, offsets_of, rows_of
from abo_core.compute.jit import Array, kernel
from abo_core.domain.eligibility import may_meet
from abo_recommend.shoppers.index import MOST_NEIGHBOURS, RELATIONS, codes_of
from abo_training.engines.base import Dataset, Shared
from abo_training.models.base import Candidates
from abo_training.preparation.shop import Shop
from abo_training.shoppers.successions import Successions, with_histories

_SIMILAR = ("similar_title", "similar", "embedding")  # the first that the shop has
_LEAST_SIMILARITY = 0.15  # below it, texts share little but common words
_LENGTHS = {"next": 50, "together": 30, "same_shopper": 40, "similar": 30}
_LENGTHS_WHEN_LARGE = dict.fromkeys(RELATIONS, 20)
_NONE = pl.Schema(
    {"key": pl.Int32(), "others": pl.List(pl.Int32()), "scores": pl.List(pl.Float32())}
)


def neighbours_of(
    shop: Shop, histories: Dataset, built: Mapping[str, Candidates], sources: Dataset, large: bool
) -> Dataset:
    """Return `item`, `others` and `codes` for the sources. `built` holds the shop's own models."""
    lengths, paired = _LENGTHS_WHEN_LARGE if large else _LENGTHS, with_histories(shop, histories)
    models = {
        "next": Successions(candidates=lengths["next"], length_damping=1),
        "same_shopper": Successions(
            candidates=lengths["same_shopper"],
            half_life_days=120,
            length_damping=0.75,
            popularity_damping=0.4,
            later=8,
            earlier=8,
        ),
    }
    counted = shop.engine.side_by_side(
        lambda model: model.build(paired, {}, sources), list(models.values())
    )
    tables = dict(zip(models, counted, strict=True))
    for relation, names in (("together", ["together"]), ("similar", _SIMILAR)):
        if name := next(filter(built.__contains__, names), None):
            tables[relation] = built[name].table
    constants: dict[str, Any] = {
        "names": list(tables),
        "lengths": lengths,
        "item_features": shop.item_features,
    }
    return shop.engine.apply(_merged, sources, shop.products, *tables.values(), **constants)


def _merged(
    sources: pl.DataFrame,
    products: pl.DataFrame,
    *tables: pl.DataFrame,
    names: list[str],
    lengths: Mapping[str, int],
    item_features: Shared,
) -> pl.DataFrame:
    items, records, by_name = (
        frozen(sources["item"].sort()),
        item_features.records,
        dict(zip(names, tables, strict=True)),
    )
    is_source, relations, entries = rows_of(items, len(records)) >= 0, [], 0
    # Having paid for postage says nothing of a shopper's taste.
    is_source[frozen(products["item"].filter(products["is_service"]))] = False
    for name in RELATIONS:
        table = by_name.get(name, _NONE.to_frame())
        table = table.filter(is_source[frozen(table["key"])])
        lists = Lists.of(table.with_columns(pl.col("others", "scores").list.head(lengths[name])))
        if name == "similar":
            weights = 0.3 * lists.scores**2 * (lists.scores >= _LEAST_SIMILARITY)
        else:  # a best seller's counts say less about its buyer
            events = records["events"][frozen(table["key"])] + np.float32(1)
            weights = lists.scores / np.repeat(3 * np.sqrt(events), np.diff(lists.offsets))
        rows = frozen(rows_of(table["key"], len(records))[items])
        relations.append(
            (rows, lists.offsets, frozen(lists.others, np.int32), frozen(codes_of(weights)))
        )
        entries += len(lists.others)
    counts, others, codes = (
        np.zeros(len(items), np.int64),
        np.empty(entries, np.int32),
        np.empty(entries, np.uint32),
    )
    _merge(items, tuple(relations), records, np.full(len(records), -1), counts, others, codes)
    offsets = offsets_of(counts)
    merged = {
        "others": nest(offsets, others[: offsets[-1]]),
        "codes": nest(offsets, codes[: offsets[-1]]),
    }
    return pl.DataFrame({"item": items} | merged)


@kernel
def _merge(
    items: Array,
    relations: tuple[tuple[Array, ...], ...],
    records: Array,
    places: Array,
    counts: Array,
    others: Array,
    codes: Array,
) -> None:
    filled = 0
    for source, item in enumerate(items):
        first = filled
        for number in range(len(relations)):
            rows, offsets, related, related_codes = relations[number]
            row = rows[source]
            for at in range(offsets[max(row, 0)], offsets[row + 1]):  # none for the row -1
                other = related[at]
                if not related_codes[at]:
                    continue
                if records[item].audience and not may_meet(records[item], records[other]):
                    continue
                if places[other] < first:
                    if filled - first == MOST_NEIGHBOURS:
                        continue
                    places[other], others[filled], codes[filled] = filled, other, 0
                    filled += 1
                codes[places[other]] |= related_codes[at] << 8 * number
        counts[source] = filled - first
