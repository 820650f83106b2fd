"""How many shoppers it takes to show that two products do not meet by chance."""

import numpy as np

from abo_core.compute.jit import Array

LEVEL = 0.01
# A shop with less data is judged as if it had this much, since chance cannot be estimated there.
LEAST_PAIRS = 2000


def most_expected(shoppers: Array) -> Array:
    """Return the highest expected co-occurrence count at which so many shoppers are significant.

    This is a one-sided test, with chance co-occurrences taken as Poisson.
    """
    from scipy.special import gammaincinv  # slow to import, and most lookups do without

    return np.asarray(gammaincinv(shoppers, LEVEL))
