"""The weighted sum of the models' shares."""

from collections.abc import Mapping, Sequence

import numpy as np

from abo_core.compute.arrays import frozen
from abo_core.compute.jit import Array, kernel
from abo_core.domain.eligibility import PlacementRules, fits_placement
from abo_training.ensemble.buckets import EVENT_BUCKETS, POPULARITY_BUCKETS, event_bucket
from abo_training.ensemble.pool import Pool
from abo_training.ensemble.substitutes import SAME_CATEGORY, substitute_factor


def uniform_weights(weights: Mapping[str, float], models: Sequence[str]) -> Array:
    """Return the same weights for every bucket, as [event bucket, popularity bucket, model]."""
    row = np.array([weights.get(name, 0) for name in models], np.float32)
    return frozen(np.tile(row, (EVENT_BUCKETS, POPULARITY_BUCKETS, 1)))


def blend(
    pool: Pool, weights: Array, item_features: Array, rules: PlacementRules
) -> tuple[Array, Array]:
    """Return each candidate's score, and the model that contributes most to it.

    The score is 0 if the candidate does not belong in the placement.
    """
    scores, sources = np.zeros(len(pool.others), np.float32), np.zeros(len(pool.others), np.uint32)
    confirmations = np.zeros(len(scores) * rules.substitutes, np.float32)
    _add_votes(
        pool,
        weights.reshape(EVENT_BUCKETS, -1),
        item_features,
        rules,
        scores,
        sources,
        confirmations,
    )
    return scores, sources.astype(np.uint8)


@kernel
def _add_votes(
    pool: Pool,
    weights: Array,
    item_features: Array,
    rules: PlacementRules,
    scores: Array,
    largest: Array,
    confirmations: Array,
) -> None:
    models = pool.totals.shape[1]
    for product, item in enumerate(pool.items):
        viewed = item_features[item]
        bucket_weights = weights[event_bucket(viewed)]
        for at in range(np.uint64(pool.ends[product]), np.uint64(pool.ends[product + 1])):
            vote = pool.votes[at]
            part = bucket_weights[np.uint64(vote.bucket * models + vote.model)] * vote.share
            if rules.substitutes:
                confirmations[vote.place] += vote.share * (
                    pool.follows_shoppers[vote.model] & (part > 0)
                )
                is_kin = pool.others[vote.place].kinship == SAME_CATEGORY
                part *= is_kin | pool.finds_substitutes[vote.model]
            scores[vote.place] += part
            # With the model in its lowest byte, the largest part carries its own source.
            marked = np.float32(part).view(np.uint32) & ~0xFF | vote.model
            largest[vote.place] = max(largest[vote.place], marked)
        for at in range(np.uint64(pool.offsets[product]), np.uint64(pool.offsets[product + 1])):
            scores[at] *= fits_placement(viewed, pool.others[at], False, rules)
            if rules.substitutes and scores[at] > 0:
                scores[at] *= substitute_factor(
                    viewed, item_features[pool.others[at].item], confirmations[at]
                )
