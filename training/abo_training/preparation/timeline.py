"""Which days count: where the data ends, and how far back the window reaches.

Days are numbered from 1970-01-01, in UTC.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from statistics import median

import polars as pl

from abo_core.errors import InputError

DAY_MICROSECONDS = 86_400_000_000
DAY = pl.col("time") // DAY_MICROSECONDS  # of an action
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

SHORTEST_WINDOW = 42
LONGEST_WINDOW = 730
ENOUGH_EVENTS = 2_000_000  # with fewer, older days add more evidence than noise
STRAY_SHARE = 0.1  # rows long after the history may be strays, up to this share of it


@dataclass(frozen=True)
class Window:
    first: int
    last: int

    def __contains__(self, day: int) -> bool:
        return self.first <= day <= self.last


def as_date(day: int) -> date:
    return (EPOCH + timedelta(day)).date()


def as_microseconds(moment: datetime) -> int:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)


def last_real_day(
    rows_per_day: Mapping[int, int], today: int, window_days: int | None = None
) -> int:
    """Return the end of the data, not counting a few stray rows that lie far beyond the rest."""
    days = sorted(rows_per_day)
    total = sum(rows_per_day.values())
    last, later_rows = days[-1], 0
    for position in range(len(days) - 1, 0, -1):
        later_rows += rows_per_day[days[position]]
        if 2 * later_rows >= total:
            break
        before = days[max(0, position - 60) : position]
        gap = days[position] - before[-1]
        usual_gap = max((later - earlier for earlier, later in pairwise(before)), default=1)
        usual_rows = median(rows_per_day[day] for day in before)
        is_future = days[position] > today + 1 and (before[-1] <= today + 1 or gap > 365)
        # A shop that reopens after a holiday also has a gap, but then sells as before.
        is_trickle = len(before) >= 7 and later_rows <= usual_rows / 20
        is_trickle |= gap > 180 and later_rows <= 3
        if is_future or (gap > max(7, 3 * usual_gap) and is_trickle):
            last = before[-1]
    return _without_displacing_rows(rows_per_day, last, window_days)


def _without_displacing_rows(
    rows_per_day: Mapping[int, int], last: int, window_days: int | None
) -> int:
    """Return an earlier end if the few rows after a long gap would push the history out."""

    def rows_in(window: Window) -> int:
        return sum(rows for day, rows in rows_per_day.items() if day in window)

    days, end = sorted(day for day in rows_per_day if day <= last), last
    window, long_gap = choose_window(rows_per_day, last, window_days), min(window_days or 180, 180)
    for before, after in reversed(list(pairwise(days))):
        if after - before <= max(long_gap, 7):
            continue
        history = choose_window(rows_per_day, before, window_days)
        earlier_rows, later_rows = rows_in(history), rows_in(Window(after, last))
        kept_rows = rows_in(Window(window.first, before))
        later_days = sum(day >= after for day in days)
        is_trading = later_days >= 7 and later_days >= (last - after) / 4
        is_few = later_rows <= STRAY_SHARE * earlier_rows
        if (
            2 * kept_rows >= earlier_rows
            or later_rows >= earlier_rows
            or (is_trading and not is_few)
        ):
            continue
        if is_trading or not is_few:
            raise InputError(
                f"the {later_rows:,} rows from {as_date(after)} on would push out the "
                f"{earlier_rows:,} that end on {as_date(before)}: give --now {as_date(before + 1)} "
                f"to ignore the later ones, or --now {as_date(last + 1)} to build from them"
            )
        end = before
    return end


def choose_window(rows_per_day: Mapping[int, int], last: int, days: int | None) -> Window:
    if days is not None:
        return Window(last - days + 1, last)
    first, rows = last, 0
    for day in range(last, last - LONGEST_WINDOW, -1):
        if rows >= ENOUGH_EVENTS and last - day >= SHORTEST_WINDOW:
            break
        if day in rows_per_day:
            first, rows = day, rows + rows_per_day[day]
    return Window(first, last)
