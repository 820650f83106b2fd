"""What a run holds, as tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from abo.api.arguments import Id, Where, as_id, as_names, settings_for
from abo_core.domain.names import DEFAULT_PLACEMENT, check_placement
from abo_core.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from abo_core.settings import Settings
    from abo_core.storage.run import Run
    from abo_recommend.plans import Context


def export(
    out: str | Path | None = None,
    *,
    placement: str | None = None,
    model: str | None = None,
    run: str | None = None,
    families: bool = False,
    limit: int | None = None,
    offset: int = 0,
    filter: str | None = None,
    category: str | None = None,
    fields: Sequence[str] = (),
    force: bool = False,
    **where: Unpack[Where],
) -> pl.DataFrame | None:
    """Write the live run's lists, or one model's candidates. Without `out`, return a table."""
    if model and (placement or families):
        raise InputError("choose a placement or a model, not both; a model has no families")
    import polars as pl

    from abo_recommend.query import options_of
    from abo_training.exports.files import write_rows
    from abo_training.exports.rows import exported_rows

    options = options_of(
        placement=placement or None,
        limit=limit,
        offset=offset,
        filter=filter,
        category=category,
        fields=as_names(fields),
    )
    settings = settings_for(where)
    with _context(chosen := _run(settings, run), settings) as context:
        if run:
            context = context.with_rules([rule for rule in context.rules if rule.reorders])
        rows = exported_rows(context, chosen, options, model, families)
        if out is None:
            return pl.concat(rows)
        write_rows(rows, str(out), settings.bigquery.project, force)
    return None


def explain(
    item_id: Id, *, placement: str = DEFAULT_PLACEMENT, **where: Unpack[Where]
) -> pl.DataFrame:
    """Return a product's list, with each model's part in each recommendation's weighted sum."""
    import polars as pl

    from abo_recommend.pipeline import recommend
    from abo_recommend.query import Options, Query
    from abo_training.runs.explain import Explainer

    settings, item_id, chosen = settings_for(where), as_id(item_id), check_placement(placement)
    if item_id not in (run := _run(settings, None)).item_ids:
        raise InputError(f"no product has the id {item_id!r:.60}")
    with _context(run, settings) as context:
        items = recommend(context, Query([item_id], Options(chosen))).as_dict()["items"]
    shares = Explainer(run).shares(item_id, "")[chosen]
    models = [
        name for name in run.manifest.sources if any(name in parts for parts in shares.values())
    ]
    schema = {"recommended_id": pl.String, "score": pl.Float32, "source": pl.String}
    rows = [
        (*item.values(), *(shares.get(item["item_id"], {}).get(name, 0) for name in models))
        for item in items
    ]
    return pl.DataFrame(rows, schema | dict.fromkeys(models, pl.Float32), orient="row")


def embeddings(*, run: str | None = None, **where: Unpack[Where]) -> pl.DataFrame:
    """Return the vectors of `factors`. A `context` times another's `product` scores that pair."""
    import polars as pl

    from abo_core.storage.run import TOWERS

    if not (chosen := _run(settings_for(where), run)).manifest.has_towers:
        raise InputError("the run has no vectors: build with models.factors.enabled and sessions")
    return chosen.table(TOWERS).cast(pl.List(pl.Float32)).insert_column(0, chosen.item_ids)


def _run(settings: Settings, name: str | None) -> Run:
    from abo_core.storage.run_finder import live_run, named_run

    return (None if name else live_run(settings, required=True)) or named_run(settings, name)


@contextmanager
def _context(run: Run, settings: Settings) -> Iterator[Context]:
    from abo_core.stores import has_store, open_store
    from abo_recommend.bulk import run_context

    with (
        open_store(settings) if has_store(settings) else nullcontext() as store,
        run_context(run, store, settings) as context,
    ):
        yield context
