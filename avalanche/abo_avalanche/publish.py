"""Loading a run into the store and making it live."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from itertools import chain

from abo_avalanche.claim import abandon, abandoning_on_failure, claim_load, clean_up
from abo_avalanche.load import Load, reading
from abo_avalanche.rate import open_pacer
from abo_avalanche.rows import COMPLETE_KINDS, Encoder
from abo_core.compute.progress import Progress, silent
from abo_core.compute.threads import reading_ahead
from abo_core.errors import AboError, InputError, needing_extra
from abo_core.settings import Settings
from abo_core.storage import control
from abo_core.storage.run import Run
from abo_core.stores import Store

_TABLE_PIECES_AHEAD = 100  # of at most 4 MB


def publish(
    run: Run,
    store: Store,
    settings: Settings,
    *,
    force: bool = False,
    hold: bool = False,
    wait: bool = True,
    progress: Progress = silent,
) -> str:
    """Publish a run and return its generation's id. Without `wait`, Beam may still be loading."""
    retailer = settings.retailer
    if run.manifest.retailer != retailer:
        raise InputError(
            f"{run.folder}: a run of retailer {run.manifest.retailer!r}, not {retailer!r}"
        )
    try:
        load = claim_load(run, store, settings, force, hold)
        with abandoning_on_failure(store, [load]), reading(run):
            progress("Publishing", 0.0)
            if not settings.publish.runner:
                _load_here(load, store, progress)
            elif failures := _load_with_beam([load], store, wait):
                raise failures[retailer]
        progress("Publishing", 1.0)
        return str(load.generation)
    finally:
        clean_up(store, settings, run)


def publish_together(
    runs: Sequence[tuple[Run, Settings]], store: Store, force: bool
) -> dict[str, str | Exception]:
    """Publish several retailers' runs in one Beam job. Return each one's generation or error."""
    results: dict[str, str | Exception] = {}
    loads: list[Load] = []
    with abandoning_on_failure(store, loads):
        for run, settings in runs:
            try:
                loads.append(claim_load(run, store, settings, force))
            except Exception as error:  # one retailer's damaged run must not stop the others
                results[settings.retailer] = error
        failures = _load_with_beam(loads, store, wait=True) if loads else {}
    for load in loads:
        results[load.settings.retailer] = failures.get(load.settings.retailer, str(load.generation))
        if load.settings.retailer in failures:
            abandon(store, load)
    for run, settings in runs:
        clean_up(store, settings, run)
    return results


def make_live(
    run: Run, store: Store, settings: Settings, *, hold: bool = False, progress: Progress = silent
) -> None:
    """Make a run live whatever its age or quality, by a rollback where that is enough."""
    record = control.read_control(store, settings.retailer)
    if run.manifest.run_id == record.live.run.run_id:
        control.cancel_load(store, settings.retailer, hold=hold)
    elif run.manifest.run_id == record.previous.run.run_id:
        control.rollback(store, settings.retailer, hold=hold)
    else:
        any_age = settings.input.model_copy(update={"max_data_age": None})
        settings = settings.model_copy(update={"input": any_age})
        publish(run, store, settings, force=True, hold=hold or record.held, progress=progress)


def _load_with_beam(loads: Sequence[Load], store: Store, wait: bool) -> dict[str, AboError]:
    with needing_extra("gcp", "--runner"):
        from abo_avalanche.beam_job import load_with_beam
    return load_with_beam(loads, store, wait)


def _load_here(load: Load, store: Store, progress: Progress) -> None:
    expected = 1 + load.run.manifest.counts.products * len(COMPLETE_KINDS)  # families come on top
    encoder = Encoder(load.run)
    table, *others = map(encoder.batches, load.files())
    written: Counter[str] = Counter()
    with closing(open_pacer(store, load.settings)) as pacer:
        for sweep in load.sweeps():  # first, so that the load reuses the space
            load.sweep(store, pacer, sweep)
            progress("Removing old generations", 0.0)
        # The product table is slow to encode, so a thread does that while the rest is written.
        with (
            reading_ahead(table, _TABLE_PIECES_AHEAD) as pieces,
            reading_ahead(chain.from_iterable(others), depth=4) as encoded,
        ):
            for batch in chain(encoded, pieces):
                written += load.write(store, pacer, batch)
                progress("Publishing", min(written.total() / expected, 0.99))
    load.finish(store, written)
