"""Fitting scikit-learn's boosted trees, and converting them to arrays."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from abo_core.compute.jit import Array
from abo_training.ensemble.tree_arrays import Trees

_BINS = 63


class Boosting(NamedTuple):
    """The hyperparameters of boosted trees."""

    loss: Literal["poisson", "squared_error"]
    trees: int
    depth: int
    learning_rate: float
    least_leaf_rows: int = 100
    regularization: float = 20
    feature_share: float = 0.4  # that each split chooses from


def fit_trees(features: Array, targets: Array, weights: Array, boosting: Boosting) -> Trees:
    # Slow to import, and small shops skip it.
    from sklearn.ensemble import HistGradientBoostingRegressor

    trees = HistGradientBoostingRegressor(
        loss=boosting.loss,
        max_iter=boosting.trees,
        max_depth=boosting.depth,
        learning_rate=boosting.learning_rate,
        min_samples_leaf=boosting.least_leaf_rows,
        l2_regularization=boosting.regularization,
        max_features=boosting.feature_share,
        max_bins=_BINS,
        early_stopping=False,
        random_state=0,
    )
    bins, edges = binned(features)
    # OpenMP threads wait by spinning, which is many times slower while anything else runs.
    with threadpool_limits(1, "openmp"):
        trees.fit(bins, targets, sample_weight=weights)
    return as_arrays(trees, edges)


def binned(features: Array) -> tuple[Array, list[Array]]:
    """Cut each feature at its quantiles. scikit-learn's own cutting is slow on weighted rows."""
    bins, edges = np.empty(features.shape, np.float64, order="F"), []
    for number, values in enumerate(features.T):
        sample = np.sort(values[:: max(1, len(values) // 20_000)])
        above_least = sample[sample > sample[0]]  # most shares are 0, which needs just one bin
        cuts = above_least[:: len(above_least) // (_BINS - 2) + 1]
        edges.append(np.unique(np.append(cuts, sample[0])))
        bins[:, number] = np.searchsorted(edges[-1], values)
    return bins, edges


def as_arrays(trees: Any, edges: Sequence[Array]) -> Trees:
    """Pad scikit-learn's trees to full ones, which need no branch to descend."""
    width = 2**trees.max_depth
    features = np.zeros((trees.n_iter_, width), np.uint8)
    thresholds = np.full(features.shape, np.finfo(np.float32).max, np.float32)
    leaves = np.zeros(features.shape, np.float32)
    for tree, (predictor,) in enumerate(trees._predictors):
        waiting = [(0, 1)]
        while waiting:
            index, place = waiting.pop()
            node = predictor.nodes[index]
            if place >= width:
                leaves[tree, place - width] = node["value"]
            elif node["is_leaf"]:
                waiting.append((index, 2 * place))
            else:
                thresholds[tree, place] = edges[node["feature_idx"]][int(node["num_threshold"])]
                features[tree, place] = node["feature_idx"]
                waiting += [(node["left"], 2 * place), (node["right"], 2 * place + 1)]
    leaves[0] += trees._baseline_prediction.item()
    return Trees(features, thresholds, leaves)
