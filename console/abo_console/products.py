"""Searching, and a product's page with the reasons for its lists."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from flask import Blueprint, render_template, request
from werkzeug import Response

from abo_console.request_context import current
from abo_console.rule_forms import describe, lines
from abo_console.tiles import Tile, lists_of, tiles_of
from abo_core.domain.names import DEFAULT_PLACEMENT, PLACEMENTS
from abo_core.storage.overrides import change_hidden
from abo_recommend.pipeline import recommend
from abo_recommend.plans import as_built
from abo_recommend.query import Options, Query
from abo_recommend.rules import rules_that_hold
from abo_training.runs.search import search_of

pages = Blueprint("products", __name__)
_FOUND, _TRAIL, _SESSION = 48, 8, 12


@pages.get("/search")
def search() -> str:
    query = request.args.get("q", "")
    ids, total = search_of(current.run.folder).search(query, _FOUND)
    return render_template("search.html", query=query, found=tiles_of(ids), total=total)


@pages.get("/product")
def product() -> str:
    """The products that were clicked on the way here travel in the link, as `seen`."""
    page, live = request.args.get("id", ""), current.live
    trail = [*(seen for seen in request.args.getlist("seen") if seen != page), page][-_TRAIL:]
    answers = {name: recommend(live, Query([page], Options(name))).as_dict() for name in PLACEMENTS}
    item = live.overlay.resolve(page).item
    shares = current.explainer.shares(live.overlay.item_id(item), "") if item >= 0 else {}
    lists, left_out, unchanged = {}, {}, as_built(live.generation)
    for name, answer in answers.items():
        lists[name] = _explained(page, answer["items"], name)
        for tile in lists[name]:
            tile.shares = shares.get(name, {}).get(tile.item_id, {}) if tile.source != "pin" else {}
        shown = {tile.item_id for tile in lists[name]}
        built = lists_of(unchanged, [page], name).get(page, [])
        gone = [{"item_id": item_id, "source": ""} for item_id in built if item_id not in shown]
        left_out[name] = [
            tile for tile in _explained(page, gone, name) if tile.is_hidden or tile.rules
        ]
    session = recommend(live, Query(trail, Options(limit=_SESSION), is_session=True)).as_dict()
    return render_template(
        "product.html",
        viewed=tiles_of([page])[0],
        is_fallback=answers[DEFAULT_PLACEMENT]["fallback"],
        lists=lists,
        left_out=left_out,
        trail=trail,
        earlier=tiles_of(trail[:-1]),
        session=_explained(page, session["items"] if trail[1:] else [], DEFAULT_PLACEMENT),
    )


@pages.post("/hide")
def hide() -> Response:
    form = request.form
    ids = [*form.getlist("hide"), *lines(form.get("many", ""))]
    change_hidden(current.server.writable, current.retailer, ids, form.getlist("unhide"))
    return current.back()


def _explained(page: str, items: Sequence[Mapping[str, Any]], placement: str) -> list[Tile]:
    overlay, now = current.live.overlay, datetime.now(UTC)
    tiles = tiles_of(item["item_id"] for item in items)
    rules = [
        rule
        for rule in current.live.rules
        if rule.action != "cap" and rule.covers(placement) and rule.is_on(now)
    ]
    holding = rules_that_hold(
        rules, overlay, overlay.resolve(page).item, [overlay.find(tile.item_id) for tile in tiles]
    )
    for tile, item, matched in zip(tiles, items, holding, strict=True):
        tile.source, tile.rules = item["source"], [rule.name or describe(rule) for rule in matched]
    return tiles
