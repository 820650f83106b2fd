"""Boosted trees as arrays, and the kernel that adds up their leaves."""

from typing import NamedTuple

import numpy as np

from abo_core.compute.jit import Array, kernel

_BLOCK = 64


class Trees(NamedTuple):
    """Full binary trees, level by level: node `n` has the children `2n` and `2n + 1`."""

    features: Array  # [tree, node]
    thresholds: Array
    leaves: Array  # [tree, leaf]

    def totals(self, rows: Array) -> Array:
        """Return, for each row of features, the sum of the leaves that it reaches."""
        totals, nodes = np.zeros(len(rows), np.float32), np.empty(_BLOCK, np.uint32)
        _add_trees(rows, self.features, self.thresholds, self.leaves, totals, nodes)
        return totals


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
