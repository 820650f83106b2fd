"""Which merchandising rules are in force, and their compiled form."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

import numpy as np

from abo_core.compute.arrays import frozen
from abo_core.compute.jit import Array, kernel
from abo_core.domain.filters import (
    AllOf,
    AnyOf,
    Attribute,
    Comparison,
    Condition,
    Not,
    Value,
    one_of,
    parse_filter,
)
from abo_core.domain.rules import PAGE_CAP, Match, RelativeMatch, Rule
from abo_core.settings import BuildInfo
from abo_recommend.conditions import Compiler, Program, holds
from abo_recommend.table.layout import Catalog, product_of
from abo_recommend.table.overlay import Overlay

PIN, BLOCK, BOOST, FAMILY_CAP, BRAND_CAP = range(5)
_MOST_MEMBERS_TRIED = 50  # of a pinned family
_RULE = np.dtype(
    [
        *[(name, "i4") for name in ("action", "pages", "products", "position", "most")],
        *[(name, "i4") for name in ("first_pin", "last_pin")],
        ("factor", "f8"),
    ],
    align=True,
)
_PIN = np.dtype([("item", "i4"), ("for_family", "?")], align=True)


class CompiledRules(NamedTuple):
    """`pages` and `products` of a rule are where its two conditions start in the program."""

    rules: Array  # pins in the order of their positions
    pins: Array
    program: Program
    best_sellers: Array  # in rising order; backfill brings them to no further top places


def shop_rules(
    build: BuildInfo, configured: Sequence[Rule], from_console: Sequence[Rule]
) -> list[Rule]:
    """Return the shop's rules. Configured pins and blocks, if any, replace those of the build."""
    configured = [rule for rule in configured if not rule.reorders]
    built = [
        rule
        for rule in build.merchandising
        if (rule.reorders or not configured) and not rule.from_console and rule != PAGE_CAP
    ]
    rules = [*built, *configured, *from_console]
    needs_cap = build.families_share_pages and not any(rule.caps_every_family for rule in rules)
    return rules + [PAGE_CAP] * needs_cap


def rules_at(moment: datetime, rules: Sequence[Rule], applied: Sequence[Rule] = ()) -> list[Rule]:
    """Return the rules that are on, less the boosts that the stored scores have met already."""
    active = [rule for rule in rules if rule.is_on(moment)]
    for boost in applied:
        if boost in active:
            active.remove(boost)
        else:
            active.append(
                boost.model_copy(update={"action": "boost", "factor": 1 / boost.multiplier})
            )
    return active


def compile_rules(rules: Sequence[Rule], overlay: Overlay) -> CompiledRules:
    """A condition on an attribute that this generation lacks does not hold."""
    compiler, rows, pins = (
        Compiler(overlay.table.info.attributes, is_strict=False),
        [],
        list[tuple[int, bool]](),
    )
    for rule in sorted(rules, key=lambda rule: rule.position if rule.action == "pin" else 0):
        first_pin = len(pins)
        pins += _pinned(rule.products.item_ids, overlay) if rule.action == "pin" else ()
        cap = FAMILY_CAP if rule.per == "family" else BRAND_CAP
        action = {"pin": PIN, "block": BLOCK, "cap": cap}.get(rule.action, BOOST)
        starts = (compiler.add(condition_of(match)) for match in (rule.pages, rule.products))
        rows.append(
            (action, *starts, rule.position, rule.most, first_pin, len(pins), rule.multiplier)
        )
    return CompiledRules(
        frozen(np.array(rows, _RULE)),
        frozen(np.array(pins, _PIN)),
        compiler.program(),
        overlay.best_sellers,
    )


def rules_that_hold(
    rules: Sequence[Rule], overlay: Overlay, page: int, items: Sequence[int]
) -> list[list[Rule]]:
    """Return, for each product, the rules whose conditions it meets on the page."""
    compiler = Compiler(overlay.table.info.attributes, is_strict=False)
    starts = [
        [compiler.add(condition_of(match)) for match in (rule.pages, rule.products)]
        for rule in rules
    ]
    meets = partial(_holds, overlay.catalog, compiler.program(), page)
    active = [
        (rule, products)
        for rule, (pages, products) in zip(rules, starts, strict=True)
        if meets(pages, page)
    ]
    return [[rule for rule, start in active if meets(start, item)] for item in items]


@kernel
def _holds(catalog: Catalog, program: Program, page: int, start: int, item: int) -> bool:
    (_, cells, terms), (_, viewed_cells, viewed_terms) = (
        product_of(catalog, item),
        product_of(catalog, page),
    )
    return holds(program, start, cells, terms, viewed_cells, viewed_terms)


def _pinned(ids: Sequence[str], overlay: Overlay) -> Iterator[tuple[int, bool]]:
    for _, item, is_family in map(overlay.resolve, ids):
        if is_family:
            members = overlay.members(overlay.features(item)["family"])
            yield from ((member, True) for member in members[:_MOST_MEMBERS_TRIED])
        elif item >= 0:
            yield item, False


def condition_of(match: Match) -> Condition:
    parts: list[Condition] = []
    if match.item_ids:
        parts.append(
            AnyOf(tuple(one_of(name, match.item_ids) for name in ("item_id", "family_id")))
        )
    for name, values in (("category", match.categories), ("brand", match.brands)):
        parts += [one_of(name, values)] if values else []
    prices = [
        (operator, (Value(float(bound)),))
        for operator, bound in ((">=", match.min_price), ("<=", match.max_price))
        if bound is not None
    ]
    price, viewed_price = Attribute("price"), Attribute("price", of_viewed=True)
    parts += [Comparison(price, *bound) for bound in prices]
    is_priced = bool(prices)
    if isinstance(match, RelativeMatch):
        for name, is_same in (("category", match.same_category), ("brand", match.same_brand)):
            if is_same is not None:
                parts.append(same_as_viewed(name) if is_same else Not(same_as_viewed(name)))
        for operator, ratio in ((">=", match.min_price_ratio), ("<=", match.max_price_ratio)):
            if ratio is not None:
                parts.append(Comparison(price, operator, Attribute("price", True, ratio)))
                parts.append(Comparison(viewed_price, ">", (Value(0.0),)))
                is_priced = True
    if is_priced:  # catalogs write 0 for a price that they lack
        parts.append(Comparison(price, ">", (Value(0.0),)))
    return AllOf((*parts, parse_filter(match.filter)))


def same_as_viewed(name: str) -> Comparison:
    return Comparison(Attribute(name), "=", Attribute(name, of_viewed=True), is_exact=True)
