"""The folders that one training job writes to."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from abo_core.home import Home
from abo_core.run import MANIFEST


@dataclass(frozen=True)
class Workspace:
    run: Path
    scratch: Path


@contextmanager
def workspace(home: Home) -> Iterator[Workspace]:
    """A retailer's jobs take turns, so each can clear away what a killed one left behind."""
    home.runs.mkdir(parents=True, exist_ok=True)
    with (home.folder / "train.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Numbered, so that the newest run sorts last even after the clock was set back.
        earlier = [int(path.name[:6]) for path in home.runs.glob("[0-9]" * 6 + "-*")]
        name = f"{max(earlier, default=0) + 1:06}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
        folders = Workspace(home.runs / name, home.folder / "scratch")
        _clear(folders)
        try:
            yield folders
        finally:
            _clear(folders)


def _clear(folders: Workspace) -> None:
    runs = folders.run.parent.glob("[0-9]" * 6 + "-*")
    for folder in (folders.scratch, *(run for run in runs if not (run / MANIFEST).exists())):
        shutil.rmtree(folder, ignore_errors=True)
