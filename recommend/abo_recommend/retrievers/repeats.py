"""The session's own earlier products, to which shoppers often return."""

from abo_recommend.entries import Part, packed, source_number
from abo_recommend.retrievers import Session

_DECAY = 0.6  # for each product further back
_SOURCE = source_number("seen_in_session")


def seen_in_session(session: Session) -> Part | None:
    clicks = session.clicks
    earlier = [
        viewed
        for viewed in session.history
        if viewed.item >= 0 and not viewed.is_family and viewed.id != clicks[-1]
    ]
    if not earlier:
        return None
    scores = [_DECAY**age * clicks.count(viewed.id) ** 0.5 for age, viewed in enumerate(earlier)]
    entries = packed([viewed.item for viewed in earlier], scores, _SOURCE)
    return session.generation.session_settings.repeat_weight, entries
