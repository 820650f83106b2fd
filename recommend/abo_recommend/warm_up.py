"""Loading the kernels before the first lookup needs them."""

from abo_core.domain.eligibility import is_near, may_show
from abo_core.domain.variety import lot_of
from abo_recommend.entries import blend
from abo_recommend.generation import Generation
from abo_recommend.pipeline import recommend
from abo_recommend.plans import as_built
from abo_recommend.query import Options, Query


def warm_up(generation: Generation, with_sessions: bool) -> None:
    """It reads nothing from the store."""
    overlay = (context := as_built(generation)).overlay
    ids = [overlay.item_id(0)] if generation.table.info.products else []
    query = Query(ids, Options(category="warm"), is_session=with_sessions)
    recommend(context, query, store_is_down=True).as_json()
    lot_of(0, 0)
    blend([(0.5, b"")])
    for rule in (is_near, may_show):
        rule(overlay.features(0), overlay.features(0))
