"""Finding the run that a command means."""

from pathlib import Path

from abo_core.errors import AboError, InputError
from abo_core.files import children
from abo_core.settings import Settings
from abo_core.settings.home import Home
from abo_core.storage import control
from abo_core.storage.run import Run, finished_runs
from abo_core.stores import has_store, open_store

NEWEST = "newest"


def named_run(settings: Settings, name: str | None) -> Run:
    runs = _runs(settings)
    if not runs:
        raise AboError(
            f"{settings.home} has no run for retailer {settings.retailer!r}: run abo build"
        )
    if name is None or name == NEWEST:
        name = max(runs)
    numbered = {run_id.partition("-")[0].lstrip("0"): run_id for run_id in runs}
    name = name if name in runs else numbered.get(name.lstrip("0"), name)
    if name not in runs:
        raise InputError(f"run {name!r} not found; abo runs lists them, up to {max(runs)}")
    return Run(runs[name])


def live_run(settings: Settings, *, required: bool = False) -> Run | None:
    """Return the live run, or None if nothing is published.

    Unless `required`, also return None if the run's files were removed.
    """
    if not has_store(settings):
        return None
    with open_store(settings) as store:
        live = control.status(store, settings.retailer).live
    if live and (required or live.run_id in _runs(settings)):
        return named_run(settings, live.run_id)
    return None


def run_to_follow(settings: Settings) -> Run | None:
    """Return the live run or, without a store to ask, the newest that passed the gate."""
    if has_store(settings):
        return live_run(settings)
    runs = map(Run, reversed(_runs(settings).values()))
    return next((run for run in runs if run.manifest.verdict.passed), None)


def trained_retailers(settings: Settings) -> list[str]:
    """Return the retailers that have a run in the home."""
    runs = (finished_runs(folder / "runs") for folder in children(settings.home / "retailers"))
    return sorted(Run(folders[-1]).manifest.retailer for folders in runs if folders)


def known_retailers(settings: Settings) -> set[str]:
    """Return the retailers in the store or, without one, those with a run in the home."""
    if not has_store(settings):
        return set(trained_retailers(settings))
    with open_store(settings) as store:
        return set(store.retailers()) or set(trained_retailers(settings))


def _runs(settings: Settings) -> dict[str, Path]:
    return {run.name: run for run in finished_runs(Home(settings.home, settings.retailer).runs)}
