"""The `abo` command."""

import io
import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from abo import api, live_commands, merchandising_commands, retailers, terminal
from abo.fleet import FleetBuild, FleetError
from abo.options import (
    AsJson,
    Catalog,
    Config,
    Engine,
    Events,
    Force,
    Home,
    Host,
    MaxAge,
    Now,
    Offers,
    OptionalEvents,
    Overrides,
    Port,
    Retailer,
    Runner,
    Store,
    where_from,
)
from abo_core.errors import AboError, InputError, cloud_errors
from abo_core.names import DEFAULT_PLACEMENT, DEFAULT_RETAILER, PLACEMENTS

app = typer.Typer(
    help="Product recommendations for online shops. Start with: abo demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # plain help is several times faster
    pretty_exceptions_enable=False,
)


_PLACEMENT_HELP = ", ".join(PLACEMENTS)


@app.command()
def demo(
    host: Host = None,
    port: Port = None,
    serve: Annotated[bool, Option(help="Serve the shop after building it.")] = True,
    live: Annotated[bool, Option("--live", help="With live events, on a local Redis.")] = False,
    home: Annotated[Path, Option(help="Folder for the sample shop.")] = Path(".abo-demo"),
    config: Config = None,
    retailer: Retailer = None,
) -> None:
    """Build a sample shop, serve it, and print what to try."""
    from abo.demo import run_demo

    run_demo(home, config, retailer, (host, port) if serve else None, live)


@app.command()
def build(
    events: OptionalEvents = None,
    catalog: Catalog = None,
    offers: Offers = None,
    engine: Engine = None,
    now: Now = None,
    force: Force = False,
    max_data_age: MaxAge = None,
    runner: Runner = None,
    overrides: Overrides = None,
    home: Home = None,
    config: Config = None,
    retailer: Retailer = None,
    store: Store = None,
) -> None:
    """Train, then publish."""
    with terminal.progress() as progress:
        built = api.build(
            events,
            catalog,
            offers=offers,
            engine=engine,
            now=now,
            runner=runner,
            force=force,
            max_data_age=max_data_age,
            progress=progress,
            on_trained=terminal.print_build,
            **where_from(home, config, retailer, store, overrides),
        )
    _print_published(built if isinstance(built, FleetBuild) else str(built.generation))


@app.command()
def train(
    events: OptionalEvents = None,
    catalog: Catalog = None,
    offers: Offers = None,
    engine: Engine = None,
    now: Now = None,
    overrides: Overrides = None,
    home: Home = None,
    config: Config = None,
    retailer: Retailer = None,
    store: Store = None,
) -> None:
    """Write a run, without publishing it."""
    where = where_from(home, config, retailer, store, overrides)
    with terminal.progress() as progress:
        built = api.train(
            events, catalog, offers=offers, engine=engine, now=now, progress=progress, **where
        )
    if isinstance(built, FleetBuild):
        terminal.print_fleet(built)
    else:
        terminal.print_build(built)


@app.command()
def check(
    events: OptionalEvents = None,
    catalog: Catalog = None,
    offers: Offers = None,
    as_json: AsJson = False,
    overrides: Overrides = None,
    home: Home = None,
    config: Config = None,
    retailer: Retailer = None,
    store: Store = None,
) -> None:
    """Tell what the input holds and which models would run. Writes nothing."""
    where = where_from(home, config, retailer, store, overrides)
    on_read = (lambda found: None) if as_json else terminal.print_found
    with terminal.progress() as progress:
        found = api.check(
            events, catalog, offers=offers, progress=progress, on_read=on_read, **where
        )
    if as_json:
        print(found.model_dump_json(indent=1))
    else:
        terminal.print_checked(found)


@app.command()
def forget_user(
    user_id: Annotated[str, Argument(help="As the events have it.")],
    home: Home = None,
    config: Config = None,
    retailer: Retailer = None,
    store: Store = None,
) -> None:
    """Leave a user out of caches and all later builds, and tell what remains."""
    terminal.print_forgotten(api.forget_user(user_id, **where_from(home, config, retailer, store)))


