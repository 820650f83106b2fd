"""The Python API, which the CLI calls too.

Each function imports its component when called, so that `abo --help` and lookups start at once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast

from abo.fleet import FleetBuild, build_fleet, publish_fleet, publish_run
from abo.merchandising_api import hidden_ids
from abo.where import Where, settings_by_retailer, settings_for
from abo_core.errors import InputError, needing_extra
from abo_core.names import DEFAULT_PLACEMENT, DEFAULT_RETAILER, PLACEMENTS
from abo_core.progress import Progress, silent

if TYPE_CHECKING:
    import polars as pl

    from abo_core.control import Status
    from abo_core.settings import Settings
    from abo_training.check import Checked
    from abo_training.evaluation.results import Evaluation
    from abo_training.evaluation.sessions import SessionEvaluation
    from abo_training.evaluation.tuning import Tuned
    from abo_training.forget import Forgotten
    from abo_training.job import Inputs
    from abo_training.sources import Source
    from abo_training.summary import Summary


@dataclass(frozen=True)
class Build:
    run_id: str
    summary: Summary
    weights: Mapping[Any, Mapping[str, float]]  # each model's part in each placement's scores
    generation: str | None = None


def build(
    events: Source | None = None,
    catalog: Source | None = None,
    *,
    offers: Source | None = None,
    engine: str | None = None,
    now: datetime | str | None = None,
    force: bool = False,
    max_data_age: timedelta | str | None = None,
    runner: str | None = None,
    progress: Progress = silent,
    on_trained: Callable[[Build], None] = lambda built: None,
    **where: Unpack[Where],
) -> Build | FleetBuild:
    """Train, then publish. `on_trained` sees one shop's run even if it is then held back."""
    from abo_core.stores import open_store

    chosen: dict[str, Any] = {"input__now": now, "engine__name": engine}
    chosen |= {"input__max_data_age": max_data_age, "publish__runner": runner}
    open_store(settings_for(where, **chosen)).close()  # a typo should not cost a training run
    built = _train((events, catalog, offers), where, chosen, force, progress)
    if isinstance(built, FleetBuild):
        return built
    on_trained(built)
    settings = settings_for(where, **chosen)
    return replace(built, generation=publish_run(settings, built.run_id, force, progress))


def train(
    events: Source | None = None,
    catalog: Source | None = None,
    *,
    offers: Source | None = None,
    engine: str | None = None,
    now: datetime | str | None = None,
    progress: Progress = silent,
    **where: Unpack[Where],
) -> Build | FleetBuild:
    """Write a run, or one for each retailer of the input, without publishing."""
    chosen = {"input__now": now, "engine__name": engine}
    return _train((events, catalog, offers), where, chosen, None, progress)


def _train(
    sources: tuple[Source | None, Source | None, Source | None],
    where: Where,
    chosen: Mapping[str, Any],
    force: bool | None,
    progress: Progress,
) -> Build | FleetBuild:
    """A fleet's retailers are published as each is done, unless `force` is None."""
    settings = settings_for(where, **chosen)
    from abo_core.merchandising.overrides import with_stored_rules
    from abo_core.run_finder import quality_to_beat
    from abo_training import pipeline
    from abo_training.fleet.folders import Given
    from abo_training.fleet.members import Fleet, open_fleet
    from abo_training.models import configured_models
    from abo_training.run_files import read_summary

    configured_models(settings)  # first, as a typo should not cost reading the input
    with open_fleet(Given.of(*sources), settings) as found:
        if isinstance(found, Fleet):
            return build_fleet(found, settings_by_retailer(where, **chosen), force, progress)
        run = pipeline.train(
            found, with_stored_rules(settings), quality_to_beat(settings), progress
        )
    return Build(run.manifest.run_id, read_summary(run), run.manifest.weights)


def check(
    events: Source | None = None,
    catalog: Source | None = None,
    *,
    offers: Source | None = None,
    progress: Progress = silent,
    on_read: Callable[[Checked], None] = lambda found: None,
    **where: Unpack[Where],
) -> Checked:
    """What the input holds, and which models would run. Nothing is written."""
    from abo_training import check as checking

    settings, inputs = _one_shop(where, events, catalog, offers)
    return checking.check(inputs, settings, on_read, progress)


