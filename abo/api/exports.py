"""What a run holds, as tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from abo.api.arguments import Id, Where, as_id, as_names, settings_for
from abo_core.domain.names import DEFAULT_PLACEMENT, check_placement
from abo_core.errors import AboError, InputError

if TYPE_CHECKING:
    import polars as pl

    from abo_core.settings import Settings
    from abo_core.storage.run import Run

_LISTS_AT_ONCE = 2000


def export(
    out: str | Path | None = None,
    *,
    placement: str | None = None,
    model: str | None = None,
    run: str | None = None,
    families: bool = False,
    limit: int | None = None,
    fields: Sequence[str] = (),
    force: bool = False,
    **where: Unpack[Where],
) -> pl.DataFrame | None:
    """The live run's lists, or one model's candidates. Without `out`, returns them as a table."""
    if model and (placement or families):
        raise InputError("choose a placement or a model, not both; a model has no families")
    import polars as pl

    from abo_core.reader import check_query
    from abo_training.exports import rows as exporting
    from abo_training.exports.files import write_rows

    placement = check_placement(placement or DEFAULT_PLACEMENT)
    check_query([], limit, fields := as_names(fields), None)
    settings = settings_for(where)
    chosen = _run(settings, run)
    if model:
        rows = exporting.model_rows(chosen, model)
    else:
        rows = _as_served(chosen, settings, placement, families, with_rules=not run)
    rows = exporting.dressed(rows, chosen, limit, fields, families)
    if out is None:
        return pl.concat(rows)
    write_rows(rows, str(out), settings.bigquery.project, force)
    return None


def explain(
    item_id: Id, *, placement: str = DEFAULT_PLACEMENT, **where: Unpack[Where]
) -> pl.DataFrame:
    """A product's stored list, with each model's part in each recommendation's weighted sum."""
    import polars as pl

    from abo_training.runs.explain import Explainer

    run, item_id, chosen = (
        _run(settings_for(where), None),
        as_id(item_id),
        check_placement(placement),
    )
    if item_id not in run.item_ids:
        raise InputError(f"no product has the id {item_id!r:.60}")
    explainer = Explainer(run)
    shares = explainer.shares(item_id, "")[chosen]
    entries = explainer.list_under(item_id, chosen, run.manifest.merchandising)
    models = [name for name in run.manifest.sources if any(name in own for own in shares.values())]
    schema = {"recommended_id": pl.String, "score": pl.Float32, "source": pl.String}
    rows = [(*own, *(shares.get(own[0], {}).get(name, 0) for name in models)) for own in entries]
    return pl.DataFrame(rows, schema | dict.fromkeys(models, pl.Float32), orient="row")


def embeddings(*, run: str | None = None, **where: Unpack[Where]) -> pl.DataFrame:
    """The vectors of `factors`. A `context` times another's `product` scores that pair."""
    import polars as pl

    from abo_core.sessions.towers import TOWERS

    if not (chosen := _run(settings_for(where), run)).manifest.has_towers:
        raise InputError("the run has no vectors: build with models.factors.enabled and sessions")
    return chosen.table(TOWERS).cast(pl.List(pl.Float32)).insert_column(0, chosen.item_ids)


def _run(settings: Settings, name: str | None) -> Run:
    from abo_core.storage.run_finder import live_run, named_run

    return (None if name else live_run(settings, required=True)) or named_run(settings, name)


def _as_served(
    run: Run, settings: Settings, placement: str, families: bool, with_rules: bool
) -> Iterator[pl.DataFrame]:
    """Pins and blocks act on lookups, so with those every list is looked up."""
    import polars as pl

    from abo_core.reader import Reader
    from abo_core.storage.control import read_control
    from abo_core.storage.overrides import Overrides
    from abo_core.stores import has_store, open_store
    from abo_training.exports.rows import SCHEMA, placement_rows

    if not has_store(settings):
        yield from placement_rows(run, placement, families)
        return
    with open_store(settings) as store:
        overrides = Overrides.read(store, settings.retailer)
        rules = *run.manifest.merchandising, *settings.merchandising, *overrides.rules
        live = read_control(store, settings.retailer).live
        is_served = with_rules and live.run.run_id == run.manifest.run_id
        if not is_served or all(own.reorders for own in rules):
            yield from placement_rows(run, placement, families, overrides)
            return
        reader = Reader(store, settings.retailer, rules=settings.merchandising)
        ids = (
            run.product_column("family_id").drop_nulls().unique().sort()
            if families
            else run.item_ids
        )
        yield SCHEMA.to_frame()
        for start in range(0, len(ids), _LISTS_AT_ONCE):
            some = ids[start : start + _LISTS_AT_ONCE].to_list()
            answer = reader.lookup(some, placement=placement, family=families)
            results = answer["results"]
            if answer["generation"] != str(live.id) or any(own["fallback"] for own in results):
                raise AboError("the store failed or changed during the export; try again")
            rows = [
                (own["item_id"], item["item_id"], rank, item["score"], item["source"])
                for own in results
                for rank, item in enumerate(own["items"], 1)
            ]
            yield pl.DataFrame(rows, SCHEMA, orient="row")
