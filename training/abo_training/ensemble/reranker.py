"""Boosted trees that multiply the weighted sum of the best candidates by a correction."""

import numpy as np

from abo_core.compute.jit import Array
from abo_training.ensemble.features import shortlist_features
from abo_training.ensemble.pool import Pool
from abo_training.ensemble.tree_arrays import Trees

_SHORTLIST, _SHORTER_LIST = 80, 48
_MANY_PRODUCTS = 100_000  # past which the trees would take a third of a build


def shortlist_length(products: int) -> int:
    return _SHORTLIST if products <= _MANY_PRODUCTS else _SHORTER_LIST


class Reranker(Trees):
    """Trees whose leaves are the logarithms of factors."""

    def factors(self, rows: Array) -> Array:
        return np.asarray(np.exp(self.totals(rows)))

    def correct(self, scores: Array, pool: Pool, item_features: Array) -> None:
        places, rows = shortlist_features(
            pool, scores, item_features, shortlist_length(len(item_features))
        )
        corrected = scores[places] * self.factors(rows)
        scores *= 0.5  # the rest get no correction, and most would get one below 1
        scores[places] = corrected