@app.command()
def publish(
    run: Annotated[str | None, Option(help="A run's id.  [default: newest]")] = None,
    force: Force = False,
    max_data_age: MaxAge = None,
    runner: Runner = None,
    home: Home = None,
    config: Config = None,
    retailer: Retailer = None,
    store: Store = None,
) -> None:
    """Make a run live."""
    where = where_from(home, config, retailer, store)
    with terminal.progress() as progress:
        generation = api.publish(
            run, force=force, max_data_age=max_data_age, runner=runner, progress=progress, **where
        )
    _print_published(generation)


def _print_published(result: str | FleetBuild) -> None:
    if isinstance(result, FleetBuild):
        terminal.print_fleet(result)
    else:
        terminal.say(f"Published generation {result}.")


@app.command()
def rollback(
    hold: Annotated[bool, Option("--hold", help="Hold later runs back, until released.")] = False,
    home: Home = None,
    config: Config = None,
    retailer: Retailer = None,
    store: Store = None,
) -> None:
    """Return to the previous generation."""
    terminal.print_status(api.rollback(hold=hold, **where_from(home, config, retailer, store)))


@app.command()
def release(
    home: Home = None, config: Config = None, retailer: Retailer = None, store: Store = None
) -> None:
    """End a hold, so that runs are published again."""
    terminal.print_status(api.release(**where_from(home, config, retailer, store)))


@app.command()
def status(
    as_json: AsJson = False,
    home: Home = None,
    config: Config = None,
    retailer: Retailer = None,
    store: Store = None,
) -> None:
    """Tell what is live, and how old its data is."""
    where = where_from(home, config, retailer, store)
    found = api.status(**where)
    fleet = retailers.fleet_status(**where) if found.retailer == DEFAULT_RETAILER else []
    is_fleet = any(own.retailer != DEFAULT_RETAILER for own in fleet)
    if as_json:
        each = {"retailers": [own.model_dump(mode="json") for own in fleet]} if is_fleet else {}
        print(json.dumps(found.model_dump(mode="json") | each, indent=1))
    elif is_fleet:
        terminal.print_fleet_status(fleet)
    else:
        terminal.print_status(found)


@app.command()
def delete_retailer(
    name: str,
    yes: Annotated[bool, Option("--yes", help="Do not ask.")] = False,
    home: Home = None,
    config: Config = None,
    store: Store = None,
) -> None:
    """Remove all that is stored of a retailer."""
    if not yes:
        typer.confirm(
            f"Delete retailer {name!r}, with its archive of events, for good?", abort=True
        )
    retailers.delete_retailer(name, **where_from(home, config, None, store))
    terminal.say(f"Deleted retailer {name}.")


@app.command()
def show(
    item_id: Annotated[str, Argument(help="A product's or a family's id.")],
    placement: Annotated[str, Option(help=_PLACEMENT_HELP)] = DEFAULT_PLACEMENT,
    limit: int | None = None,
    as_json: AsJson = False,
    home: Home = None,
    config: Config = None,
    retailer: Retailer = None,
    store: Store = None,
) -> None:
    """Print a product's live list."""
    where = where_from(home, config, retailer, store)
    answer = api.show(item_id, placement=placement, limit=limit, fields=["title"], **where)
    if as_json:
        print(json.dumps(answer, indent=1))
    else:
        terminal.print_list(item_id, placement, answer)


@app.command()
def export(
    out: Annotated[str, Option(help="A .parquet, .csv or .jsonl file, or a bq:// table.")],
    placement: Annotated[str | None, Option(help=_PLACEMENT_HELP)] = None,
    model: Annotated[str | None, Option(help="One model's candidates instead.")] = None,
    run: Annotated[str | None, Option(help="A run's id, or newest.  [default: live]")] = None,
    home: Home = None,
    config: Config = None,
    retailer: Retailer = None,
    store: Store = None,
) -> None:
    """Write all lists to a file."""
    api.export(
        out, placement=placement, model=model, run=run, **where_from(home, config, retailer, store)
    )
    terminal.say(f"Wrote {out}.")


