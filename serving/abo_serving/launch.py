"""What a server's processes are started with."""

from functools import lru_cache
from ipaddress import ip_address

from pydantic import BaseModel

from abo_core.settings import ServeSettings, Settings


class ConsoleSetup(BaseModel):
    workshop: str  # a module, since a component may not import what trains; see `console.Workshop`
    secret: str  # logs in for every retailer, until this server stops


class Launch(BaseModel):
    settings: Settings
    console: ConsoleSetup | None = None


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def reads_are_open(settings: ServeSettings) -> bool:
    return is_loopback(settings.host) if settings.open_reads is None else settings.open_reads
