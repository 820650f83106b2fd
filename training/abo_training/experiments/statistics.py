"""Tests and intervals. The unit is the visitor, as one visitor's orders are not independent.

The tests are sequential, so they keep their level however often they are read. Each weighs the
likelihood of the data under a spread of possible effects against that under none. Without an effect
that ratio is a martingale, which passes 1 / p with a probability of at most p, ever.
"""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel
from scipy.optimize import brentq
from scipy.stats import dirichlet_multinomial, multinomial, norm

from abo_core.compute.jit import Array

LEVEL, POWER = 0.05, 0.8
_WINSORISED = 0.01  # of the visitors with a value above 0, and at least five
_SPLIT_PRIOR = 2000  # visitors: a faulty split is expected to be off by a few percent
_Z = float(norm.isf(LEVEL / 2))


class Interval(BaseModel):
    value: float
    low: float
    high: float


def mean_of(values: Array) -> Interval:
    """Return the mean with its confidence interval, which is Wilson's for a proportion."""
    count, mean = len(values), float(values.mean()) if len(values) else 0
    if values.dtype == bool and count:
        centre = (mean + _Z**2 / 2 / count) / (1 + _Z**2 / count)
        half = (
            _Z * math.sqrt(mean * (1 - mean) / count + (_Z / 2 / count) ** 2) / (1 + _Z**2 / count)
        )
        return Interval(value=mean, low=max(0, centre - half), high=centre + half)
    half = _Z * math.sqrt(_variance_of_mean(values))
    return Interval(value=mean, low=max(0, mean - half), high=mean + half)


def winsorised(groups: Sequence[Array]) -> list[Array]:
    """Cap the few largest values over all groups at the next one, so outliers cannot decide."""
    positive = np.sort(np.concatenate([values[values > 0] for values in groups]))
    if groups[0].dtype == bool or not len(positive):
        return list(groups)
    ceiling = positive[max(0, len(positive) - 1 - max(5, int(_WINSORISED * len(positive))))]
    return [np.minimum(values, ceiling) for values in groups]


def lift_of(control: Array, variant: Array, least_lift: float) -> Interval | None:
    """Return the lift as a share of the control, with a confidence sequence for the log ratio."""
    if not (control.any() and variant.any()):
        return None
    ratio = float(variant.mean() / control.mean())
    variance = sum(_variance_of_mean(values) / values.mean() ** 2 for values in (control, variant))
    half = math.sqrt(variance) * _boundary(least_lift**2 / variance, LEVEL) if variance else 0
    low, high = (ratio * math.exp(min(sign * half, 100)) - 1 for sign in (-1, 1))
    return Interval(value=ratio - 1, low=low, high=high)


def p_value(control: Array, variant: Array, least_lift: float) -> float:
    """Return the mixture sequential probability ratio test's p-value for a difference in means.

    The effects that it mixes over are normal, with `least_lift` as their standard deviation.
    """
    if min(len(control), len(variant)) < 2:
        return 1
    mean = (control.sum() + variant.sum()) / (len(control) + len(variant))
    variance = _variance_of_mean(control) + _variance_of_mean(variant)
    # A small group may have no buyer yet, and so no variance of its own.
    pooled = np.concatenate([control, variant]).var() * (1 / len(control) + 1 / len(variant))
    if not (variance := max(variance, pooled)):
        return 1
    scales = np.sqrt([variance, variance + (least_lift * mean) ** 2])
    without, with_effect = norm.logpdf(variant.mean() - control.mean(), scale=scales)
    return math.exp(min(0, without - with_effect))


def ratio_p_value(counts: Sequence[int], shares: Sequence[float]) -> float:
    """Return the sequential test's p-value for visitors being split as they were meant to be."""
    if not (total := sum(counts)):
        return 1
    meant = np.array(shares) / sum(shares)
    as_meant = multinomial.logpmf(counts, total, meant)
    # Half the weight goes to any split at all, so that a gross fault shows among few visitors.
    faulty = [dirichlet_multinomial.logpmf(counts, n * meant, total) for n in (_SPLIT_PRIOR, 2)]
    return math.exp(min(0, as_meant - np.logaddexp(*faulty) + math.log(2)))


def visitors_needed(
    control: Array, lift: float, comparisons: int = 1, ratio: float = 1
) -> int | None:
    """Return the control's size at which one reading finds this lift four times in five.

    The variant has `ratio` times as many visitors.
    """
    if np.count_nonzero(control) < 5:
        return None
    mean, variance = float(control.mean()), float(control.var())
    lifted = min(mean * (1 + lift), 1)
    lifted_variance = lifted * (1 - lifted) if control.dtype == bool else variance * (1 + lift)
    level, margin = LEVEL / comparisons, norm.ppf(POWER)
    information: float = brentq(lambda x: math.sqrt(x) - _boundary(x, level) - margin, 1, 1000)
    return math.ceil(information * (variance + lifted_variance / ratio) / (lift * mean) ** 2)


def _boundary(information: float, level: float) -> float:
    """Return the z-score at which the test rejects.

    `information` is the variance of the effects divided by that of the estimate.
    """
    return math.sqrt((1 + 1 / information) * (math.log1p(information) - 2 * math.log(level)))


def _variance_of_mean(values: Array) -> float:
    return float(values.var(ddof=1) / len(values)) if len(values) > 1 else 0