@app.command()
def serve(
    host: Host = None,
    port: Port = None,
    workers: Annotated[int | None, Option(help="Processes.  [default: one per core]")] = None,
    console: Annotated[bool, Option("--console", help="Also serve the console.")] = False,
    open_reads: Annotated[
        bool, Option("--open-reads", help="Ask no key for lookups, on any address.")
    ] = False,
    home: Home = None,
    config: Config = None,
    retailer: Retailer = None,
    store: Store = None,
) -> None:
    """Answer lookups over HTTP."""
    api.serve(
        host,
        port,
        workers=workers,
        console=console,
        open_reads=open_reads or None,
        on_console=lambda link: terminal.say(f"The console: {link}"),
        on_ready=lambda url: terminal.say(f"Serving on {url}. Stop with Ctrl-C."),
        **where_from(home, config, retailer, store),
    )


@app.command()
def evaluate(
    events: Events,
    catalog: Catalog = None,
    test_days: Annotated[int | None, Option(help="Days to score on.  [default: by size]")] = None,
    sessions: Annotated[bool, Option("--sessions", help="Replay sessions instead.")] = False,
    report: Annotated[Path | None, Option(help="Write an HTML report here.")] = None,
    as_json: AsJson = False,
    overrides: Overrides = None,
    home: Home = None,
    config: Config = None,
    retailer: Retailer = None,
    store: Store = None,
) -> None:
    """Train without the last days, and score the lists on them."""
    where = where_from(home, config, retailer, store, overrides)
    if sessions:
        if report:
            raise InputError("--sessions has no --report; use --json")
        with terminal.progress() as progress:
            replayed = api.evaluate_sessions(
                events, catalog, test_days=test_days, progress=progress, **where
            )
        if as_json:
            print(replayed.model_dump_json(indent=1))
        else:
            terminal.print_session_evaluation(replayed)
        return
    with terminal.progress() as progress:
        found = api.evaluate(events, catalog, test_days=test_days, progress=progress, **where)
    if as_json:
        print(found.model_dump_json(indent=1))
    else:
        terminal.print_evaluation(found)
    if report:
        found.write_report(report)
        terminal.say(f"Wrote {report}.", error=as_json)


@app.command()
def tune(
    events: Events,
    catalog: Catalog = None,
    out: Annotated[Path, Option(help="The settings file to write.")] = Path("abo.toml"),
    budget: Annotated[str, Option(help="How long to search.")] = "10m",
    trials: Annotated[int | None, Option(min=1, help="Stop after this many trials.")] = None,
    overrides: Overrides = None,
    home: Home = None,
    config: Config = None,
    retailer: Retailer = None,
    store: Store = None,
) -> None:
    """Search for better half-lives, windows and thresholds. A second search resumes the first."""
    where = where_from(home, config, retailer, store, overrides)
    with terminal.progress() as progress:
        tuned = api.tune(
            events, catalog, out=out, budget=budget, trials=trials, progress=progress, **where
        )
    terminal.print_tuned(tuned, out)


@app.command()
def resize(
    once: Annotated[bool, Option("--once", help="Look once, then exit.")] = False,
    home: Home = None,
    config: Config = None,
    retailer: Retailer = None,
    store: Store = None,
) -> None:
    """Keep setting the Bigtable clusters' nodes from their CPU load."""
    api.resize(once=once, on_change=terminal.say, **where_from(home, config, retailer, store))


app.command()(merchandising_commands.hide)
app.command()(merchandising_commands.unhide)
app.command()(merchandising_commands.rerank)
app.add_typer(merchandising_commands.experiment, name="experiment")
app.command()(live_commands.stream)
app.command()(live_commands.capacity)
app.add_typer(live_commands.keys, name="keys")


def main() -> None:
    os.environ.setdefault("POLARS_THP", "1")  # huge pages save a quarter of a build's system time
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # titles, where the locale is not UTF-8
    try:
        with cloud_errors("Google Cloud"):
            app(prog_name="abo")
    except AboError as error:
        if isinstance(error, FleetError):
            terminal.print_fleet(error.build)
        terminal.say(f"abo: {error}", error=True)
        sys.exit(error.exit_code)
    except OSError as error:  # a full disk, say, or a folder that may not be written to
        terminal.say(f"abo: {error}", error=True)
        sys.exit(AboError.exit_code)
