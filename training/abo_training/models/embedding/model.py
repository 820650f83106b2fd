"""The nearest products by the cosine of the catalog's `embedding` column.

A small catalog is searched whole. A large one is clustered, and each product travels to the
partitions of its nearest clusters, where it is compared with their members.
"""

import math
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl
from pydantic import Field

from abo_core.compute.arrays import frozen, nest
from abo_core.compute.jit import Array
from abo_training.engines.base import Dataset, Engine, Shared
from abo_training.models.base import ITEM, MAX_CANDIDATES, Candidates, Model
from abo_training.models.embedding.clusters import fit_centres, nearest_centres
from abo_training.models.embedding.search import Vectors, nearest_products
from abo_training.preparation.embeddings import Embeddings
from abo_training.preparation.shop import Shop

CLUSTER_SIZE = 250  # on average
_MOST_CLUSTERS, _MOST_MEMBERS = 4096, 5000
_SAMPLED_PER_CLUSTER, _SAMPLED_FOR_DISTANCE = 16, 1000
# These keep rounding errors from being magnified, and a sharpened score above zero.
_LEAST_DISTANCE, _LEAST_SCORE = 1e-5, 1e-4
_SHUFFLED = ITEM.hash(1)


class _Search(NamedTuple):
    dimensions: int
    usual_distance: float
    candidates: int


