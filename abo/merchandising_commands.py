"""The commands for rules, hidden products and experiments."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from abo import merchandising_api, terminal
from abo.options import (
    AsJson,
    Config,
    Engine,
    Force,
    Home,
    OptionalEvents,
    Overrides,
    Retailer,
    Store,
    where_from,
)
from abo.terminal import say
from abo_core.errors import InputError

experiment = typer.Typer(help="A/B tests.", no_args_is_help=True)
ItemIds = Annotated[list[str] | None, Argument(metavar="ITEM_ID...")]
IdFile = Annotated[
    Path | None, Option(exists=True, dir_okay=False, help="More ids, one on each line.")
]


def hide(
    item_ids: ItemIds = None,
    file: IdFile = None,
    listing: Annotated[bool, Option("--list", help="Print what is hidden.")] = False,
    home: Home = None,
    config: Config = None,
    retailer: Retailer = None,
    store: Store = None,
) -> None:
    """Take products out of every answer, within two seconds and until they are unhidden."""
    where = where_from(home, config, retailer, store)
    if item_ids or file or not listing:
        unknown = merchandising_api.hide(ids := _ids(item_ids, file), **where)
        say(f"Hid {len(ids):,} products.")
        _name(unknown, "not in the live generation, and will be hidden if they appear")
    for item_id in merchandising_api.hidden_ids(**where) if listing else ():
        say(item_id)


def unhide(
    item_ids: ItemIds = None,
    file: IdFile = None,
    home: Home = None,
    config: Config = None,
    retailer: Retailer = None,
    store: Store = None,
) -> None:
    """Let hidden products be recommended again."""
    others = merchandising_api.unhide(
        ids := _ids(item_ids, file), **where_from(home, config, retailer, store)
    )
    say(f"Unhid {len(ids) - len(others):,} products.")
    _name(others, "not hidden")


def rerank(
    engine: Engine = None,
    force: Force = False,
    overrides: Overrides = None,
    home: Home = None,
    config: Config = None,
    retailer: Retailer = None,
    store: Store = None,
) -> None:
    """Publish the live run under the present rules, weights and experiment, without training."""
    where = where_from(home, config, retailer, store, overrides)
    with terminal.progress() as progress:
        generation = merchandising_api.rerank(
            engine=engine, force=force, progress=progress, **where
        )
    say(f"Published generation {generation}.")


@experiment.command()
def report(
    name: Annotated[str | None, Argument(help="[default: the running one]")] = None,
    events: OptionalEvents = None,
    as_json: AsJson = False,
    overrides: Overrides = None,
    home: Home = None,
    config: Config = None,
    retailer: Retailer = None,
    store: Store = None,
) -> None:
    """Compare the variants, on the archive of live events or on --events."""
    where = where_from(home, config, retailer, store, overrides)
    found = merchandising_api.experiment_report(name, events, **where)
    if as_json:
        print(found.model_dump_json(indent=1))
        return
    say(f"{found.name}, after {found.days:.1f} days. Intervals are 95%.")
    terminal.print_table(found.table(), "<" * (1 + len(found.variants)))
    say(f"Sample ratio check: p = {found.ratio_p_value:.3f}")
    say(found.verdict)


def _ids(given: list[str] | None, file: Path | None) -> list[str]:
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines() if file else []
    except UnicodeDecodeError:
        raise InputError(f"{file}: is not UTF-8") from None
    if not (ids := list(dict.fromkeys([*(given or []), *filter(None, map(str.strip, lines))]))):
        raise InputError("no ids given")
    return ids


def _name(ids: list[str], remark: str) -> None:
    if ids:
        say(f"{len(ids):,} of the ids, such as {ids[0]!r}, are {remark}.")
