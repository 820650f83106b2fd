"""Fitting the network to replayed clicks, by Adam on the softmax's cross-entropy."""

import math
from typing import NamedTuple

import numpy as np

from abo_core.compute.jit import Array
from abo_recommend.sessions.features import FEATURE_NAMES
from abo_recommend.sessions.network import Network, softmax

_UNITS, _EPOCHS, _BATCH, _LEARNING_RATE, _WEIGHT_DECAY = 16, 6, 64, 0.02, 0.05
_LEAST_STEPS = 200


class Examples(NamedTuple):
    """For each click, a sample of its candidates, of which the first is the right answer."""

    features: Array  # [click, candidate, feature]
    weights: Array  # how many candidates each stands for; 0 for padding

    def only(self, chosen: Array) -> "Examples":
        return Examples(self.features[chosen], self.weights[chosen])

    def reciprocal_ranks(self, scores: Array) -> Array:
        return np.asarray(1 / (1 + (self.weights * (scores > scores[:, :1])).sum(1)))


def fit_network(examples: Examples, prior_share: float) -> Network:
    """Fit a network, and then give the weighted sum this share in its logits."""
    clicks, _, width = examples.features.shape
    sample = examples.features[:: clicks // 500 + 1][examples.weights[:: clicks // 500 + 1] > 0]
    mean, spread = sample.mean(0), sample.std(0)
    # A feature that hardly varies here must not have a large effect later.
    scale = (spread > 0) / np.maximum(spread, np.float32(0.25))
    features = examples.features - mean
    features *= scale
    with np.errstate(divide="ignore"):
        offsets = np.log(examples.weights)

    rng = np.random.default_rng(0)
    hidden, output = rng.normal(0, width**-0.5, (width, _UNITS)), rng.normal(0, 0.1, _UNITS)
    first = np.zeros(width), hidden, np.zeros(_UNITS), output
    network = Network(*(values.astype(np.float32) for values in first))
    means, squares = ([np.zeros_like(values) for values in network] for _ in range(2))
    steps = max(_LEAST_STEPS, _EPOCHS * clicks // _BATCH)
    epochs = [rng.permutation(clicks) for _ in range(steps * _BATCH // clicks + 1)]
    batches = np.concatenate(epochs)[: steps * _BATCH].reshape(steps, _BATCH)
    for step, batch in enumerate(batches, 1):
        rate = _LEARNING_RATE * (1 - (step - 1) / steps)
        gradients = _gradients(network, features[batch], offsets[batch])
        for values, gradient, first_moment, second_moment in zip(
            network, gradients, means, squares, strict=True
        ):
            first_moment += 0.1 * (gradient - first_moment)
            second_moment += 0.01 * (gradient**2 - second_moment)
            size = np.sqrt(second_moment / (1 - 0.99**step)) + 1e-7
            values -= rate * (first_moment / (1 - 0.9**step) / size + _WEIGHT_DECAY * values)

    hidden = network.hidden * scale[:, None]  # so that it takes the features as they come
    direct, output = (
        (1 - prior_share) * network.direct * scale,
        (1 - prior_share) * network.output,
    )
    direct[FEATURE_NAMES.index("weighted_sum")] += prior_share * math.log(2)
    return Network(direct, hidden, network.biases - mean @ hidden, output)


def _gradients(network: Network, features: Array, offsets: Array) -> Network:
    rows = features.reshape(offsets.size, -1)
    logits, units = network.forward(rows)
    errors = softmax(logits.reshape(offsets.shape) + offsets)
    errors[:, 0] -= 1
    errors = errors.ravel() / len(offsets)
    through = (units > 0) * errors[:, None]
    return Network(
        errors @ rows,
        rows.T @ through * network.output,
        through.sum(0) * network.output,
        errors @ units,
    )
