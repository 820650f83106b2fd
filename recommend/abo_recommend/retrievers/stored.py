"""The candidates that the build ranked: for one page, and for all of a session's or a cart's."""

from collections.abc import Sequence

from abo_recommend.entries import Part, blend, unpacked
from abo_recommend.retrievers import Page, Session

_DECAY = 0.5  # for each product further back in a session


def stored_candidates(page: Page) -> Part:
    return 1, page.row


def session_lists(session: Session) -> Part:
    decays = [_DECAY**age for age in range(len(session.lists))]
    return session.generation.session_settings.list_weight, _mixed(session, decays)


def cart_lists(session: Session) -> Part:
    """Every product of a cart counts alike, so what goes with several of them leads."""
    return 1, _mixed(session, [1] * len(session.lists))


def _mixed(session: Session, weights: Sequence[float]) -> bytes:
    length, total = session.generation.list_length, sum(weights)
    sums = (sum(unpacked(entries)["score"][:length].tolist()) or 1 for entries in session.lists)
    return blend(
        [
            (weight / total / scores, entries)
            for weight, scores, entries in zip(weights, sums, session.lists, strict=True)
        ]
    )
