"""Searching, and a product's page with the reasons for its lists."""

from collections.abc import Sequence

from flask import Blueprint, render_template, request
from werkzeug import Response

from abo_core.catalog import catalog_of
from abo_core.domain.names import DEFAULT_PLACEMENT, PLACEMENTS
from abo_core.reader import Item
from abo_core.storage.overrides import change_hidden
from abo_serving.console.desk import desk
from abo_serving.console.rule_forms import describe, lines
from abo_serving.console.tiles import Tile, tiles_of

pages = Blueprint("products", __name__)
_FOUND, _TRAIL, _SESSION = 48, 8, 12


@pages.get("/search")
def search() -> str:
    query = request.args.get("q", "")
    ids, total = catalog_of(desk.run.folder).search(query, _FOUND)
    return render_template("search.html", query=query, found=tiles_of(ids), total=total)


@pages.get("/product")
def product() -> str:
    """The products that were clicked on the way here travel in the link, as `seen`."""
    page, reader = request.args.get("id", ""), desk.shop.reader
    trail = [*(own for own in request.args.getlist("seen") if own != page), page][-_TRAIL:]
    answers = {name: reader.lookup([page], placement=name)["results"][0] for name in PLACEMENTS}
    desk.snapshot.lists([page], DEFAULT_PLACEMENT, False)  # which finds a family's member
    shares = desk.explainer.shares(desk.snapshot.speakers.get(page, page), "")
    lists, left_out = {}, {}
    for name, answer in answers.items():
        lists[name] = _explained(page, answer["items"], name)
        for tile in lists[name]:
            tile.shares = shares.get(name, {}).get(tile.item_id, {}) if tile.source != "pin" else {}
        stored = desk.snapshot.lists([page], name, False).get(page, [])
        gone = [own for own, *_ in stored if own not in {tile.item_id for tile in lists[name]}]
        explained = _explained(page, [{"item_id": own, "source": ""} for own in gone], name)
        left_out[name] = [own for own in explained if own.is_hidden or own.rules]
    session = desk.shop.sessions.recommend(trail, limit=_SESSION)["items"] if trail[1:] else []
    return render_template(
        "product.html",
        viewed=tiles_of([page])[0],
        is_fallback=answers[DEFAULT_PLACEMENT]["fallback"],
        lists=lists,
        left_out=left_out,
        trail=trail,
        earlier=tiles_of(trail[:-1]),
        session=_explained(page, session, DEFAULT_PLACEMENT),
    )


@pages.post("/hide")
def hide() -> Response:
    form = request.form
    ids = [*form.getlist("hide"), *lines(form.get("many", ""))]
    change_hidden(desk.context.writable, desk.retailer, ids, form.getlist("unhide"))
    return desk.back()


def _explained(page: str, items: Sequence[Item], placement: str) -> list[Tile]:
    reader, tiles = desk.shop.reader, tiles_of(own["item_id"] for own in items)
    plan, products = reader.merchandiser.plan(desk.snapshot), reader.layer.products
    viewed = products.of_page(desk.snapshot, page)
    found = products.get(desk.snapshot, [own.item_id for own in tiles])
    for tile, item in zip(tiles, items, strict=True):
        tile.source = item["source"]
        if plan and viewed and (other := found.get(tile.item_id)):
            tile.rules = [
                own.name or describe(own)
                for own in plan.fired(viewed, other, placement)
                if own.action != "cap"
            ]
    return tiles
