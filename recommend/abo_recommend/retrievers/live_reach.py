"""The limit on how many pages a live signal brings one product to."""

from collections.abc import Mapping

from abo_core.domain.variety import TOP_PLACES
from abo_recommend.entries import unpacked
from abo_recommend.retrievers import Page


def may_lift(page: Page, in_reach: Mapping[int, bool]) -> list[bool]:
    """Say for each product whether a live signal may add to its score on this page.

    `in_reach` tells whether the page is among the `live_pages` that the signal has for it.
    """
    best_sellers = page.generation.build.best_sellers
    allowed = [is_in_reach and item not in best_sellers for item, is_in_reach in in_reach.items()]
    if all(allowed):
        return allowed
    leading = unpacked(page.row)["item"][:TOP_PLACES].tolist()
    return [
        is_allowed or item in leading for item, is_allowed in zip(in_reach, allowed, strict=True)
    ]
