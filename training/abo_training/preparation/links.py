"""Finds families of different departments that share more shoppers than chance explains.

If shoppers chose at random, two families would share a number of visits in proportion to each
one's *pairs*: the other products in the visits that hold it.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from abo_core.compute.arrays import flat, frozen, nest, offsets_of
from abo_core.compute.chance import LEAST_PAIRS, most_expected
from abo_core.compute.jit import Array, kernel
from abo_core.compute.top import best_lists, keep_best, pack
from abo_training.engines.base import ADDRESS, Dataset, Engine, Shared
from abo_training.preparation.spread import with_pairs

MOST_LINKS = 200  # per family; those with the most shoppers are kept
# A family with more pairs is judged on a sample of visits, so no best seller fills a partition.
MOST_PAIRS = 200_000
_BUCKETS = 1 << 16  # for sampling; a visit's bucket is its `lot`


def with_links(
    engine: Engine,
    products: Dataset,
    visits: Dataset,
    item_features: Shared,
    size: int,
    today: int,
    least_shoppers: int,
) -> Dataset:
    """Add the column `linked`: the sorted families that each product's family is linked to."""
    baskets = engine.apply(_families_of_visits, visits, item_features=item_features, today=today)
    pairs = engine.apply(_add_up, engine.apply(_count_pairs, baskets, to="item"))
    total = int(engine.gather(_total, pairs)["pairs"].sum())
    weights = engine.share(pairs, size)
    crossing = engine.apply(
        _crossing, baskets, to=ADDRESS, weights=weights, shards=engine.partitions
    )
    links = engine.apply(
        _links,
        crossing,
        engine.positions(),
        weights=weights,
        shards=engine.partitions,
        chance=_Chance(max(total, LEAST_PAIRS), least_shoppers),
    )
    return engine.apply(
        _joined, products, engine.fetch_widely(links, "family", _families, products)
    )


class _Chance(NamedTuple):
    pairs: int  # of all families
    least_shoppers: int


def _families_of_visits(visits: pl.DataFrame, item_features: Shared, today: int) -> pl.DataFrame:
    visits = with_pairs(visits, today)
    items, offsets = frozen(flat(visits["items"])), offsets_of(visits["items"].list.len())
    records = item_features.records
    families, ends = np.empty(len(items), np.int32), np.zeros(visits.height + 1, np.int64)
    crosses, lots = np.zeros(visits.height, bool), frozen(visits["day"], np.int64).copy()
    last_visit = np.full(len(records), -1, np.int32)
    _list_families(offsets, items, records, last_visit, ends, families, crosses, lots)
    return visits.select("shopper").with_columns(
        families=nest(ends, families[: ends[-1]]), crosses=crosses, lot=lots
    )


@kernel
def _list_families(
    offsets: Array,
    items: Array,
    item_features: Array,
    last_visit: Array,
    ends: Array,
    families: Array,
    crosses: Array,
    lots: Array,
) -> None:
    """List each visit's families, whether it crosses departments, and its sampling bucket.

    The bucket (`lots`) depends on the visit's content, as shoppers' hashes must not affect a
    result.
    """
    filled = 0
    for visit in range(len(crosses)):
        department = np.uint64(0)
        for item in items[offsets[visit] : offsets[visit + 1]]:
            product = item_features[item]
            if product.department:
                crosses[visit] |= (department != 0) & (department != product.department)
                department = product.department
            if last_visit[product.family] != visit:
                last_visit[product.family], families[filled] = visit, product.family
                lots[visit] += product.family
                filled += 1
        ends[visit + 1], lots[visit] = filled, (lots[visit] * 2_654_435_761 >> 12) % _BUCKETS


def _count_pairs(baskets: pl.DataFrame) -> pl.DataFrame:
    lengths = frozen(baskets["families"].list.len(), np.int64)
    pairs = np.bincount(frozen(flat(baskets["families"])), np.repeat(lengths - 1, lengths))
    families = np.flatnonzero(pairs).astype(np.int32)
    return pl.DataFrame({"item": families, "pairs": pairs[families].astype(np.int64)})


def _add_up(pairs: pl.DataFrame) -> pl.DataFrame:
    return pairs.group_by("item").sum()


def _total(pairs: pl.DataFrame) -> pl.DataFrame:
    return pairs.select(pl.sum("pairs"))


def _sampled_share(pairs: Array) -> Array:
    return np.asarray(np.ceil(_BUCKETS * np.minimum(1, MOST_PAIRS / pairs.clip(1))) / _BUCKETS)


