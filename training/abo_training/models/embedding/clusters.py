"""Spherical k-means, which divides the vectors so that a search can skip most of them."""

import numpy as np

from abo_core.compute.arrays import Lists, frozen
from abo_core.compute.jit import Array, vectorised
from abo_core.compute.top import best_lists, keep_best, pack
from abo_training.models.factors.bpr import dot

_ROUNDS = 5


def fit_centres(sample: Array, count: int) -> Array:
    """Return at most `count` centres. The sample's first rows are the starting points."""
    centres = sample[:count].copy()
    for _ in range(_ROUNDS):
        sums = np.zeros_like(centres)
        for vector, cluster in zip(sample, nearest_centres(sample, centres, 1).others, strict=True):
            sums[cluster] += vector
        norms = np.linalg.norm(sums, axis=1, keepdims=True)
        centres = np.divide(sums, norms, out=centres, where=norms > 0)
    return centres


def nearest_centres(vectors: Array, centres: Array, k: int) -> Lists:
    def scratch() -> tuple[Array, ...]:
        return (np.empty(len(centres), np.int64),)

    return best_lists(_nearest, len(vectors), k, frozen(vectors), frozen(centres), scratch=scratch)


@vectorised
def _nearest(
    first: int, best: Array, counts: Array, vectors: Array, centres: Array, keys: Array
) -> None:
    for row in range(len(counts)):
        for cluster in range(len(centres)):
            # Keys take no negative score.
            keys[cluster] = pack(2 + dot(vectors[first + row], centres[cluster]), cluster)
        counts[row] = keep_best(keys, len(centres), best[row])
