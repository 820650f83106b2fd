"""Comparing each product's vector with those in the clusters that it probes."""

from typing import NamedTuple

import numpy as np
import polars as pl

from abo_core.compute.arrays import flat, frozen, offsets_of
from abo_core.compute.jit import Array, vectorised
from abo_core.compute.top import best_lists, keep_best, pack
from abo_core.domain.eligibility import may_show
from abo_training.models.factors.bpr import dot


class Vectors(NamedTuple):
    items: Array
    matrix: Array

    @staticmethod
    def of(table: pl.DataFrame, dimensions: int) -> "Vectors":
        matrix = frozen(flat(table["embedding"])).reshape(table.height, dimensions)
        return Vectors(frozen(table["item"]), matrix)


class _Probes(NamedTuple):
    offsets: Array  # of each source's clusters
    clusters: Array
    member_offsets: Array  # of each cluster's members


def nearest_products(
    sources: Vectors,
    probed: pl.Series,
    members: Vectors,
    cluster_sizes: Array,
    item_features: Array,
    usual_distance: float,
    k: int,
) -> pl.DataFrame:
    """Return each source's `k` nearest members, which are given in the order of their clusters.

    A score is 1 / (1 + cosine distance / `usual_distance`).
    """

    def scratch() -> tuple[Array, ...]:
        return (np.empty(len(members.items), np.int64),)

    clusters = frozen(flat(probed), np.int32)
    probes = _Probes(offsets_of(probed.list.len()), clusters, offsets_of(cluster_sizes))
    arguments = sources, probes, members, item_features, usual_distance
    lists = best_lists(_search, len(sources.items), k, *arguments, scratch=scratch)
    return lists.table(pl.Series(sources.items))


@vectorised
def _search(
    first: int,
    best: Array,
    counts: Array,
    sources: Vectors,
    probes: _Probes,
    members: Vectors,
    item_features: Array,
    usual_distance: float,
    keys: Array,
) -> None:
    for row in range(len(counts)):
        source, count = first + row, 0
        item, vector = sources.items[source], sources.matrix[source]
        for cluster in probes.clusters[probes.offsets[source] : probes.offsets[source + 1]]:
            for at in range(probes.member_offsets[cluster], probes.member_offsets[cluster + 1]):
                other = members.items[at]
                if other != item and may_show(item_features[item], item_features[other]):
                    distance = max(1.0 - dot(vector, members.matrix[at]), 0.0)
                    keys[count] = pack(usual_distance / (usual_distance + distance), other)
                    count += 1
        counts[row] = keep_best(keys, count, best[row])