def _sightings(baskets: pl.DataFrame, weights: Shared) -> pl.DataFrame:
    """Return a row for each `family` in each `visit` that is in that family's sample."""
    lengths = frozen(baskets["families"].list.len())
    families, visits = (
        frozen(flat(baskets["families"])),
        np.repeat(np.arange(len(lengths)), lengths),
    )
    shares = _sampled_share(weights.records["pairs"][families])
    rows = pl.DataFrame({"family": families, "visit": visits})
    return rows.filter(frozen(baskets["lot"])[visits] < shares * _BUCKETS)


def _crossing(baskets: pl.DataFrame, weights: Shared, shards: int) -> pl.DataFrame:
    """Return the visits that cross departments, each with the partitions that need it."""
    baskets = baskets.filter("crosses").drop("crosses")
    if shards == 1:
        return baskets
    wanted = (
        _sightings(baskets, weights)
        .group_by("visit")
        .agg(shard=(pl.col("family") % shards).unique())
    )
    return baskets[wanted["visit"]].with_columns(wanted["shard"].alias(ADDRESS))


def _links(
    baskets: pl.DataFrame, position: pl.DataFrame, weights: Shared, shards: int, chance: _Chance
) -> pl.DataFrame:
    baskets, pairs = baskets.sort("shopper"), frozen(weights.records["pairs"])
    sightings = _sightings(baskets, weights).filter(pl.col("family") % shards == position.item())
    visits = _sorted_by_both(frozen(sightings["family"]), frozen(sightings["visit"]))
    visit_counts = np.bincount(frozen(sightings["family"]))
    sources = np.flatnonzero(visit_counts).astype(np.int32)
    bounds = most_expected(np.arange(visit_counts.max(initial=0) + 1))
    bounds[: chance.least_shoppers] = -1
    source_pairs = pairs[sources]
    arguments = (
        frozen(sources),
        frozen(source_pairs * _sampled_share(source_pairs) / chance.pairs),
        offsets_of(visit_counts[sources]),
        frozen(visits, np.int64),
        frozen(baskets["shopper"].rle_id(), np.int64),
        offsets_of(baskets["families"].list.len()),
        frozen(flat(baskets["families"])),
        pairs,
        frozen(bounds),
    )

    def scratch() -> tuple[Array, ...]:
        most = min(len(pairs), len(arguments[6])) + 1
        return np.zeros((len(pairs), 2), np.int32), np.empty(most, np.int64)

    best = best_lists(_count_shoppers, len(sources), MOST_LINKS, *arguments, scratch=scratch)
    linked = _sorted_by_both(np.repeat(sources, np.diff(best.offsets)), best.others)
    links = pl.DataFrame({"family": sources, "linked": nest(best.offsets, linked)})
    return links.filter(pl.col("linked").list.len() > 0)


def _sorted_by_both(groups: Array, values: Array) -> Array:
    """Return the values, ordered by group and then by value. One packed number sorts fastest."""
    return np.sort(groups.astype(np.int64) << 32 | values).astype(np.int32)


@kernel
def _count_shoppers(
    first_row: int,
    best: Array,
    counts: Array,
    sources: Array,
    shares: Array,
    sighting_offsets: Array,
    sightings: Array,
    shoppers: Array,
    visit_offsets: Array,
    families: Array,
    pairs: Array,
    bounds: Array,
    tallies: Array,
    keys: Array,
) -> None:
    """Count the shoppers that each source family shares with others, and keep its best links.

    `tallies` holds each family's shopper count so far, and its last shopper, numbered from 1.
    """
    for row in range(len(counts)):
        source, touched = first_row + row, 0
        for visit in sightings[sighting_offsets[source] : sighting_offsets[source + 1]]:
            for other in families[visit_offsets[visit] : visit_offsets[visit + 1]]:
                keys[touched] = other
                touched += tallies[other, 0] == 0
                tallies[other, 0] += tallies[other, 1] != shoppers[visit] + 1
                tallies[other, 1] = shoppers[visit] + 1
        kept = 0
        for at in range(touched):
            other = keys[at]
            met, tallies[other, 0], tallies[other, 1] = tallies[other, 0], 0, 0
            keys[kept] = pack(met, other)
            kept += (other != sources[source]) & (shares[source] * pairs[other] <= bounds[met])
        counts[row] = keep_best(keys, kept, best[row])


def _families(products: pl.DataFrame) -> pl.DataFrame:
    return products.select("family")


def _joined(products: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    rows = products.join(links.select("family", "linked"), "family", "left", maintain_order="left")
    return rows.with_columns(pl.col("linked").fill_null([]))
