"""Looking at the input as a build would, without building."""

from collections.abc import Callable

import polars as pl
from pydantic import BaseModel

from abo_core.compute.progress import Progress
from abo_core.domain.names import EVENTS, Event
from abo_core.errors import InputError
from abo_core.settings import Settings
from abo_core.settings.home import Home
from abo_training.engines.base import Engine
from abo_training.jobs.inputs import Inputs
from abo_training.jobs.train import make_plan, prepare, read_events
from abo_training.jobs.workspace import passing_home
from abo_training.models import configured_models
from abo_training.preparation.listings import last_rows, load_listing
from abo_training.preparation.notes import as_reading, describe
from abo_training.preparation.reading import EventReader
from abo_training.runs.summary import BuildPlan, Reading


class FoundEvents(BaseModel):
    """What the event files hold, before cleaning."""

    reading: Reading
    kinds: dict[Event, int]
    users: int
    sessions: int
    orders: int


class FoundCatalog(BaseModel):
    reading: Reading
    products: int
    families: int
    hidden: int
    unavailable: int
    with_stock: int  # products whose availability the catalog states


class Checked(BaseModel):
    events: FoundEvents | None = None
    catalog: FoundCatalog | None = None
    plan: BuildPlan | None = None  # None without events


def check(
    inputs: Inputs, settings: Settings, on_read: Callable[[Checked], None], progress: Progress
) -> Checked:
    """Check the input. `on_read` gets what the files hold, even if they prove inconsistent."""
    inputs = inputs.with_archive(Home(settings.home, settings.retailer))
    if not (inputs.events or inputs.catalog):
        raise InputError("nothing to check: give events, a catalog, or both")
    configured_models(settings)
    checked = Checked()
    with passing_home(settings) as temporary_settings:
        engine = inputs.engine(temporary_settings, temporary_settings.home / "scratch")
        progress("Reading", 0)
        if reader := read_events(engine, inputs, temporary_settings) if inputs.events else None:
            checked.events = _found_events(reader)
        if inputs.catalog:
            checked.catalog = _found_catalog(engine, inputs, temporary_settings)
        on_read(checked)
        if reader:
            checked.plan = make_plan(*prepare(reader, inputs, progress)[1:], temporary_settings)
        elif checked.catalog and not checked.catalog.products:
            raise InputError(f"{describe(inputs.catalog)}: the catalog has no products")
    return checked


def _found_events(reader: EventReader) -> FoundEvents:
    engine, actions = reader.engine, reader.actions()
    counts = engine.gather(_count_actions, actions).sum().row(0, named=True)
    sessions = engine.gather(_count, engine.apply(_distinct, actions, to="session", name="session"))
    return FoundEvents(
        reading=as_reading(reader.notes),
        kinds={kind: counts[kind] for kind in EVENTS if counts[kind]},
        users=counts["users"],
        sessions=sum(sessions["count"]),
        orders=counts["orders"],
    )


def _found_catalog(engine: Engine, inputs: Inputs, settings: Settings) -> FoundCatalog:
    listing, reading = load_listing(engine, inputs.catalog, settings)
    listing = engine.apply(_last_rows, listing)
    counts = engine.gather(_count_products, listing).sum().row(0, named=True)
    named = engine.gather(
        _count, engine.apply(_distinct, listing, to="family_id", name="family_id")
    )
    families = counts.pop("alone") + sum(named["count"])
    return FoundCatalog(reading=reading, families=families, **counts)


def _count_actions(actions: pl.DataFrame) -> pl.DataFrame:
    return actions.select(
        users=pl.col("shopper").filter("named").n_unique(),
        orders=pl.struct("shopper", "order").filter(pl.col("order") != 0).n_unique(),
        **{kind: (pl.col("kind") == number).sum() for number, kind in enumerate(EVENTS)},
    ).cast(pl.Int64)


def _last_rows(listing: pl.DataFrame) -> pl.DataFrame:
    return last_rows(listing.lazy()).collect()


def _count_products(listing: pl.DataFrame) -> pl.DataFrame:
    return listing.select(
        products=pl.len(),
        alone=pl.col("family_id").null_count(),
        hidden=pl.col("hidden").sum(),
        with_stock=pl.col("available").count(),
        unavailable=(~pl.col("available")).sum(),
    )


def _distinct(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    return rows.select(pl.col(name).drop_nulls().unique())


def _count(values: pl.DataFrame) -> pl.DataFrame:
    return values.select(count=pl.first().n_unique())
