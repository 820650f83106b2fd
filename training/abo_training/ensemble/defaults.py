"""The weights that learning starts from."""

from abo_core.domain.names import Placement

DEFAULT_WEIGHTS: dict[Placement, dict[str, float]] = {
    "also_viewed": {
        "related": 0.2,
        "order_after_click": 0.05,
        "purchased_together": 0.05,
        "together": 0.2,
        "lately_together": 0.03,
        "same_shopper": 0.02,
        "similar_title": 0.02,
        "two_steps": 0.1,
        "three_steps": 0.03,
        "family": 0.1,
        "similar": 0.08,
        "embedding": 0.08,
        "trending": 0.03,
        "creator": 0.04,
        "brand": 0.02,
        "publisher": 0.005,
        "family_leads": 0.04,
        "similar_leads": 0.03,
        "category_leads": 0.01,
        "popular": 0.001,
        "factors": 0.05,
    },
    "bought_together": {"purchased_together": 0.8, "family_baskets": 0.1, "basket_factors": 0.05},
    "alternatives": {
        "similar": 0.4,
        "embedding": 0.4,
        "similar_title": 0.05,
        "related": 0.25,
        "order_after_click": 0.1,
        "family": 0.05,
        "trending": 0.05,
        "creator": 0.05,
        "brand": 0.03,
        "publisher": 0.01,
        "together": 0.02,
        "factors": 0.05,
    },
}
