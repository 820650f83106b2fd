"""What a server's processes are started with."""

from pydantic import BaseModel

from abo_core.settings import ServeSettings, Settings
from abo_serving.locality import is_loopback


class ConsoleSetup(BaseModel):
    workshop: str  # a module, since a component may not import what trains; see `console.Workshop`
    secret: str  # logs in for every retailer, until this server stops


class Launch(BaseModel):
    settings: Settings
    console: ConsoleSetup | None = None


def reads_are_open(settings: ServeSettings) -> bool:
    return is_loopback(settings.host) if settings.open_reads is None else settings.open_reads
