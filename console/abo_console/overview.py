"""The shop as a whole: its state, its generations and its experiment."""

from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from flask import Blueprint, render_template, request
from werkzeug import Response

from abo_console.request_context import current
from abo_console.tiles import lists_of, side_by_side, tiles_of
from abo_core.domain.names import DEFAULT_PLACEMENT, PLACEMENTS
from abo_core.errors import InputError
from abo_core.settings.home import Home
from abo_core.storage import control
from abo_core.storage.exposures import stored_designs
from abo_core.storage.history import History
from abo_core.stores import Readable
from abo_recommend.generation import Generation
from abo_recommend.plans import as_built
from abo_training.experiments.report import report
from abo_training.runs.search import search_of

pages = Blueprint("overview", __name__)
_POPULAR, _COMPARED, _MOST_CHANGED = 12, 300, 12


@pages.get("/")
def home() -> str:
    catalog = search_of(current.run.folder)
    scored = {
        entry.newest_event.date(): entry.ndcg
        for entry in History.read(current.server.store, current.retailer).entries
        if entry.ndcg
    }
    return render_template(
        "overview.html",
        manifest=current.run.manifest,
        recommendable=catalog.recommendable,
        quality=sorted(scored.items())[-60:],
        popular=tiles_of(catalog.popular(_POPULAR)),
    )


@pages.post("/rollback")
def rollback() -> Response:
    if not current.status.live or request.form.get("generation") != current.status.live.generation:
        raise InputError("another generation went live since this page was shown")
    control.rollback(current.server.writable, current.retailer, hold="hold" in request.form)
    return current.back()


@pages.post("/release")
def release() -> Response:
    control.release(current.server.writable, current.retailer)
    return current.back()


@pages.get("/compare")
def compare() -> str:
    """Compare the lists as they were built, without what has changed since."""
    placement, previous = request.args.get("placement", DEFAULT_PLACEMENT), current.status.previous
    if not previous or placement not in PLACEMENTS:
        return render_template("compare.html", placement=DEFAULT_PLACEMENT)
    earlier = _generation(current.server.store, current.retailer, int(previous.generation))
    contexts = as_built(earlier[0]), as_built(current.live.generation)
    sample, asked = search_of(current.run.folder).popular(_COMPARED), request.args.get("id")
    old, new = (lists_of(context, [*sample, asked or ""], placement) for context in contexts)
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
                tiles_of(lists.get(page, ()), context)
                for lists, context in zip((old, new), contexts, strict=True)
            )
        ),
    )


@lru_cache(maxsize=1)
def _generation(store: Readable, retailer: str, number: int) -> tuple[Generation, object]:
    """Return it with its folder, which is removed once the cache lets go of it."""
    folder = TemporaryDirectory(prefix="abo-")
    return Generation.from_store(store, retailer, number, Path(folder.name)), folder


@pages.get("/experiment")
def experiment() -> str:
    names = list(stored_designs(Home(current.settings.home, current.retailer)))
    running = current.live.generation.build.experiment
    name = request.args.get("name") or (running.name if running else next(iter(names), None))
    current.server.exposures.flush()
    return render_template(
        "experiment.html",
        report=report(name, [], current.settings) if name else None,
        names=names,
        running=running and running.name,
    )
