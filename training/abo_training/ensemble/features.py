"""The reranker's features for a candidate."""

from typing import Any

import numpy as np

from abo_core.compute.jit import Array, inlined, kernel
from abo_core.compute.top import keep_best, number_of, pack
from abo_training.ensemble.pool import Pool, dense_shares

PAIR_FEATURES = (
    "score",
    "rank",
    "score_to_best",
    "same_family",
    "same_category",
    "same_department",
    "same_colour",
    "same_brand",
    "price_ratio",
    "popularity_ratio",
    "relatives_above",
    "launch_gap",
    "id_gap",  # shops number the products of one range together
)
PRODUCT_FEATURES = ("events", "popularity", "momentum", "sales_share", "last_seen", "first_seen")
_FIXED = len(PAIR_FEATURES) + 2 * len(PRODUCT_FEATURES)


@inlined
def _same(one: Any, other: Any) -> Any:
    return (one == other) & (one != 0)


@inlined
def _describe(product: Any, row: Array, at: int) -> None:
    row[at], row[at + 1] = product.events, product.popularity
    row[at + 2] = (product.recent + 0.5) / (product.popularity + 1)
    row[at + 3] = (product.sales + 0.1) / (product.events + 1)
    row[at + 4], row[at + 5] = product.last_seen, product.first_seen


def shortlist_features(
    pool: Pool, scores: Array, item_features: Array, depth: int
) -> tuple[Array, Array]:
    """Return the pool positions and the features of each product's best `depth` candidates."""
    shares, places = dense_shares(pool), np.empty(len(pool.items) * depth, np.int64)
    features = np.empty((len(places), _FIXED + 2 * shares.shape[1]), np.float32)
    scratch = (
        np.empty(len(scores) + 1, np.int64),
        np.empty(depth, np.int64),
        np.empty(depth, np.int32),
    )
    count = _describe_best(pool, shares, scores, item_features, places, features, *scratch)
    return places[:count], features[:count]


@kernel
def _describe_best(
    pool: Pool,
    shares: Array,
    scores: Array,
    item_features: Array,
    places: Array,
    features: Array,
    keys: Array,
    best: Array,
    families: Array,
) -> int:
    models = shares.shape[1]
    filled = 0
    for product, item in enumerate(pool.items):
        viewed, count = item_features[item], 0
        for at in range(pool.offsets[product], pool.offsets[product + 1]):
            keys[count] = pack(scores[at], at)
            count += scores[at] > 0
        for rank in range(keep_best(keys, count, best)):
            at = places[filled] = number_of(best[rank])
            other, row = item_features[pool.others[at].item], features[filled]
            families[rank], relatives = other.family, 0
            for above in range(rank):
                relatives += families[above] == other.family
            row[0], row[1], row[2] = scores[at], rank, scores[at] / scores[number_of(best[0])]
            row[3] = viewed.family == other.family
            row[4] = _same(viewed.category, other.category)
            row[5] = _same(viewed.department, other.department)
            row[6] = _same(viewed.colour, other.colour)
            row[7] = _same(viewed.brand, other.brand)
            row[8] = other.price / viewed.price if viewed.price > 0 and other.price > 0 else 0
            row[9] = (other.popularity + 0.5) / (viewed.popularity + 0.5)
            row[10], row[11] = relatives, abs(viewed.first_seen - other.first_seen)
            row[12] = abs(item - pool.others[at].item)
            _describe(viewed, row, len(PAIR_FEATURES))
            _describe(other, row, len(PAIR_FEATURES) + len(PRODUCT_FEATURES))
            for model in range(models):
                row[_FIXED + model] = shares[at, model]
                row[_FIXED + models + model] = shares[at, model] * pool.totals[product, model]
            filled += 1
    return filled
