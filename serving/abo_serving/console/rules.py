"""Listing, previewing, saving and removing rules."""

from dataclasses import dataclass
from datetime import UTC, datetime

from flask import Blueprint, redirect, render_template, request
from werkzeug import Response

from abo_core.catalog import catalog_of
from abo_core.domain.names import DEFAULT_PLACEMENT
from abo_core.domain.rules import PAGE_CAP, Rule
from abo_core.errors import InputError
from abo_core.snapshot import Entry
from abo_core.storage.overrides import change_rules
from abo_serving.console.desk import desk
from abo_serving.console.rule_forms import describe, rule_from
from abo_serving.console.tiles import Tile, side_by_side, tiles_of

pages = Blueprint("rules", __name__)
_SAMPLED, _RANKED_AGAIN, _HIDDEN_SHOWN = 300, 4, 60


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
    published, own = desk.snapshot.generation.ranking.merchandising, desk.overrides.rules
    in_force = desk.shop.reader.merchandiser.draft(desk.snapshot)
    return render_template(
        "rules.html",
        own=own,
        built_in=PAGE_CAP,
        configured=[rule for rule in (in_force.rules if in_force else ()) if not rule.from_console],
        is_published={rule for rule in own if rule.reorders}
        == {rule for rule in published if rule.from_console},
        failure=desk.workshop.reranking_failure(desk.settings),
        hidden=tiles_of(sorted(desk.overrides.hidden)[:_HIDDEN_SHOWN]),
        preview=preview,
        problem=problem,
        describe=describe,
        now=datetime.now(UTC),
    ), 400 if problem else 200


@pages.post("/rules")
def save() -> Response:
    rule = rule_from(request.form)
    change_rules(desk.context.writable, desk.retailer, add=[rule])
    return publish() if rule.reorders else desk.back()


@pages.post("/rules/remove")
def remove() -> Response:
    given = request.form.get("rule")
    rules = [
        own for own in desk.overrides.rules if own.model_dump_json(exclude_defaults=True) == given
    ]
    change_rules(desk.context.writable, desk.retailer, remove=rules)
    return publish() if any(own.reorders for own in rules) else desk.back()


@pages.post("/rules/publish")
def publish() -> Response:
    desk.workshop.start_reranking(desk.settings)
    return redirect(desk.link("rules.listing", waiting=1), 303)


def _preview(rule: Rule, page: str) -> Preview:
    """As on a day when the rule is on. Without a page, on a popular one that it changes."""
    draft = rule.model_copy(update={"starts": None, "ends": None})
    snapshot = desk.snapshot
    reader = desk.shop.reader
    placement, products = next(iter(rule.placements), DEFAULT_PLACEMENT), reader.layer.products
    plans = reader.merchandiser.draft(snapshot), reader.merchandiser.draft(snapshot, draft)
    sample = list(
        dict.fromkeys(
            [*rule.pages.item_ids[:_SAMPLED], *catalog_of(desk.run.folder).popular(_SAMPLED)]
        )
    )
    stored = snapshot.lists([*sample, page], placement, False)

    def shown(page: str, entries: list[Entry], with_draft: bool) -> list[str]:
        length = snapshot.generation.list_length
        fillers = () if rule.action == "cap" else None  # which applies caps to a stored list too
        if plan := plans[with_draft]:
            entries = plan.arrange(
                products, snapshot, page, entries, placement, length, (), fillers
            )
        return [own for own, *_ in entries[:length]]

    def is_touched(page: str) -> bool:
        if rule.multiplier == 1:
            return shown(page, stored[page], False) != shown(page, stored[page], True)
        viewed = products.of_page(snapshot, page)
        others = products.get(snapshot, [own for own, *_ in stored[page]])
        plan = plans[True]
        return bool(
            plan
            and viewed
            and any(draft in plan.fired(viewed, own, placement) for own in others.values())
        )

    touched = [own for own in sample if own in stored and is_touched(own)]
    rules = *snapshot.generation.ranking.merchandising, draft
    tried = [page] if page else (touched or sample)[:_RANKED_AGAIN] or [""]
    for page in tried:
        entries = stored.get(page, [])
        before = shown(page, entries, False)
        if rule.reorders:
            entries = desk.explainer.list_under(snapshot.speakers.get(page, page), placement, rules)
        if (after := shown(page, entries, True)) != before:
            break
    sides = side_by_side(tiles_of(before), tiles_of(after))
    return Preview(rule, tiles_of([page])[0], sides, len(stored), len(touched))
