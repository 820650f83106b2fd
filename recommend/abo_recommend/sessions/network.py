"""The learnt blend: a neural network with one hidden layer, and a softmax over the candidates."""

from typing import NamedTuple

import numpy as np

from abo_core.compute.arrays import frozen
from abo_core.compute.jit import Array
from abo_core.settings.build import LearntBlend
from abo_recommend.bundles import require
from abo_recommend.sessions.features import FEATURE_NAMES

_LARGEST_WEIGHT = 1e6  # so that no sum overflows


class Network(NamedTuple):
    """A candidate's logit is `features @ direct + relu(features @ hidden + biases) @ output`."""

    direct: Array
    hidden: Array  # [feature, unit]
    biases: Array
    output: Array

    @staticmethod
    def of(stored: LearntBlend) -> "Network":
        width, units, part = len(FEATURE_NAMES), len(stored.biases), "session weights"
        arrays = [np.array(getattr(stored, name)) for name in Network._fields]
        require(stored.features == FEATURE_NAMES, part)
        require(list(map(len, arrays)) == [width, width * units, units, units], part)
        require(all((abs(values) < _LARGEST_WEIGHT).all() for values in arrays), part)
        arrays[1] = arrays[1].reshape(width, units)
        return Network(*(frozen(values, np.float32) for values in arrays))

    def stored(self) -> LearntBlend:
        arrays = {name: values.ravel().tolist() for name, values in self._asdict().items()}
        return LearntBlend(features=FEATURE_NAMES, **arrays)

    def forward(self, features: Array) -> tuple[Array, Array]:
        """Return each row's logit, and its hidden units."""
        units = features @ self.hidden
        units += self.biases
        np.maximum(units, 0, out=units)
        return units @ self.output + features @ self.direct, units


def softmax(logits: Array) -> Array:
    """Turn logits into chances that add up to 1 along the last axis."""
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(odds / odds.sum(-1, keepdims=True))
