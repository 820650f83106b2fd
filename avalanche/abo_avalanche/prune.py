"""Removing runs that nothing needs any more."""

from pathlib import Path

from abo_core.control import read_control
from abo_core.errors import AboError
from abo_core.files import remove
from abo_core.home import Home
from abo_core.run import MANIFEST, Run, finished_runs
from abo_core.stores import Store


def prune_runs(store: Store, home: Home, keep: int, current: Run) -> None:
    old = finished_runs(home.runs)[:-keep]
    record = read_control(store, home.retailer)
    needed = {
        generation.run.run_id for generation in (record.live, record.previous, record.loading)
    }
    needed.add(current.manifest.run_id)
    for folder in old:
        _remove_run(folder, unless=needed)


def _remove_run(folder: Path, unless: set[str]) -> None:
    try:
        if Run(folder).manifest.run_id in unless:
            return
        (folder / MANIFEST).unlink()  # first, so that half a run never passes for a whole one
    except (AboError, OSError, ValueError):
        return  # another publish removed it, or it is not ours to judge
    remove(folder)