def forget_user(user_id: str, **where: Unpack[Where]) -> Forgotten:
    """Leave this user out of caches and all later builds. Returns what remains."""
    from abo_core.home import Home
    from abo_streaming.archive import forget_in_archive
    from abo_training import forget

    settings = settings_for(where)
    forgotten = forget.forget_user(str(user_id), settings)
    forgotten.archive_files_rewritten = forget_in_archive(Home(settings.home, settings.retailer))
    if settings.live.redis:
        with needing_extra("live", "live.redis"):
            from abo_streaming.forget import forget_in_redis
        forget_in_redis(settings)
    forgotten.reached_redis = bool(settings.live.redis)
    return forgotten


def publish(
    run: str | None = None,
    *,
    force: bool = False,
    max_data_age: timedelta | str | None = None,
    runner: str | None = None,
    progress: Progress = silent,
    **where: Unpack[Where],
) -> str | FleetBuild:
    """Make a run live, by default the newest, and return the generation's id.

    In a home of named retailers, with none chosen, the newest run of each.
    """
    from abo_core.run_finder import trained_retailers

    chosen = {"input__max_data_age": max_data_age, "publish__runner": runner}
    settings = settings_for(where, **chosen)
    names = trained_retailers(settings) if settings.retailer == DEFAULT_RETAILER and not run else []
    if names and DEFAULT_RETAILER not in names:
        return publish_fleet(names, settings_by_retailer(where, **chosen), force, progress)
    return publish_run(settings, run, force, progress)


def status(**where: Unpack[Where]) -> Status:
    from abo_core import control

    return _on_store(where, control.status)


def rollback(*, hold: bool = False, **where: Unpack[Where]) -> Status:
    """Return to the previous generation. With `hold`, later runs are held back until `release`."""
    from abo_core import control

    return _on_store(where, control.rollback, hold=hold)


def release(**where: Unpack[Where]) -> Status:
    """End a hold, so that runs are published again."""
    from abo_core import control

    return _on_store(where, control.release)


def show(
    item_id: str,
    *,
    placement: str = DEFAULT_PLACEMENT,
    limit: int | None = None,
    exclude: Iterable[str] = (),
    fields: Sequence[str] = (),
    visitor_id: str | None = None,
    **where: Unpack[Where],
) -> dict[str, Any]:
    """A product's or family's live list, as `GET /v1/recommendations` gives it."""
    from abo_core.reader import only_result
    from abo_core.shop import open_shop

    with open_shop(settings_for(where)) as shop:
        answer = shop.reader.lookup(
            [item_id],
            placement=placement,
            limit=limit,
            visitor=visitor_id,
            **_listed(exclude, fields),
        )
    return only_result(answer)


def recommend_for_session(
    item_ids: Sequence[str],
    *,
    limit: int | None = None,
    exclude: Iterable[str] = (),
    fields: Sequence[str] = (),
    facets: Sequence[str] = (),
    **where: Unpack[Where],
) -> dict[str, Any]:
    """As `POST /v1/recommendations/session`. Each call loads the index; a server does so once."""
    from abo_core.shop import open_shop

    with open_shop(settings_for(where)) as shop:
        shop.sessions.warm_up(wait=None)
        return dict(
            shop.sessions.recommend(
                item_ids, limit=limit, facets=facets, **_listed(exclude, fields)
            )
        )