class Embedding(Model):
    candidates: int = Field(80, ge=1, le=MAX_CANDIDATES)
    sharpness: float = Field(3, gt=0, le=8, multiple_of=0.25)
    probes: int = Field(20, ge=1, le=200)  # the clusters that each product searches

    needs: ClassVar[tuple[tuple[str, ...], ...]] = (("embedding",),)
    reads_events, finds_substitutes = False, True

    def build(self, shop: Shop, built: Mapping[str, Candidates], sources: Dataset) -> Dataset:
        engine, embeddings, features = shop.engine, shop.embeddings, shop.item_features
        assert embeddings
        table, dimensions = embeddings.table, embeddings.dimensions
        search = _Search(dimensions, _usual_distance(engine, embeddings), self.candidates)
        shown = sum(engine.gather(_count_shown, table, features=features)["count"])
        if shown <= self.probes * CLUSTER_SIZE:
            members = engine.gather(_sample_shown, table, features=features, share=1).sort("item")
            everything = Vectors.of(members, dimensions)
            return engine.apply(
                _search_all, table, members=everything, features=features, search=search
            )
        # Sized by all products, so that few sold-out ones do not draw all to a few partitions.
        count = min(embeddings.count // CLUSTER_SIZE, shown // _SAMPLED_PER_CLUSTER, _MOST_CLUSTERS)
        share = count * _SAMPLED_PER_CLUSTER / shown
        sample = engine.gather(_sample_shown, table, features=features, share=share)
        sample = sample.sort(ITEM.hash(2), ITEM).filter(
            pl.col("embedding").hash().is_first_distinct()
        )
        centres = fit_centres(Vectors.of(sample, dimensions).matrix, count)
        partitions = engine.partitions
        routed = engine.apply(
            _route, table, to="routes", centres=centres, probes=self.probes, partitions=partitions
        )
        found = engine.apply(
            _search_clusters,
            routed,
            engine.positions(),
            to="key",
            partitions=partitions,
            features=features,
            search=search,
        )
        return engine.apply(_merge, found, candidates=self.candidates)


def _usual_distance(engine: Engine, embeddings: Embeddings) -> float:
    """Return the mean cosine distance between two products, in stock or not."""
    share = _SAMPLED_FOR_DISTANCE / embeddings.count
    sample = engine.gather(_sample, embeddings.table, share=share).sort("item")
    mean = Vectors.of(sample, embeddings.dimensions).matrix.mean(axis=0, dtype=np.float64)
    return max(1 - math.fsum(mean * mean), _LEAST_DISTANCE)


def _sample(vectors: pl.DataFrame, share: float) -> pl.DataFrame:
    return vectors.filter((_SHUFFLED / 2.0**64).le(share))


def _is_shown(vectors: pl.DataFrame, features: Shared) -> pl.Series:
    return pl.Series(features.records["recommendable"][frozen(vectors["item"])])


def _count_shown(vectors: pl.DataFrame, features: Shared) -> pl.DataFrame:
    return pl.DataFrame({"count": [_is_shown(vectors, features).sum()]})


def _sample_shown(vectors: pl.DataFrame, features: Shared, share: float) -> pl.DataFrame:
    sample = _sample(vectors, share)
    return sample.filter(_is_shown(sample, features))


def _nearest(
    sources: pl.DataFrame, members: Vectors, sizes: Array, features: Shared, search: _Search
) -> pl.DataFrame:
    dimensions, distance, k = search
    vectors, probed = Vectors.of(sources, dimensions), sources["probed"]
    return nearest_products(vectors, probed, members, sizes, features.records, distance, k)


def _search_all(
    vectors: pl.DataFrame, members: Vectors, features: Shared, search: _Search
) -> pl.DataFrame:
    sources, sizes = vectors.with_columns(probed=pl.lit([0])), np.array([len(members.items)])
    members = Vectors(*map(frozen, members))  # a copy that was sent here is writeable
    return _steepened(_nearest(sources, members, sizes, features, search))


def _route(vectors: pl.DataFrame, centres: Array, probes: int, partitions: int) -> pl.DataFrame:
    nearest = nearest_centres(Vectors.of(vectors, centres.shape[1]).matrix, centres, probes)
    return vectors.with_columns(probed=nest(nearest.offsets, nearest.others)).with_columns(
        cluster=pl.col("probed").list.first(), routes=(pl.col("probed") % partitions).list.unique()
    )


def _search_clusters(
    routed: pl.DataFrame, position: pl.DataFrame, partitions: int, features: Shared, search: _Search
) -> pl.DataFrame:
    here = position.item()
    # Neighbouring sources then read much the same members.
    sources = routed.sort("cluster", "item").with_columns(
        pl.col("probed").list.filter(pl.element() % partitions == here)
    )
    members = sources.filter(_is_shown(sources, features), pl.col("cluster") % partitions == here)
    members = _thinned(members, features.records, search.candidates)
    sizes = np.bincount(frozen(members["cluster"]), minlength=_MOST_CLUSTERS)
    return _nearest(sources, Vectors.of(members, search.dimensions), sizes, features, search)


def _thinned(members: pl.DataFrame, item_features: Array, candidates: int) -> pl.DataFrame:
    """Bound each cluster, as a placeholder image that many share would make the search quadratic.

    Of equal vectors, only the first few can ever be proposed, so the others go first.
    """
    is_adult = item_features["adult"][frozen(members["item"])]
    copies = pl.int_range(pl.len()).over(pl.col("embedding").hash(), "adult")
    members = members.with_columns(adult=is_adult).filter(copies <= candidates)
    return members.filter(_SHUFFLED.rank("ordinal").over("cluster") <= _MOST_MEMBERS)


def _merge(found: pl.DataFrame, candidates: int) -> pl.DataFrame:
    if not found["key"].is_unique().all():
        pairs = found.explode("others", "scores", empty_as_null=False)
        pairs = pairs.sort("key", "scores", "others", descending=[False, True, False])
        found = pairs.group_by("key").agg(pl.col("others", "scores").head(candidates))
    return _steepened(found)


def _steepened(lists: pl.DataFrame) -> pl.DataFrame:
    """Cube the scores, so that they fall along a list about as fast as cosines of texts do."""
    score = pl.element()
    cubed = pl.col("scores").list.eval((score * score * score).clip(_LEAST_SCORE))
    return lists.filter(pl.col("others").list.len() > 0).with_columns(cubed).sort("key")
