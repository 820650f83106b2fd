"""The candidates that the build ranked: for one page, and for all of a cart's."""

from abo_recommend.entries import Part, blend, unpacked
from abo_recommend.retrievers import Page, Session


def stored_candidates(page: Page) -> Part:
    return 1, page.row


def cart_lists(session: Session) -> Part:
    """Every product of a cart counts alike, so what goes with several of them leads."""
    length, lists = session.generation.list_length, session.lists
    sums = (sum(unpacked(entries)["score"][:length].tolist()) or 1 for entries in lists)
    return 1, blend(
        [(1 / len(lists) / total, entries) for total, entries in zip(sums, lists, strict=True)]
    )
