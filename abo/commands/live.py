"""Commands of the live layer."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

import abo
from abo.api.arguments import Where
from abo.commands.options import AsJson, Engine, with_where
from abo.terminal import print_table, say

if TYPE_CHECKING:
    from abo_streaming.capacity import Capacity


@with_where()
def stream(
    where: Where,
    engine: Engine = None,
    force: Annotated[bool, Option("--force", help="Also take another home's events.")] = False,
) -> None:
    """Take live events from the queue into Redis and the archive. Any number may run."""
    abo.stream(
        engine=engine,
        force=force,
        on_ready=lambda: say("Taking events. Stop with Ctrl-C."),
        **where,
    )


@with_where()
def capacity(
    where: Where,
    events_per_second: Annotated[float | None, Option(help="At the peak.  [default: 1000]")] = None,
    lookups_per_second: Annotated[float | None, Option(help="[default: 400]")] = None,
    record_bytes: Annotated[float | None, Option(help="Of an event.  [default: measured]")] = None,
    period: Annotated[str | None, Option(help="Between archive writes, such as 5s.")] = None,
    clients: Annotated[int | None, Option(help="Asking at the same moment.  [default: 50]")] = None,
    latency_ms: Annotated[float | None, Option(help="The limit for each.  [default: 150]")] = None,
    products: Annotated[int | None, Option(help="[default: the live generation's]")] = None,
    load_within: Annotated[str | None, Option(help="For a Bigtable load.  [default: 4h]")] = None,
    as_json: AsJson = False,
) -> None:
    """Tell what a load of events and lookups takes, from costs that are measured now."""
    demand = {
        "events_per_second": events_per_second,
        "lookups_per_second": lookups_per_second,
        "record_bytes": record_bytes,
        "period": period,
        "clients": clients,
        "latency_ms": latency_ms,
        "products": products,
        "load_within": load_within,
    }
    found = abo.capacity(demand, **where)
    if as_json:
        print(found.model_dump_json(indent=1))
    else:
        _print_capacity(found)


def _print_capacity(found: "Capacity") -> None:
    costs, demand = found.costs, found.demand
    period = demand.period.total_seconds()
    lookup = f"{costs.lookup * 1e6:,.0f}" if costs.lookup else "unknown until a publish"
    say(
        f"Microseconds for an event: {costs.intake * 1e6:.0f} in a server, "
        f"{costs.worker * 1e6:.0f} in a worker, {costs.redis * 1e6:.0f} in Redis. "
        f"A lookup: {lookup}."
    )
    events, lookups = demand.events_per_second, demand.lookups_per_second
    say(f"For {events:,.0f} events and {lookups:,.0f} lookups a second:")
    verdict = "yes" if found.keeps_up else "no, that is more than one Redis can take"
    latency = "" if found.meets_latency else ", and even so a lookup exceeds the latency limit"
    rows = [
        ("Keeps up", f"{verdict}: Redis is {found.redis_load:.0%} busy"),
        (
            "Stream workers",
            f"{found.workers}, for {found.seconds_per_period:.1f} s of work every {period:g} s",
        ),
        ("Server processes", f"{found.servers}{latency}"),
        ("Bigtable nodes, if used", str(found.bigtable_nodes)),
        ("Queue", f"{found.queue_bytes / 1e6:,.1f} MB for a period"),
        ("Workers' buffers", f"{found.buffer_bytes / 1e6:,.1f} MB"),
        ("Redis", f"{found.redis_bytes / 1e9:,.1f} GB, if the peak lasts until events expire"),
    ]
    print_table(rows, "<<")
    say(f"These {found.cores} cores could take about {found.highest_rate:,.0f} events a second.")
