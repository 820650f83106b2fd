"""From event files to the visits that training trusts, with an account of what was dropped."""

import os
import secrets
import time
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
from abo_training.engines.base import Dataset, Engine
from abo_training.kernels.siphash import KEY_BYTES
from abo_training.preparation import notes as noted
from abo_training.preparation import timeline, visits
from abo_training.preparation.day_cache import DayCache, read_day, write_days
from abo_training.preparation.logins import find_logins, moved_to_users
from abo_training.sources import Piece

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
    files = [piece.path for piece in pieces if piece.path]
    # One file changes as a whole, so keeping its days would only cost time.
    cache = None
    if len(files) == len(pieces) > 1:
        cache = DayCache(home.folder / "days", files, settings, key)
    known = cache.known_notes() if cache else noted.combine([])

    def load(numbers: set[int]) -> tuple[Dataset, list[pl.DataFrame]]:
        read = partial(visits.read_actions, settings=settings, key=key)
        empty = visits.as_actions(EVENT_SCHEMA.to_frame(), key)
        return engine.load(read, [(n, pieces[n]) for n in sorted(numbers)], empty, to="shopper")

    unread = set(range(len(pieces))) - set(known["piece"])
    actions, fresh = load(unread)
    notes = noted.combine([known, *fresh])
    noted.refuse_mixed_retailers(notes, source)
    rows_per_day = {int(day): rows for day, rows in noted.totals(notes, "rows").items()}
    dropped = noted.totals(notes, "dropped")
    rows_read = sum(rows_per_day.values()) + dropped.total()
    window = _window(rows_per_day, settings, dropped)
    days = [day for day in rows_per_day if day in window]
    if not days:
        raise _nothing_left(source, dropped)

    if cache is None:
        grouped = _group(engine, actions, notes, days)
    else:
        folders = {day: path for day, path in cache.day_folders(notes).items() if day in window}
        missing = [day for day in days if not folders[day].exists()]
        touching = notes.filter(pl.col("label").is_in([str(day) for day in missing]), topic="rows")
        if again := set(touching["piece"]) - unread:
            actions = engine.apply(_concatenate, actions, load(again)[0])
        unread |= again
        grouped, staging = _group(engine, actions, notes, missing), cache.staging()
        engine.gather(write_days, grouped, engine.positions(), staging=staging)
        cache.commit(staging, folders, notes)
        if kept := [folders[day] for day in days if day not in missing]:
            earlier, _ = engine.load(read_day, kept, visits.SCHEMA.to_frame(), to="shopper")
            grouped = engine.apply(_concatenate, grouped, earlier)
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


def _window(
    rows_per_day: dict[int, int], settings: Settings, dropped: Counter[str]
) -> timeline.Window:
    if not rows_per_day:
        return timeline.Window(0, 0)
    if now := settings.input.now:
        last = timeline.as_microseconds(now) // timeline.DAY_MICROSECONDS
    else:
        last = timeline.last_real_day(rows_per_day, today=int(time.time() // 86_400))
    window = timeline.choose_window(rows_per_day, last, settings.input.window_days)
    for day, rows in rows_per_day.items():
        if day < window.first:
            dropped[f"before the window starts, on {timeline.as_date(window.first)}"] += rows
        elif day > window.last:
            dropped[f"far after the rest ends, on {timeline.as_date(window.last)}"] += rows
    return window


def _nothing_left(source: str, dropped: Counter[str]) -> InputError:
    reasons = "; ".join(f"{rows:,} {reason}" for reason, rows in (+dropped).most_common(3))
    return InputError(f"{source}: no usable events" + (f" (dropped: {reasons})" if reasons else ""))


def _group(engine: Engine, actions: Dataset, notes: pl.DataFrame, days: list[int]) -> Dataset:
    inputs = [actions]
    if noted.totals(notes, "sessions").keys() == {"named", "anonymous"}:
        logins = find_logins(engine, actions)
        inputs += [logins, engine.apply(moved_to_users, actions, logins, to="shopper")]
    return engine.apply(visits.group_into_visits, *inputs, days=days)


def _concatenate(*tables: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(tables)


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
