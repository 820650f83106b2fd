"""A retailer's runs, each with what became of it."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from abo_core.settings import Settings
from abo_core.settings.home import Home
from abo_core.storage.control import read_control
from abo_core.storage.history import History
from abo_core.storage.run import Run, finished_runs
from abo_core.stores import has_store, open_store

State = Literal["live", "previous", "loading", "was live", "not published"]


class RunStatus(BaseModel):
    run_id: str
    state: State
    reranked_from: str | None  # the run whose data and models it shares
    created_at: datetime
    newest_event: datetime
    products: int
    recommendable: int
    ndcg: float | None


def list_runs(settings: Settings) -> list[RunStatus]:
    """Return the runs in the home, newest first."""
    states: dict[str, State] = {}
    if has_store(settings):
        with open_store(settings) as store:
            record = read_control(store, settings.retailer)
            history = History.read(store, settings.retailer)
        states = {entry.run_id: "was live" for entry in history.entries}
        for state in ("loading", "previous", "live"):
            states[getattr(record, state).run.run_id] = state
    folders = finished_runs(Home(settings.home, settings.retailer).runs)
    return [
        RunStatus(
            **manifest.model_dump(
                include={"run_id", "reranked_from", "created_at", "newest_event"}
            ),
            **manifest.counts.model_dump(include={"products", "recommendable"}),
            state=states.get(manifest.run_id, "not published"),
            ndcg=manifest.quality.ndcg if manifest.quality else None,
        )
        for manifest in (Run(folder).manifest for folder in reversed(folders))
    ]
