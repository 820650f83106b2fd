"""The Python API of the live layer."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Unpack

from abo.where import Where, settings_for
from abo_core.errors import InputError, needing_extra
from abo_core.names import ROLES

if TYPE_CHECKING:
    from abo_core.access import ApiKey
    from abo_streaming.capacity import Capacity


def stream(
    *,
    engine: str | None = None,
    on_ready: Callable[[], None] = lambda: None,
    **where: Unpack[Where],
) -> None:
    """Take events from the queue into Redis and the archive, until stopped."""
    settings = settings_for(where, engine__name=engine or "local")
    with needing_extra("live", "abo stream"):
        from abo_streaming.worker import work
    if engine != "spark":
        return work(settings, on_ready)
    with needing_extra("spark", "--engine spark"):
        from abo_streaming.spark_job import work_on_spark
    return work_on_spark(settings, on_ready)


def create_key(name: str, *, role: str = "write", **where: Unpack[Where]) -> str:
    """A new API key. Only its hash is stored, so this is the one time that it is shown."""
    from abo_core import access
    from abo_core.home import Home
    from abo_core.shoppers import Shoppers
    from abo_core.stores import open_store

    if role not in ROLES:
        raise InputError(f"role {role!r}: expected {', '.join(ROLES)}")
    settings = settings_for(where)
    home = Home(settings.home, settings.retailer)
    with open_store(settings) as store:
        return access.create_key(store, home.retailer, name, role, Shoppers.of(home).key)


def list_keys(**where: Unpack[Where]) -> list[ApiKey]:
    from abo_core import access
    from abo_core.stores import open_store

    settings = settings_for(where)
    with open_store(settings) as store:
        return list(access.Access.read(store, settings.retailer).keys.values())


def revoke_key(name: str, **where: Unpack[Where]) -> None:
    from abo_core import access
    from abo_core.stores import open_store

    settings = settings_for(where)
    with open_store(settings) as store:
        access.revoke_key(store, settings.retailer, name)


def capacity(demand: Mapping[str, Any] | None = None, **where: Unpack[Where]) -> Capacity:
    """What a demand takes, from costs that are measured now. Its fields are the options."""
    from abo.api import status
    from abo_core.sections import validate
    from abo_streaming.capacity import Demand, plan

    settings, live = settings_for(where), status(**where).live
    known = {"products": live.products if live else 0, "period": settings.live.archive_every}
    wanted = validate(
        Demand, known | {name: own for name, own in (demand or {}).items() if own is not None}
    )
    with needing_extra("live", "abo capacity"):
        from abo.costs import measure_costs
    return plan(wanted, measure_costs(settings), settings.live.expiry, os.cpu_count() or 1)
