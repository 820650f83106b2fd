"""Caution on the pages of products that few shoppers have met lately.

There, the likeliest next product is some best seller or a chance companion. Shoppers take such a
list for random, so products of the same kind are favoured, and best sellers discounted.
"""

import numpy as np

from abo_core.compute.jit import Array
from abo_training.ensemble.pool import Pool

_HALF_KNOWN = 0.2  # of the popularity of the product that the average event is about
_SAME_KIND_BONUS = 30  # times the cosine, raised to the model's sharpness


def half_known_popularity(item_features: Array) -> float:
    """Return the popularity at which caution is a half."""
    popularity = item_features["popularity"].astype(np.float64)
    return float(_HALF_KNOWN * (popularity**2).sum() / (popularity.sum() or 1)) or 1


def caution(item_features: Array, pages: Array, half_known: float) -> Array:
    """Return, for each page, an exponent from 0 for the best known to 1."""
    return np.asarray(1 / (1 + item_features["popularity"][pages] / half_known))


def same_kind_factors(pool: Pool, model: int, cautions: Array) -> tuple[Array, Array]:
    """Return the places of a text model's candidates in the pool, and their scores' factors."""
    votes = np.flatnonzero(pool.votes["model"] == model)
    pages = np.searchsorted(pool.ends, votes, "right") - 1
    likeness = pool.votes["share"][votes] * pool.totals[pages, model]
    return pool.votes["place"][votes], (1 + _SAME_KIND_BONUS * likeness) ** cautions[pages] ** 3
