"""The buckets of learnt weights: the viewed product's events and the candidate's popularity."""

from typing import Any

import numpy as np

from abo_core.compute.jit import inlined

EVENT_BUCKETS, POPULARITY_BUCKETS = 5, 7


@inlined
def event_bucket(product: Any) -> Any:
    """Return the product's bucket by its number of events, which says how much is known of it."""
    events = product.events
    return np.int64(events > 0) + (events > 3) + (events > 15) + (events > 80)


@inlined
def popularity_bucket(product: Any) -> Any:
    """Return the product's bucket by its popularity."""
    demand = product.popularity
    low = np.int64(product.events > 0) + (demand > 0.25) + (demand > 1.5)
    return low + (demand > 6) + (demand > 25) + (demand > 100)
