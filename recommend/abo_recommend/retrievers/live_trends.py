"""The products that most shoppers have met lately, for pages and for listings."""

import math
from datetime import timedelta
from itertools import compress

import numpy as np

from abo_core.domain.schemas import POPULARITY_HALF_LIFE
from abo_core.domain.variety import lot_of
from abo_recommend.entries import Part, best_score, packed, source_number
from abo_recommend.retrievers import Page
from abo_recommend.retrievers.live_reach import may_lift
from abo_recommend.signals import evidence_of, share_of_evidence
from abo_recommend.table.layout import POPULAR, TRENDING
from abo_recommend.table.orders import TREND_SMOOTHING

_SOURCE = source_number("live_trending")
_POPULARITY_SPAN = timedelta(days=POPULARITY_HALF_LIFE / math.log(2))  # of the events that it sums


def category_trends(page: Page) -> Part | None:
    if page.signals is None or page.viewed.is_family:
        return None
    by_node = page.signals.trends(page.overlay).by_node
    if not by_node or not (
        trends := by_node.get(int((viewed := page.overlay.features(page.viewed.item))["node"]))
    ):
        return None
    if (most := page.generation.live_pages) is not None:
        # Each trend gets its own draw of the category's pages.
        node, starts = int(viewed["node"]), page.generation.table.orders.node_starts
        pages = int(starts[node + 1] - starts[node])
        in_reach = {item: lot_of(page.viewed.item, item) * pages < most for item in trends}
        trends = dict(compress(trends.items(), may_lift(page, in_reach)))
    evidence = evidence_of(viewed)
    scores = [share_of_evidence(shoppers, evidence) for shoppers in trends.values()]
    return best_score(page.row) * page.signals.settings.trending_weight, packed(
        list(trends), scores, _SOURCE
    )


def popular_now(page: Page) -> Part | None:
    """Popularity counts events, so a trend's shoppers are simply added."""
    if page.signals is None or not (trends := page.signals.trends(page.overlay)).items.size:
        return None
    popularity = trends.scores[POPULAR]
    is_notable = trends.are_notable
    sources = np.where(trends.shoppers > popularity, _SOURCE, source_number("popular"))
    return 1, packed(
        trends.items[is_notable], (popularity + trends.shoppers)[is_notable], sources[is_notable]
    )


def rising_now(page: Page) -> Part | None:
    """A product's trend is multiplied by its shoppers over those that its popularity predicts."""
    if page.signals is None or not (trends := page.signals.trends(page.overlay)).items.size:
        return None
    expected = trends.scores[POPULAR] * (page.signals.settings.trending_window / _POPULARITY_SPAN)
    rise = (trends.shoppers + TREND_SMOOTHING) / (expected + TREND_SMOOTHING)
    scores = rise * trends.scores[TRENDING].clip(1)
    return 1, packed(trends.items[rise > 1], scores[rise > 1], _SOURCE)
