"""The products whose vectors are nearest to the session's, within its departments."""

from abo_core.domain.eligibility import is_near, may_show
from abo_recommend.entries import Part, packed, source_number
from abo_recommend.retrievers import Session
from abo_recommend.sessions.neighbours import history_of
from abo_recommend.sessions.towers import CONTEXT_LENGTH

_RETRIEVED = 40
_SOURCE = source_number("session_factors")


def session_factors(session: Session) -> Part | None:
    loaded, overlay = session.generation.sessions(), session.overlay
    if loaded is None or loaded.towers is None:
        return None
    ids = history_of(session.clicks, CONTEXT_LENGTH)
    context = list(map(overlay.table.item_ids.find, ids))
    items, scores = loaded.towers.nearest(context, _RETRIEVED + len(context))
    known = [overlay.features(viewed.item) for viewed in session.history if viewed.item >= 0]
    fitting = [
        place
        for place, item in enumerate(items.tolist())
        if item not in context and may_show(known[0], other := overlay.features(item))
        if any(is_near(viewed, other) for viewed in known)
    ]
    weight = session.generation.session_settings.factor_weight / (scores[fitting].sum() or 1)
    return float(weight), packed(items[fitting], scores[fitting], _SOURCE)
