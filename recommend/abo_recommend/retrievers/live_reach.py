"""The limit on how many pages a live signal brings one product to."""

from abo_core.domain.variety import TOP_PLACES
from abo_recommend.entries import unpacked
from abo_recommend.retrievers import Page


def may_lift(page: Page, item: int, is_within_reach: bool) -> bool:
    """Say whether a live signal may add to the product's score on this page.

    `is_within_reach` says that the page is among the generation's `live_pages` for that signal.
    """
    if is_within_reach and item not in page.generation.build.best_sellers:
        return True
    return item in unpacked(page.row)["item"][:TOP_PLACES].tolist()
