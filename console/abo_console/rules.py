"""Listing, previewing, saving and removing rules."""

from dataclasses import dataclass
from datetime import UTC, datetime

from flask import Blueprint, render_template, request
from werkzeug import Response

from abo_console.request_context import current
from abo_console.rule_forms import describe, rule_from
from abo_console.tiles import Tile, lists_of, side_by_side, tiles_of
from abo_core.domain.names import DEFAULT_PLACEMENT
from abo_core.domain.rules import PAGE_CAP, Rule
from abo_core.errors import InputError
from abo_core.storage.overrides import change_rules
from abo_recommend.checks import check_rules
from abo_training.runs.search import search_of

pages = Blueprint("rules", __name__)
_SAMPLED, _HIDDEN_SHOWN = 300, 60


@dataclass(frozen=True)
class Preview:
    rule: Rule
    viewed: Tile
    sides: tuple[list[Tile], list[Tile]]
    sampled: int
    touched: int  # of those pages


@pages.get("/rules")
def listing() -> tuple[str, int]:
    """With a draft in the query, also its preview."""
    preview = problem = None
    if "action" in request.args:
        try:
            preview = _preview(rule_from(request.args), request.args.get("page", "").strip())
        except InputError as error:
            problem = str(error).removeprefix("setting ").removeprefix(": ")
    return render_template(
        "rules.html",
        from_console=current.overrides.rules,
        built_in=PAGE_CAP,
        configured=[rule for rule in current.live.rules if not rule.from_console],
        custom_placements=current.live.placements,
        hidden=tiles_of(sorted(current.overrides.hidden)[:_HIDDEN_SHOWN]),
        preview=preview,
        problem=problem,
        describe=describe,
        now=datetime.now(UTC),
    ), 400 if problem else 200


@pages.post("/rules")
def save() -> Response:
    change_rules(current.server.writable, current.retailer, add=[_checked(rule_from(request.form))])
    return current.back()


@pages.post("/rules/remove")
def remove() -> Response:
    given = request.form.get("rule")
    rules = [
        rule
        for rule in current.overrides.rules
        if rule.model_dump_json(exclude_defaults=True) == given
    ]
    change_rules(current.server.writable, current.retailer, remove=rules)
    return current.back()


def _checked(rule: Rule) -> Rule:
    check_rules([rule], current.live.placements, current.live.generation.table.info.attributes)
    return rule


def _preview(rule: Rule, page: str) -> Preview:
    """Show the rule as if it were on. Without a page, take a popular one that it changes."""
    draft, live = _checked(rule).model_copy(update={"starts": None, "ends": None}), current.live
    placement = next(iter(rule.placements), DEFAULT_PLACEMENT)
    popular = search_of(current.run.folder).popular(_SAMPLED)
    sample = list(dict.fromkeys([*rule.pages.item_ids[:_SAMPLED], *popular]))
    before, after = (
        lists_of(context, [*sample, page], placement)
        for context in (live, live.with_rules([*live.rules, draft]))
    )
    sample = [sampled for sampled in sample if sampled in before]
    touched = [sampled for sampled in sample if before[sampled] != after[sampled]]
    page = page or next(iter(touched or sample), "")
    sides = side_by_side(*(tiles_of(lists.get(page, ())) for lists in (before, after)))
    return Preview(rule, tiles_of([page])[0], sides, len(sample), len(touched))
