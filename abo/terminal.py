"""What the CLI prints."""

from __future__ import annotations

import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abo_core.compute.progress import Progress

if TYPE_CHECKING:
    from abo.api.building import Build
    from abo.api.fleet import FleetBuild
    from abo_core.storage.control import GenerationStatus, Status
    from abo_core.storage.run_list import RunStatus
    from abo_training.evaluation.results import Evaluation
    from abo_training.evaluation.tuning import Tuned
    from abo_training.jobs.check import Checked
    from abo_training.jobs.forget import Forgotten
    from abo_training.runs.summary import BuildPlan, Reading

_SECONDS_BETWEEN_LOG_LINES = 5
_LOW_OVERLAP = 0.25
_PLURALS = {"view": "views", "search": "searches", "cart": "carts", "purchase": "purchase lines"}


def say(line: str = "", *, error: bool = False) -> None:
    """Print a line safely: ids and titles from users' files must not control the terminal."""
    shown = "".join(character if character.isprintable() else " " for character in line)
    print(shown, file=sys.stderr if error else sys.stdout, flush=True)


@contextmanager
def progress() -> Iterator[Progress]:
    """Show progress as a bar on a terminal, or as an occasional line in a scheduler's log."""
    if sys.stderr.isatty():
        from rich import progress as bars
        from rich.console import Console

        columns = (
            bars.SpinnerColumn(),
            bars.BarColumn(),
            bars.TimeElapsedColumn(),
            "{task.description}",
        )
        options: dict[str, Any] = {"transient": True, "redirect_stdout": sys.stdout.isatty()}
        with bars.Progress(
            *columns, console=Console(stderr=True, soft_wrap=True), **options
        ) as bar:
            task = bar.add_task("Starting", total=1.001)
            yield lambda step, done: bar.update(task, description=step, completed=done)
        return
    last = time.monotonic()

    def log(step: str, done: float) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_LOG_LINES:
            last = time.monotonic()
            say(f"{done:4.0%}  {step}", error=True)

    yield log


