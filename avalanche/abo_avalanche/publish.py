"""Loading a run into the store and making it live."""

from contextlib import suppress

import polars as pl

from abo_avalanche.gate import require_fit, require_fresh
from abo_avalanche.prune import prune_generations, prune_runs
from abo_avalanche.rows import batches, summarise
from abo_core import control
from abo_core.errors import InputError
from abo_core.home import Home
from abo_core.names import PLACEMENTS
from abo_core.progress import Progress, silent
from abo_core.run import Run
from abo_core.settings import Settings
from abo_core.store_pb2 import Control
from abo_core.stores import Shelf, Store, StoreError
from abo_core.threads import reading_ahead


def publish(
    run: Run, store: Store, settings: Settings, *, force: bool = False, progress: Progress = silent
) -> str:
    """Return the id of the generation that is now live."""
    retailer = settings.retailer
    if run.manifest.retailer != retailer:
        raise InputError(
            f"{run.folder}: a run of retailer {run.manifest.retailer!r}, not {retailer!r}"
        )
    try:
        require_fresh(run, settings.input.max_data_age)
        return str(_replace_live(run, store, force, progress))
    except (FileNotFoundError, PermissionError, pl.exceptions.PolarsError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{run.folder}: cannot read the run: {reason}") from error
    finally:
        # Also after a refusal, or daily builds under a hold would fill the disk. A failure here
        # does not change the outcome, and the next publish prunes again.
        with suppress(StoreError):
            prune_generations(store, retailer)
            prune_runs(store, Home(settings.home, retailer), settings.publish.keep_runs, run)


def _replace_live(run: Run, store: Store, force: bool, progress: Progress) -> int:
    retailer = run.manifest.retailer

    def admit(record: Control) -> None:
        if not force:
            require_fit(run, store, record)

    generation = control.claim(store, retailer, summarise(run.manifest), admit)
    try:
        progress("Publishing", 0.0)
        prune_generations(store, retailer)  # before the load, which then reuses the space
        _load(run, store, generation, progress)
        control.switch(store, retailer, generation)
    except BaseException:
        with suppress(StoreError):
            control.abandon(store, retailer, generation)
        raise
    progress("Publishing", 1.0)
    return generation


def _load(run: Run, store: Store, generation: int, progress: Progress) -> None:
    retailer = run.manifest.retailer
    expected = 1 + run.manifest.counts.products * (1 + len(PLACEMENTS))  # families come on top
    written = 0
    with reading_ahead(batches(run), depth=4) as encoded:
        for batch in encoded:
            control.require_claim(control.read_control(store, retailer), generation)
            shelf = Shelf(retailer, generation, batch.kind)
            store.write(shelf, zip(batch.ids, batch.values, strict=True))
            written += len(batch.ids)
            progress("Publishing", min(written / expected, 0.99))
