"""Commands that look after what is stored."""

import json
from typing import Annotated

import typer
from typer import Argument, Option

import abo
from abo import terminal
from abo.api.arguments import Where
from abo.commands.options import AsJson, Force, MaxAge, Runner, with_where
from abo_core.domain.names import DEFAULT_RETAILER


@with_where()
def publish(
    where: Where,
    run: Annotated[str | None, Option(help="A run's id.  [default: newest]")] = None,
    force: Force = False,
    max_data_age: MaxAge = None,
    runner: Runner = None,
) -> None:
    """Make a run live."""
    with terminal.progress() as progress:
        generation = abo.publish(
            run, force=force, max_data_age=max_data_age, runner=runner, progress=progress, **where
        )
    terminal.print_published(generation)


@with_where()
def rollback(
    where: Where,
    to: Annotated[str | None, Option(help="A run's id or number, from abo runs.")] = None,
    hold: Annotated[bool, Option("--hold", help="Hold later runs back, until released.")] = False,
) -> None:
    """Return to the previous generation, or to any run."""
    before = abo.status(**where).live
    with terminal.progress() as progress:
        found = abo.rollback(to=to, hold=hold, progress=progress, **where)
    terminal.print_status(found)
    builds = {run.run_id: run.reranked_from or run.run_id for run in abo.runs(**where)}
    old, new = (builds.get(live.run_id) if live else None for live in (before, found.live))
    if old and old == new and not to:
        terminal.say("That undid a rerank. For other data, see abo runs and abo rollback --to RUN.")


@with_where()
def runs(where: Where, as_json: AsJson = False) -> None:
    """List the runs that a rollback can return to."""
    found = abo.runs(**where)
    if as_json:
        print(json.dumps([run.model_dump(mode="json") for run in found], indent=1))
    else:
        terminal.print_runs(found)


@with_where()
def release(where: Where) -> None:
    """End a hold, so that runs are published again."""
    terminal.print_status(abo.release(**where))


@with_where()
def status(where: Where, as_json: AsJson = False) -> None:
    """Tell what is live, and how old its data is."""
    found = abo.status(**where)
    fleet = abo.fleet_status(**where) if found.retailer == DEFAULT_RETAILER else []
    is_fleet = any(retailer_status.retailer != DEFAULT_RETAILER for retailer_status in fleet)
    if as_json:
        each = (
            {"retailers": [retailer_status.model_dump(mode="json") for retailer_status in fleet]}
            if is_fleet
            else {}
        )
        print(json.dumps(found.model_dump(mode="json") | each, indent=1))
    elif is_fleet:
        terminal.print_fleet_status(fleet)
    else:
        terminal.print_status(found)


@with_where()
def resize(
    where: Where, once: Annotated[bool, Option("--once", help="Look once, then exit.")] = False
) -> None:
    """Keep setting the Bigtable clusters' nodes from their CPU load."""
    abo.resize(once=once, on_change=terminal.say, **where)


@with_where()
def forget_user(
    where: Where, user_id: Annotated[str, Argument(help="As the events have it.")]
) -> None:
    """Leave a user out of caches and all later builds, and tell what remains."""
    terminal.print_forgotten(abo.forget_user(user_id, **where))


@with_where(retailer=False)
def delete_retailer(
    where: Where, name: str, yes: Annotated[bool, Option("--yes", help="Do not ask.")] = False
) -> None:
    """Remove all that is stored of a retailer."""
    if not yes:
        typer.confirm(
            f"Delete retailer {name!r}, with its archive of events, for good?", abort=True
        )
    abo.delete_retailer(name, **where)
    terminal.say(f"Deleted retailer {name}.")
