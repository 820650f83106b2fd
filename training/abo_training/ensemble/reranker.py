"""Boosted trees that multiply the weighted sum of the best candidates by a correction."""

from dataclasses import dataclass

import numpy as np

from abo_core.compute.jit import Array, kernel
from abo_training.ensemble.features import shortlist_features
from abo_training.ensemble.pool import Pool

SHORTLIST = 50
_BLOCK = 64


@dataclass(frozen=True)
class Reranker:
    """Full binary trees, level by level: node `n` has the children `2n` and `2n + 1`."""

    features: Array  # [tree, node]
    thresholds: Array
    leaves: Array  # [tree, leaf]: logarithms of factors

    def factors(self, rows: Array) -> Array:
        totals, nodes = np.zeros(len(rows), np.float32), np.empty(_BLOCK, np.uint32)
        _add_trees(rows, self.features, self.thresholds, self.leaves, totals, nodes)
        return np.asarray(np.exp(totals))

    def correct(self, scores: Array, pool: Pool, item_features: Array) -> None:
        places, rows = shortlist_features(pool, scores, item_features, SHORTLIST)
        corrected = scores[places] * self.factors(rows)
        scores *= 1e-3  # the rest only step in where rules empty the shortlist
        scores[places] = corrected


@kernel
def _add_trees(
    rows: Array, features: Array, thresholds: Array, leaves: Array, totals: Array, nodes: Array
) -> None:
    width = np.uint64(leaves.shape[1])
    for start in range(0, len(rows), _BLOCK):
        # A block of rows descends together, so that no step waits for the one before it.
        block = rows[start : start + _BLOCK]
        for tree in range(len(leaves)):
            feature, threshold = features[tree, 1], thresholds[tree, 1]
            for row in range(len(block)):
                nodes[row] = 2 + (block[row, feature] > threshold)
            level = np.uint64(2)
            while level < width:
                for row in range(len(block)):
                    node = nodes[row]
                    nodes[row] = 2 * node + (
                        block[row, features[tree, node]] > thresholds[tree, node]
                    )
                level += level
            for row in range(len(block)):
                totals[np.uint64(start + row)] += leaves[tree, np.uint64(nodes[row]) - width]
