"""What other shoppers met in the sessions that are most like this one."""

from functools import lru_cache

from abo_recommend.entries import Part, packed, source_number
from abo_recommend.retrievers import Session
from abo_recommend.sessions.neighbours import Neighbours

RETRIEVED, _WEIGHED = 100, 40  # products; the scores of the first so many add up to the weight
_SHRINKAGE = 0.5  # so that one similar session does not count like many
_NO_CROSSING = 2**16
_SOURCE = source_number("similar_sessions")
_search = lru_cache(maxsize=8)(Neighbours)


def similar_sessions(session: Session) -> Part | None:
    generation = session.generation
    if (loaded := generation.sessions()) is None:
        return None
    build, settings = generation.build, generation.session_settings
    # Where a build tests the evidence across departments, only its lists may cross them.
    support = build.rules.cross_category_shoppers if build.category_root is None else _NO_CROSSING
    history = [viewed.item for viewed in session.history]
    search = _search(settings.recent, settings.neighbours)
    items, scores = search.best(loaded.index, session.overlay.catalog, history, RETRIEVED, support)
    total = sum(scores[:_WEIGHED].tolist()) + _SHRINKAGE
    return settings.neighbour_weight / total, packed(items, scores, _SOURCE)
