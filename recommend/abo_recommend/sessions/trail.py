"""The order of a session's clicks, summed up for each of its newest products."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby, islice, pairwise
from typing import TypeVar

T = TypeVar("T")

# Whether a product came right after, or right before, an earlier visit to the page.
FOLLOWED_PAGE, PRECEDED_PAGE = 1, 2


def trail_of(clicks: Sequence[T], length: int) -> dict[T, tuple[int, int]]:
    """Return the newest different products, newest first, with their visits and the flags above.

    A reload is no further visit.
    """
    steps = [product for product, _ in groupby(reversed(clicks))]
    visits, flags = Counter(steps), dict[T, int]()
    for later, earlier in pairwise(steps[1:]) if steps and visits[steps[0]] > 1 else ():
        if earlier == steps[0]:
            flags[later] = flags.get(later, 0) | FOLLOWED_PAGE
        elif later == steps[0]:
            flags[earlier] = flags.get(earlier, 0) | PRECEDED_PAGE
    newest = islice(visits.items(), length)
    return {product: (count, flags.get(product, 0)) for product, count in newest}
