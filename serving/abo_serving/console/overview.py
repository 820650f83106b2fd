"""The shop as a whole: its state, its generations and its experiment."""

from flask import Blueprint, render_template, request
from werkzeug import Response

from abo_core.catalog import catalog_of
from abo_core.domain.names import DEFAULT_PLACEMENT, PLACEMENTS
from abo_core.errors import InputError
from abo_core.snapshot import Snapshot
from abo_core.storage import control
from abo_core.storage.exposures import stored_designs
from abo_core.storage.history import History
from abo_core.storage.home import Home
from abo_serving.console.desk import desk
from abo_serving.console.tiles import side_by_side, tiles_of

pages = Blueprint("overview", __name__)
_POPULAR, _COMPARED, _MOST_CHANGED = 12, 300, 12


@pages.get("/")
def home() -> str:
    catalog = catalog_of(desk.run.folder)
    scored = {
        own.newest_event.date(): own.ndcg
        for own in History.read(desk.context.store, desk.retailer).entries
        if own.ndcg
    }
    return render_template(
        "overview.html",
        manifest=desk.run.manifest,
        recommendable=catalog.recommendable,
        quality=sorted(scored.items())[-60:],
        popular=tiles_of(catalog.popular(_POPULAR)),
    )


@pages.post("/rollback")
def rollback() -> Response:
    if not desk.status.live or request.form.get("generation") != desk.status.live.generation:
        raise InputError("another generation went live since this page was shown")
    control.rollback(desk.context.writable, desk.retailer, hold="hold" in request.form)
    return desk.back()


@pages.post("/release")
def release() -> Response:
    control.release(desk.context.writable, desk.retailer)
    return desk.back()


@pages.get("/compare")
def compare() -> str:
    """The stored lists, before anything that acts at request time."""
    placement, reader = request.args.get("placement", DEFAULT_PLACEMENT), desk.shop.reader
    previous = desk.status.previous and reader.generations.load(
        int(desk.status.previous.generation)
    )
    if not previous or placement not in PLACEMENTS:
        return render_template("compare.html", placement=DEFAULT_PLACEMENT)
    snapshots = Snapshot(desk.retailer, previous, desk.context.store), desk.snapshot
    sample, asked = catalog_of(desk.run.folder).popular(_COMPARED), request.args.get("id")
    old, new = (
        {
            page: [own for own, *_ in entries]
            for page, entries in snapshot.lists([*sample, asked or ""], placement, False).items()
        }
        for snapshot in snapshots
    )
    kept = {
        page: len({*old.get(page, ())} & {*new[page]}) / len(new[page])
        for page in sample
        if new.get(page)
    }
    changed = sorted(
        (page for page in kept if old.get(page) != new[page]), key=lambda page: kept[page]
    )
    page = asked or next(iter(changed or sample), "")
    return render_template(
        "compare.html",
        placement=placement,
        kept=sum(kept.values()) / max(1, len(kept)),
        compared=len(kept),
        differing=len(changed),
        changed=tiles_of(changed[:_MOST_CHANGED]),
        viewed=tiles_of([page])[0],
        sides=side_by_side(
            *(
                tiles_of(own.get(page, ()), at)
                for own, at in zip((old, new), snapshots, strict=True)
            )
        ),
    )


@pages.get("/experiment")
def experiment() -> str:
    names = list(stored_designs(Home(desk.settings.home, desk.retailer)))
    running = desk.snapshot.generation.ranking.experiment
    name = request.args.get("name") or (running.name if running else next(iter(names), None))
    desk.context.exposures.flush()
    report = desk.workshop.report(desk.settings, name) if name else None
    return render_template(
        "experiment.html", report=report, names=names, running=running and running.name
    )
