"""What the console needs of training: `abo_serving.console.workshop.Workshop`, as a module."""

import subprocess
import sys
import threading
from functools import lru_cache
from pathlib import Path

from abo.api.merchandising import rerank_live
from abo_core.errors import AboError
from abo_core.files import remove, write_file
from abo_core.settings import Settings
from abo_core.storage.home import Home
from abo_core.storage.run import Run
from abo_core.storage.run_finder import live_run
from abo_training.experiments import report as reports
from abo_training.runs.explain import Explainer
from abo_training.runs.files import read_weights


@lru_cache(maxsize=2)
def explainer(run: Path) -> Explainer:
    return Explainer(Run(run))


def report(settings: Settings, name: str) -> reports.Report:
    return reports.report(name, [], settings)


def start_reranking(settings: Settings) -> None:
    """In a process of its own, so that lookups go on."""
    remove(_failure(settings))
    command = [sys.executable, "-P", "-m", __name__]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    given = settings.model_dump_json(include={"home", "store", "retailer", "bigtable", "publish"})
    threading.Thread(target=process.communicate, args=[given.encode()], daemon=True).start()


def reranking_failure(settings: Settings) -> str | None:
    return _failure(settings).read_text() if _failure(settings).exists() else None


def _failure(settings: Settings) -> Path:
    return Home(settings.home, settings.retailer).folder / "rerank-failure.txt"


def _rerank(settings: Settings) -> None:
    """Only the console's rules change. What came from the settings stays as the run has it."""
    try:
        if live := live_run(settings, required=True):
            rules = tuple(own for own in live.manifest.merchandising if not own.from_console)
            kept = {"merchandising": rules, "experiment": live.manifest.experiment}
            rerank_live(settings.model_copy(update=kept | {"weights": read_weights(live)}))
    except (AboError, OSError) as error:
        write_file(_failure(settings), str(error).encode())


if __name__ == "__main__":
    _rerank(Settings.model_validate_json(sys.stdin.buffer.read()))
