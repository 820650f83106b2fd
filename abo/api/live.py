"""The live layer."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Unpack

from abo.api.arguments import Where, settings_for
from abo_core.errors import needing_extra

if TYPE_CHECKING:
    from abo_streaming.capacity import Capacity


def stream(
    *,
    engine: str | None = None,
    force: bool = False,
    on_ready: Callable[[], None] = lambda: None,
    **where: Unpack[Where],
) -> None:
    """Take events from the queue into Redis and the archive, until stopped."""
    settings = settings_for(where, engine__name=engine or "local")
    with needing_extra("live", "abo stream"):
        from abo_streaming.ownership import require_a_shops_home
        from abo_streaming.worker import work
    if not force:
        require_a_shops_home(settings.home)
    if engine != "spark":
        return work(settings, force, on_ready)
    with needing_extra("spark", "--engine spark"):
        from abo_streaming.spark_job import work_on_spark
    return work_on_spark(settings, force, on_ready)


def capacity(demand: Mapping[str, Any] | None = None, **where: Unpack[Where]) -> Capacity:
    """Estimate the resources for a demand, from costs that are measured now.

    The keys of `demand` are the options of `abo capacity`.
    """
    from abo.api.generations import status
    from abo_core.domain.sections import validate
    from abo_streaming.capacity import Demand, plan

    settings, live = settings_for(where), status(**where).live
    known = {"products": live.products if live else 0, "period": settings.live.archive_every}
    wanted = validate(
        Demand, known | {name: value for name, value in (demand or {}).items() if value is not None}
    )
    with needing_extra("live", "abo capacity"):
        from abo.costs import measure_costs
    return plan(wanted, measure_costs(settings), settings.live.expiry, os.cpu_count() or 1)