def export(
    out: str | Path | None = None,
    *,
    placement: str | None = None,
    model: str | None = None,
    run: str | None = None,
    **where: Unpack[Where],
) -> pl.DataFrame | None:
    """The live run's lists, or one model's candidates. Without `out`, returns them as a table."""
    if placement and model:
        raise InputError("choose a placement or a model, not both")
    if placement and placement not in PLACEMENTS:
        raise InputError(f"placement {placement!r}: expected {', '.join(PLACEMENTS)}")
    import polars as pl

    from abo_core.run_finder import live_run, named_run
    from abo_core.stores import has_store
    from abo_training.export import export_rows, write_rows

    settings = settings_for(where)
    chosen = (None if run else live_run(settings, required=True)) or named_run(settings, run)
    hidden = hidden_ids(**where) if has_store(settings) and not model else ()
    rows = export_rows(chosen, placement or DEFAULT_PLACEMENT, model, hidden)
    if out is None:
        return pl.concat(rows)
    write_rows(rows, str(out), settings.bigquery.project)
    return None


def serve(
    host: str | None = None,
    port: int | None = None,
    *,
    workers: int | None = None,
    console: bool = False,
    open_reads: bool | None = None,
    on_ready: Callable[[str], None] = lambda url: None,
    on_console: Callable[[str], None] = lambda link: None,
    **where: Unpack[Where],
) -> None:
    """Answer requests until stopped. `on_ready` gets the address, `on_console` a login link."""
    from abo_serving import server

    settings = settings_for(
        where,
        serve__host=host,
        serve__port=port,
        serve__workers=workers,
        serve__open_reads=open_reads,
    )
    server.serve(settings, on_ready, "abo.workshop" if console else None, on_console)


def evaluate(
    events: Source,
    catalog: Source | None = None,
    *,
    test_days: int | None = None,
    progress: Progress = silent,
    **where: Unpack[Where],
) -> Evaluation:
    """Train without the last days, and score the lists on them. Nothing is published."""
    from abo_training.evaluation import backtest

    settings, inputs = _one_shop(where, events, catalog)
    return backtest.evaluate(inputs, settings, test_days, progress)


def evaluate_sessions(
    events: Source,
    catalog: Source | None = None,
    *,
    test_days: int | None = None,
    progress: Progress = silent,
    **where: Unpack[Where],
) -> SessionEvaluation:
    """Train without the last days, and replay their sessions. Nothing is published."""
    from abo_training.evaluation import sessions

    settings, inputs = _one_shop(where, events, catalog)
    return sessions.evaluate_sessions(inputs, settings, test_days, progress)


def tune(
    events: Source,
    catalog: Source | None = None,
    *,
    out: str | Path = "abo.toml",
    budget: timedelta | str = "10m",
    trials: int | None = None,
    progress: Progress = silent,
    **where: Unpack[Where],
) -> Tuned:
    """Search for better settings and write them to `out`. A second call goes on from the first."""
    from abo_training.evaluation import tuning

    settings, inputs = _one_shop(where, events, catalog)
    return tuning.tune(inputs, settings, Path(out), budget, trials, progress)


def resize(
    *,
    once: bool = False,
    on_change: Callable[[str], None] = lambda line: None,
    **where: Unpack[Where],
) -> None:
    """Keep setting the Bigtable clusters' nodes from their CPU load. `on_change` gets a line."""
    from abo_core.stores import is_bigtable, open_store

    settings = settings_for(where)
    if not is_bigtable(settings):
        raise InputError("only Bigtable is resized: give --store bigtable://project/instance/table")
    with open_store(settings) as store:
        from abo_avalanche.resizer import keep_resizing

        keep_resizing(cast(Any, store), settings.bigtable, once, on_change)


def _one_shop(
    where: Where, events: Source | None, catalog: Source | None, offers: Source | None = None
) -> tuple[Settings, Inputs]:
    from abo_training.fleet.folders import Given
    from abo_training.fleet.members import inputs_of_one

    settings = settings_for(where, engine__name="local")
    return settings, inputs_of_one(Given.of(events, catalog, offers), settings)


def _listed(exclude: Iterable[str], fields: Sequence[str]) -> dict[str, Any]:
    return {
        "exclude": [exclude] if isinstance(exclude, str) else exclude,
        "fields": fields.split(",") if isinstance(fields, str) else fields,
    }


def _on_store(where: Where, action: Callable[..., Status], **options: Any) -> Status:
    from abo_core.stores import open_store

    settings = settings_for(where)
    with open_store(settings) as store:
        return action(store, settings.retailer, **options)
