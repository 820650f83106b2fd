"""Business rules: what may be recommended at all, and what may stand on which page."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from abo_core.compute.jit import inlined
from abo_core.domain.names import CATEGORY_SEPARATOR, CHILDREN, UNDERWEAR, Placement
from abo_core.domain.rules import RuleSettings
from abo_core.domain.schemas import folded, folded_category


class PlacementRules(NamedTuple):
    other_families: bool  # never the viewed product's family, and one product of each other
    substitutes: bool  # the viewed product's category comes first, and its family last
    filled: bool
    first_per_family: int = 3  # in the first places


PLACEMENT_RULES: dict[Placement, PlacementRules] = {
    "also_viewed": PlacementRules(other_families=False, substitutes=False, filled=True),
    "bought_together": PlacementRules(other_families=True, substitutes=False, filled=False),
    "alternatives": PlacementRules(
        other_families=False, substitutes=True, filled=True, first_per_family=1
    ),
}


SOLD_OUT = "unavailable"


def reason_left_out(rules: RuleSettings) -> pl.Expr:
    """Return why a product cannot be recommended, or null. `SOLD_OUT` means only stock bars it.

    It reads the catalog's columns, and the flags `is_service_line` and `is_listed`.
    """
    return (
        pl.when("is_service_line")
        .then(pl.lit("service line"))
        .when(~pl.col("is_listed"))
        .then(pl.lit("not in the catalog"))
        .when("hidden")
        .then(pl.lit("hidden or a draft"))
        .when(is_blocked(rules))
        .then(pl.lit("blocked"))
        .when(~pl.col("available"))
        .then(pl.lit(SOLD_OUT))
    )


def is_blocked(rules: RuleSettings) -> pl.Expr:
    """Say whether a product is blocked. Blocking a category blocks those below it too."""
    blocked = pl.any_horizontal(pl.col("item_id", "family_id").is_in(rules.block_items))
    if rules.block_brands:
        brands = folded(pl.lit(pl.Series(rules.block_brands)))
        blocked |= folded(pl.col("brand")).is_in(brands.implode())
    return blocked.fill_null(False) | in_categories(rules.block_categories)


def in_categories(categories: Sequence[str]) -> pl.Expr:
    """Say whether `category` is one of these, or lies below one."""
    path, found = folded(pl.col("category")) + CATEGORY_SEPARATOR, pl.lit(False)
    for category in categories:
        found |= path.str.starts_with(folded_category(category) + CATEGORY_SEPARATOR)
    return found.fill_null(False)


def department_of(root: str) -> pl.Expr:
    """Return the top level of `folded_category`, or the next below a root that most share."""
    path = pl.col("folded_category")
    below = (
        (path + CATEGORY_SEPARATOR).str.strip_prefix(root + CATEGORY_SEPARATOR) if root else path
    )
    return below.str.splitn(CATEGORY_SEPARATOR, 2).struct[0].replace("", None)


@inlined
def may_show(viewed: Any, other: Any) -> Any:
    """Say whether `other` may be shown for `viewed`, by the rule that applies to every list.

    Both are records with `recommendable` and `adult`.
    """
    return other.recommendable & (other.adult == viewed.adult)


@inlined
def may_meet(viewed: Any, other: Any) -> Any:
    """Say whether two records' `audience`s allow one on the other's page without a pin."""
    return (viewed.audience | other.audience) != (CHILDREN | UNDERWEAR)


@inlined
def is_near(viewed: Any, other: Any) -> Any:
    """Say whether two records share a `department` or `family`, so pair without evidence."""
    is_unplaced = (viewed.department == 0) | (other.department == 0)
    return is_unplaced | (viewed.department == other.department) | (viewed.family == other.family)


@inlined
def fits_placement(viewed: Any, other: Any, for_family: bool, rules: PlacementRules) -> Any:
    """Say whether the placement allows `other`'s `family` on `viewed`'s page.

    On a family's page, every member counts as the product itself.
    """
    return (other.family != viewed.family) | (not (rules.other_families | for_family))
