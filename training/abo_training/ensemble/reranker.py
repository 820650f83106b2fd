"""Boosted trees that multiply the weighted sum of the best candidates by a correction."""

import numpy as np

from abo_core.compute.jit import Array
from abo_training.ensemble.features import shortlist_features
from abo_training.ensemble.pool import Pool
from abo_training.ensemble.tree_arrays import Trees

SHORTLIST = 80


class Reranker(Trees):
    """Trees whose leaves are the logarithms of factors."""

    def factors(self, rows: Array) -> Array:
        return np.asarray(np.exp(self.totals(rows)))

    def correct(self, scores: Array, pool: Pool, item_features: Array) -> None:
        places, rows = shortlist_features(pool, scores, item_features, SHORTLIST)
        corrected = scores[places] * self.factors(rows)
        scores *= 0.5  # the rest get no correction, and most would get one below 1
        scores[places] = corrected