def print_table(rows: Sequence[Sequence[str]], align: str, indent: str = "  ") -> None:
    """Print rows as a table. `align` has a < or > for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True)
        )
        say(indent + "  ".join(cells).rstrip())


def print_build(built: Build) -> None:
    summary = built.summary
    cached = f", {summary.files_cached:,} files of them from the cache" * bool(summary.files_cached)
    _print_reading("Events", summary.events, cached)
    _print_visits(summary)
    if summary.catalog:
        _print_reading("Catalog", summary.catalog)
    _print_plan(summary)
    for name, trained in summary.factors.items():
        origin = (
            "the best of a full search" if trained.searched else "continued from the last build"
        )
        features = f" with {', '.join(trained.features)}" * bool(trained.features)
        say(
            f"{name}: {origin}, {trained.factors} factors{features}, MAP@10 {trained.map_at_10:.4f}"
        )
        for category, days in list(trained.bought_again.items())[:10]:
            say(f"  bought again after {days:.0f} days: {category}")
    if summary.kept_from:
        say(f"Kept the ranking that was learnt up to {summary.kept_from}, as it still scores well.")
    for placement, method in summary.ranking.items():
        say(f"{placement}: {method}")
        parts = sorted(built.weights[placement].items(), key=lambda part: -part[1])
        if parts:
            say("  " + ", ".join(f"{name} {share:.0%}" for name, share in parts[:6]))
    say(f"sessions: {summary.sessions}")
    say(f"personal lists: {summary.shoppers}")
    say("Most recommended, with their share of lists:")
    rows = [(f"{p.share_of_lists:.1%}", p.item_id, p.title or "") for p in summary.most_recommended]
    print_table(rows, "><<")
    if rows:
        say("  if one of those should never be recommended: abo hide ID")
    say(f"Wrote run {built.run_id}.")


def print_found(found: Checked) -> None:
    if events := found.events:
        _print_reading("Events", events.reading)
        groups = {"orders": events.orders, "sessions": events.sessions, "users": events.users}
        kinds = ", ".join(f"{count:,} {_PLURALS[kind]}" for kind, count in events.kinds.items())
        within = ", ".join(f"{count:,} {name}" for name, count in groups.items() if count)
        say(f"  before cleaning: {kinds} in {within}" if kinds else "  none can be used")
    if catalog := found.catalog:
        _print_reading("Catalog", catalog.reading)
        say(
            f"  {catalog.products:,} products in {catalog.families:,} families: "
            f"{catalog.hidden:,} hidden, {catalog.unavailable:,} unavailable"
            + ", as no column tells the stock"
            * (not catalog.with_stock)
        )


def print_checked(found: Checked) -> None:
    if not (found.events and found.plan):
        say("Give --events too, to see which models would run.")
        return
    say("Cleaning:")
    earlier = found.events.reading.dropped
    _print_counts(
        "dropped", {why: n for why, n in found.plan.events.dropped.items() if why not in earlier}
    )
    _print_visits(found.plan)
    if found.catalog and (cleaned := found.plan.catalog):
        earlier = found.catalog.reading.dropped
        later = {why: n for why, n in cleaned.dropped.items() if why not in earlier}
        _print_counts("dropped from the catalog", later)
    _print_plan(found.plan)


def print_forgotten(forgotten: Forgotten) -> None:
    say(
        f"Stored a tombstone, removed the user's history, and rewrote "
        f"{forgotten.days_rewritten:,} cached days and "
        f"{forgotten.archive_files_rewritten:,} archive files."
    )
    if forgotten.reached_redis:
        say("Removed the user's feedback and sessions from Redis. Queued events will be dropped.")
    say("These name no user, but were counted with this one's events:")
    rows = [
        (
            f"the live generation, {forgotten.live}",
            "served until the next publish, and kept for rollback until the one after",
        ),
        (
            f"the previous generation, {forgotten.previous}",
            "kept for rollback until the next publish",
        ),
        (
            f"{len(forgotten.runs):,} runs in the home",
            f"kept until {forgotten.runs_kept} more builds are published",
        ),
    ]
    exist = forgotten.live, forgotten.previous, forgotten.runs
    print_table(
        list(compress(rows, exist)) or [("nothing", "this retailer has no run in this home")], "<<"
    )
    if forgotten.live:
        say("A generation's rows leave the store in the publish after that.")
    say("Your own event files and earlier exports are untouched.")


def _print_visits(plan: BuildPlan) -> None:
    say(f"  {plan.visits:,} visits from {plan.first_day} to {plan.last_day}")
    for kind, overlap in plan.overlaps.items():
        share = overlap.also_viewed / overlap.products
        advice = "; if those use other ids for the same products, set input.id_map"
        say(
            f"  {share:.0%} of the {overlap.products:,} products in {_PLURALS[kind]} were viewed"
            + advice * (share < _LOW_OVERLAP)
        )


def _print_plan(summary: BuildPlan) -> None:
    if summary.offers:
        _print_reading("Offers", summary.offers)
    say(f"Products: {summary.products:,}")
    _print_counts("never recommended", summary.not_recommended)
    if summary.service_lines:
        lines = (
            f"{item} ({title})" if title else item for item, title in summary.service_lines.items()
        )
        say(f"  service lines: {', '.join(lines)}")
        say("  if one of those is a product, add its id to rules.keep_items")
    say(f"Models: {', '.join(summary.models)}")
    for reason in dict.fromkeys(summary.models_left_out.values()):
        names = [name for name, why in summary.models_left_out.items() if why == reason]
        say(f"  left out, {reason}: {', '.join(names)}")


def _print_reading(name: str, reading: Reading, remark: str = "") -> None:
    say(f"{name}: read {reading.rows:,} rows{remark}")
    for mapping in reading.mappings:
        say(f"  columns: {mapping}")
    if reading.unused:
        say(f"  not used: {', '.join(reading.unused)}")
    for remark, count in sorted(reading.remarks.items()):
        say(f"  {count:,} lines ({count / sum(reading.remarks.values()):.1%}) {remark}")
    _print_counts("dropped", reading.dropped)


def _print_counts(what: str, counts: Mapping[str, int]) -> None:
    for reason, count in sorted(counts.items(), key=lambda pair: -pair[1]):
        say(f"  {what} {count:,}: {reason}")


def print_status(status: Status) -> None:
    def described(generation: GenerationStatus | None) -> str:
        if generation is None:
            return "none"
        return (
            f"{generation.generation}, run {generation.run_id}, {generation.products:,} products, "
            f"published {generation.published_at:%Y-%m-%d %H:%M} UTC"
        )

    rows = [("Retailer", status.retailer), ("Live", described(status.live))]
    if status.live and status.data_age_seconds is not None:
        hours = status.data_age_seconds / 3600
        age = f"{hours:.1f} hours" if hours < 72 else f"{hours / 24:,.0f} days"
        rows.append(("Newest event", f"{status.live.newest_event:%Y-%m-%d %H:%M} UTC, {age} ago"))
    rows.append(("Previous", described(status.previous)))
    if status.loading:
        rows.append(("Loading", status.loading))
    if status.held:
        rows.append(("On hold", "new runs are held back until abo release, or --force"))
    print_table(rows, "<<", indent="")


def print_runs(runs: Sequence[RunStatus]) -> None:
    rows = [("run", "", "newest event, UTC", "products", "recommendable", "NDCG", "")]
    rows += [
        (
            run.run_id,
            run.state,
            f"{run.newest_event:%Y-%m-%d %H:%M}",
            f"{run.products:,}",
            f"{run.recommendable:,}",
            "" if run.ndcg is None else f"{run.ndcg:.3f}",
            f"a rerank of {run.reranked_from}" if run.reranked_from else "",
        )
        for run in runs
    ]
    if runs:
        print_table(rows, "<<<>>><", indent="")
    else:
        say("This home has no run of this retailer.")


def print_published(result: str | FleetBuild) -> None:
    if isinstance(result, str):
        say(f"Published generation {result}.")
    else:
        print_fleet(result)


def print_fleet(build: FleetBuild) -> None:
    outcomes = build.retailers.values()
    rows = [
        (
            outcome.retailer,
            outcome.state,
            f"{outcome.products:,}",
            f"{outcome.seconds:.1f}",
            outcome.reason or outcome.generation or outcome.run_id or "",
        )
        for outcome in sorted(
            outcomes, key=lambda outcome: bool(outcome.reason)
        )  # what went wrong comes last
    ]
    print_table([("retailer", "", "products", "seconds", ""), *rows], "<<>><", indent="")
    _print_counts("dropped", build.dropped)
    states = Counter(outcome.state for outcome in outcomes)
    say(f"{len(rows):,} retailers: " + ", ".join(f"{n:,} {state}" for state, n in states.items()))


def print_fleet_status(fleet: Sequence[Status]) -> None:
    rows = [["retailer", "generation", "products", "published, UTC", "newest event", ""]]
    for status in fleet:
        notes = ", ".join(compress(("on hold", "loading"), (status.held, status.loading)))
        if live := status.live:
            times = (f"{time:%Y-%m-%d %H:%M}" for time in (live.published_at, live.newest_event))
            rows.append([status.retailer, live.generation, f"{live.products:,}", *times, notes])
        else:
            rows.append([status.retailer, "none", "", "", "", notes])
    print_table(rows, "<<><<<", indent="")


def print_list(
    subject: str, placement: str, answer: Mapping[str, Any], kind: str = "product or family"
) -> None:
    say(f"{placement} for {subject}, generation {answer['generation']}")
    if answer["fallback"]:
        say(f"No {kind} has this id, so this is the fallback.")
    if not (items := answer["items"]):
        say("  The list is empty.")
        return
    columns = ["item_id", "score", "source", "title", *["reason"] * ("reason" in items[0])]
    rows = [
        [str(rank), *(_cell(item.get(name)) for name in columns)]
        for rank, item in enumerate(items, 1)
    ]
    print_table([["", *columns], *rows], "><><<<"[: len(columns) + 1])


def _cell(value: float | str | None) -> str:
    return f"{value:.4f}" if isinstance(value, float | int) else value or ""


def print_evaluation(evaluation: Evaluation) -> None:
    say(evaluation.describe_split())
    for placement in evaluation.placements:
        say()
        say(placement.describe())
        header, *rows = placement.table()
        print_table([header, *rows], "<" + ">" * (len(header) - 1))


def print_tuned(tuned: Tuned, out: Path) -> None:
    say(f"{tuned.trials} trials, {tuned.new_trials} of them new.")
    say(
        f"NDCG@20: {tuned.start_ndcg:.4f} with the present settings, {tuned.best_ndcg:.4f} at best."
    )
    print_table([(name, str(value)) for name, value in tuned.changes.items()], "<<")
    say(f"Wrote {out}.")
