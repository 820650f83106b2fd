"""From event files to the visits that training trusts, with an account of what was dropped."""

import os
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import polars as pl

from abo_core.errors import InputError
from abo_core.files import replacing
from abo_core.home import Home
from abo_core.schemas import EVENT_SCHEMA
from abo_core.settings import Settings
from abo_training.engines.base import Dataset, Engine, concatenate
from abo_training.kernels.siphash import KEY_BYTES
from abo_training.preparation import notes as noted
from abo_training.preparation import timeline, visits, windows
from abo_training.preparation.day_cache import DayCache, cached_files, read_files, write_days
from abo_training.preparation.logins import find_logins, moved_to_users
from abo_training.sources import Piece
from abo_training.sources.events import event_parts
from abo_training.sources.piece import Days

# A day is unusual at many times the shop's upper quartile, which a few bots cannot move.
UNUSUAL_MULTIPLE = 15
USUAL_AT_LEAST, USUAL_AT_MOST = 50, 500


@dataclass(frozen=True)
class Cleaned:
    window: timeline.Window
    newest_event: datetime
    rows_read: int
    dropped: Counter[str]
    visit_count: int
    files_cached: int


def clean(engine: Engine, pieces: Sequence[Piece], settings: Settings) -> tuple[Dataset, Cleaned]:
    home = Home(settings.home, settings.retailer)
    key = _user_key(home.folder / "user.key")
    source = describe(pieces)
    # One file changes as a whole, so keeping its days would only cost time.
    cache = None
    if len(pieces) > 1 and all(piece.path for piece in pieces):
        cache = DayCache(home.folder / "days", pieces, settings, key)
    notes = cache.known_notes() if cache else noted.combine([])

    def load(numbers: set[int], days: Days) -> tuple[Dataset, list[pl.DataFrame]]:
        read = partial(
            visits.read_actions, settings=settings.input, retailer=home.retailer, key=key
        )
        empty = visits.as_actions(EVENT_SCHEMA.to_frame(), key)
        parts = [(n, part) for n in sorted(numbers) for part in event_parts(pieces[n], days)]
        return engine.load(read, parts, empty, to="shopper")

    unread, loaded = set(range(len(pieces))) - set(notes["piece"]), []
    can_skip = any(piece.skips_days for piece in pieces)
    for stretch in windows.stretches(settings.input) if can_skip else [Days()]:
        rows, fresh = load(unread, stretch)
        loaded.append(rows)
        notes = noted.combine([notes, *fresh])
        rows_per_day = {int(day): rows for day, rows in noted.totals(notes, "rows").items()}
        if stretch.since and windows.is_settled(rows_per_day, settings.input, stretch.since):
            break
    actions = engine.apply(concatenate, *loaded) if len(loaded) > 1 else rows
    del rows, loaded
    noted.refuse_mixed_retailers(notes, source)
    dropped = noted.totals(notes, "dropped")
    rows_read = sum(rows_per_day.values()) + dropped.total()
    window = windows.window_of(rows_per_day, settings.input)
    dropped += windows.rows_outside(window, rows_per_day)
    days = [day for day in rows_per_day if day in window]
    if not days:
        raise _nothing_left(source, dropped)

    if cache is None:
        grouped = _group(engine, actions, notes, days)
    else:
        folders = {day: path for day, path in cache.day_folders(notes).items() if day in window}
        cached = {day: cached_files(folders[day]) for day in days}
        missing = {day: folders[day] for day in days if not cached[day]}
        touching = notes.filter(pl.col("label").is_in([str(day) for day in missing]), topic="rows")
        if again := set(touching["piece"]) - unread:
            actions = engine.apply(concatenate, actions, load(again, Days())[0])
        unread |= again
        grouped, count = _group(engine, actions, notes, list(missing)), engine.partitions
        engine.gather(write_days, grouped, engine.positions(), folders=missing, partitions=count)
        cache.commit(folders, notes)
        if kept := [files for day in days for files in cached[day]]:
            earlier, _ = engine.load(read_files, kept, visits.SCHEMA.to_frame(), to="shopper")
            grouped = engine.apply(concatenate, grouped, earlier)
        grouped = engine.known_as(grouped, sorted(map(str, folders.values())))
    del actions

    sizes = engine.gather(_count_by_size, grouped).group_by("products").sum().sort("products")
    limit = settings.input.max_products_per_day or _usual_limit(sizes)
    usual = sizes.filter(pl.col("products") <= limit)
    events = int(sizes["events"].sum())
    dropped["duplicates"] = sum(rows_per_day[day] for day in days) - events
    dropped[f"in a shopper's day with over {limit} products"] = events - int(usual["events"].sum())
    if usual.is_empty():
        raise _nothing_left(source, dropped)
    newest = notes.filter(topic="newest", label=str(max(days))).select(pl.max("value")).item()
    return engine.apply(_usual_only, grouped, limit=limit), Cleaned(
        window=window,
        newest_event=timeline.EPOCH + timedelta(microseconds=newest),
        rows_read=rows_read,
        dropped=+dropped,
        visit_count=int(usual["visits"].sum()),
        files_cached=len(pieces) - len(unread),
    )


def describe(pieces: Sequence[Piece]) -> str:
    return pieces[0].name + (f" and {len(pieces) - 1} more" if len(pieces) > 1 else "")


def _user_key(path: Path) -> bytes:
    if not path.exists():
        with replacing(path) as file:
            os.fchmod(file.fileno(), 0o600)
            file.write(secrets.token_bytes(KEY_BYTES))
    return path.read_bytes()


def _nothing_left(source: str, dropped: Counter[str]) -> InputError:
    reasons = "; ".join(f"{rows:,} {reason}" for reason, rows in (+dropped).most_common(3))
    return InputError(f"{source}: no usable events" + (f" (dropped: {reasons})" if reasons else ""))


def _group(engine: Engine, actions: Dataset, notes: pl.DataFrame, days: list[int]) -> Dataset:
    inputs = [actions]
    if noted.totals(notes, "sessions").keys() == {"named", "anonymous"}:
        logins = find_logins(engine, actions)
        inputs += [logins, engine.apply(moved_to_users, actions, logins, to="shopper")]
    return engine.apply(visits.group_into_visits, *inputs, days=days)


def _count_by_size(grouped: pl.DataFrame) -> pl.DataFrame:
    return grouped.group_by("products").agg(
        visits=pl.len().cast(pl.Int64), events=pl.col("events").cast(pl.Int64).sum()
    )


def _usual_limit(sizes: pl.DataFrame) -> int:
    reached = pl.col("visits").cum_sum() >= 0.75 * pl.col("visits").sum()
    upper_quartile: int = sizes.filter(reached)["products"][0]
    return min(max(UNUSUAL_MULTIPLE * upper_quartile, USUAL_AT_LEAST), USUAL_AT_MOST)


def _usual_only(grouped: pl.DataFrame, limit: int) -> pl.DataFrame:
    return grouped.filter(pl.col("products") <= limit).drop("events")
