"""Removing runs that nothing needs any more."""

from contextlib import suppress

from abo_core.errors import AboError
from abo_core.files import remove
from abo_core.settings.home import Home
from abo_core.storage.control import read_control
from abo_core.storage.history import History
from abo_core.storage.run import MANIFEST, Run, finished_runs
from abo_core.stores import Store


def prune_runs(store: Store, home: Home, keep: int, current: Run) -> None:
    """Keep the newest runs, those in use, and one of each of the last builds that were live.

    Reranks and held runs therefore never push out a build that a rollback could return to.
    """
    folders = finished_runs(home.runs)
    if len(folders) <= keep:
        return
    builds = {}
    for folder in folders:
        with suppress(AboError, OSError, ValueError):  # it has gone, or is not ours to judge
            builds[folder.name] = Run(folder).manifest.build_id
    record = read_control(store, home.retailer)
    in_use = [
        generation.run.run_id for generation in (record.live, record.previous, record.loading)
    ]
    published = [entry.run_id for entry in History.read(store, home.retailer).entries]
    last_of_build: dict[str, str] = {}
    for run_id in filter(builds.__contains__, [*reversed(published), *in_use]):
        last_of_build.setdefault(builds[run_id], run_id)
    needed = {*in_use, current.manifest.run_id, *list(last_of_build.values())[:keep]}
    for folder in folders[:-keep]:
        if folder.name in builds and folder.name not in needed:
            with suppress(OSError):  # another publish was first
                (folder / MANIFEST).unlink()  # first, so that half a run never passes for a whole
                remove(folder)
