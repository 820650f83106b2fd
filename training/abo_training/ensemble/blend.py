"""The weighted sum of the models' shares.

Learnt weights depend on the viewed product's *tier* (how much is known of it) and on the
candidate's *state* (how much it is in demand). Configured weights are the same everywhere.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from abo_core.jit import Array, inlined, kernel
from abo_core.names import Placement
from abo_core.rules import PlacementRules, fits_placement
from abo_training.ensemble.pool import Pool
from abo_training.kernels.arrays import frozen

TIERS, STATES = 5, 7

DEFAULT_WEIGHTS: dict[Placement, dict[str, float]] = {
    "also_viewed": {
        "related": 0.2,
        "order_after_click": 0.05,
        "purchased_together": 0.05,
        "together": 0.2,
        "two_steps": 0.1,
        "three_steps": 0.03,
        "family": 0.1,
        "similar": 0.08,
        "trending": 0.03,
        "creator": 0.04,
        "brand": 0.02,
        "publisher": 0.005,
        "family_leads": 0.04,
        "similar_leads": 0.03,
        "category_leads": 0.01,
        "popular": 0.001,
    },
    "bought_together": {"purchased_together": 0.8, "family_baskets": 0.1},
    "alternatives": {
        "similar": 0.4,
        "related": 0.25,
        "order_after_click": 0.1,
        "family": 0.05,
        "trending": 0.05,
        "creator": 0.05,
        "brand": 0.03,
        "publisher": 0.01,
        "together": 0.02,
    },
}


def uniform_weights(weights: Mapping[str, float], models: Sequence[str]) -> Array:
    """[tier, state, model]"""
    row = np.array([weights.get(name, 0) for name in models], np.float32)
    return frozen(np.tile(row, (TIERS, STATES, 1)))


@inlined
def tier_of(product: Any) -> Any:
    events = product.events
    return np.int64(events > 0) + (events > 3) + (events > 15) + (events > 80)


@inlined
def state_of(product: Any) -> Any:
    demand = product.popularity
    return (
        np.int64(product.events > 0)
        + (demand > 0.25)
        + (demand > 1.5)
        + (demand > 6)
        + (demand > 25)
        + (demand > 100)
    )


@kernel
def blend(pool: Pool, weights: Array, facts: Array, rules: PlacementRules) -> Array:
    """Each candidate's score, which is 0 if it does not belong in the placement."""
    scores = np.zeros(len(pool.others), np.float32)
    for product, item in enumerate(pool.items):
        viewed = facts[item]
        tier = tier_of(viewed)
        for at in range(np.uint64(pool.offsets[product]), np.uint64(pool.offsets[product + 1])):
            other = facts[pool.others[at]]
            if fits_placement(viewed, other, False, rules):
                state, score = np.uint64(state_of(other)), np.float32(0)
                for model in range(np.uint64(weights.shape[2])):
                    score += weights[tier, state, model] * pool.shares[at, model]
                scores[at] = score
    return scores
