"""Products that were posted after the build, which are newer than any that it knows."""

import numpy as np

from abo_recommend.entries import Part, packed, source_number
from abo_recommend.retrievers import Page

_RETRIEVED = 1000
_SCORE = 2  # the build's newest products have 1
_SOURCE = source_number("new")


def posted_products(page: Page) -> Part:
    first, count = page.overlay.table.info.products, len(page.overlay.new_ids)
    items = np.arange(first + count - 1, first + max(0, count - _RETRIEVED) - 1, -1)
    return 1, packed(items, np.full(len(items), _SCORE), _SOURCE)
