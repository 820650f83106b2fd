"""Tests and intervals. The unit is the visitor, as one visitor's orders are not independent."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from pydantic import BaseModel
from scipy.special import chdtrc

from abo_core.jit import Array

LEVEL, POWER = 0.05, 0.8
_TRIMMED = 0.01  # of the visitors with a value above 0, and at least five
_NORMAL = NormalDist()
_Z = _NORMAL.inv_cdf(1 - LEVEL / 2)


class Estimate(BaseModel):
    value: float
    low: float
    high: float


def mean_of(values: Array) -> Estimate:
    """With Wilson's interval for a share."""
    count, mean = len(values), float(values.mean()) if len(values) else 0
    if values.dtype == bool and count:
        centre = (mean + _Z**2 / 2 / count) / (1 + _Z**2 / count)
        half = (
            _Z * math.sqrt(mean * (1 - mean) / count + (_Z / 2 / count) ** 2) / (1 + _Z**2 / count)
        )
        return Estimate(value=mean, low=max(0, centre - half), high=centre + half)
    half = _Z * math.sqrt(_variance_of_mean(values))
    return Estimate(value=mean, low=max(0, mean - half), high=mean + half)


def tamed(groups: Sequence[Array]) -> list[Array]:
    """The few largest values of all groups together are lowered to the next, so cannot decide."""
    positive = np.sort(np.concatenate([own[own > 0] for own in groups]))
    if groups[0].dtype == bool or not len(positive):
        return list(groups)
    ceiling = positive[max(0, len(positive) - 1 - max(5, int(_TRIMMED * len(positive))))]
    return [np.minimum(own, ceiling) for own in groups]


def lift_of(control: Array, variant: Array) -> Estimate | None:
    """As a share of the control, with the interval of the ratio's logarithm."""
    if not (control.any() and variant.any()):
        return None
    ratio = float(variant.mean() / control.mean())
    spread = math.sqrt(sum(_variance_of_mean(own) / own.mean() ** 2 for own in (control, variant)))
    low, high = (ratio * math.exp(sign * _Z * spread) - 1 for sign in (-1, 1))
    return Estimate(value=ratio - 1, low=low, high=high)


def p_value(control: Array, variant: Array) -> float:
    """Pearson's chi-squared test for shares, and Welch's for amounts."""
    if min(len(control), len(variant)) < 2:
        return 1
    if control.dtype == bool:
        share = (control.sum() + variant.sum()) / (len(control) + len(variant))
        variance = share * (1 - share) * (1 / len(control) + 1 / len(variant))
    else:
        variance = _variance_of_mean(control) + _variance_of_mean(variant)
    return float(chdtrc(1, (variant.mean() - control.mean()) ** 2 / variance)) if variance else 1


def ratio_p_value(counts: Sequence[int], shares: Sequence[float]) -> float:
    """Whether visitors are split as they were meant to be."""
    if not sum(counts):
        return 1
    expected = sum(counts) * np.array(shares) / sum(shares)
    return float(chdtrc(len(counts) - 1, ((np.array(counts) - expected) ** 2 / expected).sum()))


def visitors_needed(
    control: Array, lift: float, comparisons: int = 1, ratio: float = 1
) -> int | None:
    """In the control, to find this lift in a variant with `ratio` times as many visitors."""
    if np.count_nonzero(control) < 5:
        return None
    mean, variance = float(control.mean()), float(control.var())
    lifted = min(mean * (1 + lift), 1)
    theirs = lifted * (1 - lifted) if control.dtype == bool else variance * (1 + lift)
    z = _NORMAL.inv_cdf(1 - LEVEL / 2 / comparisons) + _NORMAL.inv_cdf(POWER)
    return math.ceil(z**2 * (variance + theirs / ratio) / (lift * mean) ** 2)


def _variance_of_mean(values: Array) -> float:
    return float(values.var(ddof=1) / len(values)) if len(values) > 1 else 0
