"""What a session's lists, similar sessions, factor model and own products propose together."""

import numpy as np

from abo_recommend.entries import Part
from abo_recommend.retrievers import Session
from abo_recommend.sessions.blend import Clicks


def session_blend(session: Session) -> Part:
    history = [
        (item, 0, 0) if is_family else (item, *session.trail[asked])
        for asked, item, is_family in session.history
    ]
    clicks = Clicks(history, session.lists, np.array(sorted(session.excluded), np.int64))
    return 1, session.generation.session_blend().ranked(session.overlay.catalog, clicks).tobytes()
