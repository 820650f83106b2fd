"""How well one product can stand in for another, by their categories, brands and prices."""

from typing import Any

import numpy as np

from abo_core.compute.jit import inlined

SAME_CATEGORY, SIBLING, SAME_DEPARTMENT, UNRELATED = range(4)
_BY_KINSHIP = (1.0, 0.5, 0.3, 0.2)
_SAME_BRAND = 3.0
_CONFIRMATION = 50  # per share of the models that follow shoppers
_OWN_FAMILY = 0.01  # so that its other colours leave the stored row to other products


@inlined
def kinship(viewed: Any, other: Any) -> int:
    """Return how near two categories are. To a product without one, all are the same."""
    if viewed.category == 0 or viewed.category == other.category:
        return SAME_CATEGORY
    is_sibling = viewed.parent != 0 and viewed.parent in (other.parent, other.category)
    if is_sibling or other.parent == viewed.category:
        return SIBLING
    is_near = viewed.department != 0 and viewed.department == other.department
    return SAME_DEPARTMENT if is_near else UNRELATED


@inlined
def substitute_factor(viewed: Any, other: Any, confirmation: float) -> Any:
    """Return what a candidate's score is multiplied by among the `alternatives`.

    `confirmation` is the sum of its shares in the models that follow shoppers.
    """
    factor = _BY_KINSHIP[kinship(viewed, other)] * np.sqrt(1 + _CONFIRMATION * confirmation)
    if viewed.brand != 0 and other.brand != 0:
        factor *= _SAME_BRAND if viewed.brand == other.brand else 1
    elif viewed.brand != other.brand:  # a title often starts with the brand that its row lacks
        factor *= _SAME_BRAND if viewed.first_word == other.first_word else 1
    factor *= _OWN_FAMILY if viewed.family == other.family else 1
    if viewed.price > 0 and other.price > 0:
        factor *= np.sqrt(min(viewed.price, other.price) / max(viewed.price, other.price))
    return factor
