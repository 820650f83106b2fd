"""Parses times in any common format into naive UTC with microsecond precision."""

from datetime import datetime
from functools import cached_property
from typing import Literal

import polars as pl

from abo_training.sources import dates
from abo_training.sources.columns import Column
from abo_training.sources.text import MISSING_VALUE, as_text, first_unread, null_where, trimmed

_TIME = pl.Datetime("us")
_NO_TIME = (*MISSING_VALUE, "0000-00-00", "0000-00-00 00:00:00")
_EXPECTED = "is not a time; write it as in 2025-01-31 14:30:00"

# Polars is several times as fast with a fixed number of decimals, so those formats come first.
_ISO_FORMATS = [
    f"%Y-%m-%d{separator}%H:%M:%S{decimals}{zone}"
    for zone in ("", "Z", " UTC", "%#z")
    for decimals in ("", ".%3f", ".%6f", "%.f")
    for separator in " T"
] + ["%Y-%m-%d"]

# The year 9999 is 2.5e11 in seconds, and 3e11 in milliseconds is 1979: each value shows its unit.
_MICROSECONDS_IF_BELOW = {3e11: 1_000_000, 3e14: 1_000, 3e17: 1}
_LATEST_NANOSECONDS = 3e20
_ZONE = r"(?i)(?::\d\d|t\d{6}).*(?:z$|utc|gmt|[-+]\d)"
_SPREADSHEET_1970 = 25_569
_SPREADSHEET_2100 = 73_051
_DIGIT_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


class TimeReader:
    """Parses one column of times. Ambiguous formats are resolved once for the whole piece."""

    def __init__(self, column: Column, date_order: dates.Order | None) -> None:
        self._column = column
        self._given_order = date_order
        self._counting: Literal["epoch", "spreadsheet days"] | int | None = None

    def __call__(self, values: pl.Series) -> pl.Series:
        if isinstance(values.dtype, pl.Datetime) or values.dtype == pl.Date:
            times = values.cast(_TIME, strict=False)
        elif values.dtype.is_numeric():
            numbers = values.fill_nan(None) if values.dtype.is_float() else values
            times = self._checked(numbers, self._from_numbers(numbers))
        elif values.dtype.is_nested() or values.dtype.is_temporal():
            raise self._column.bad_type(values, "dates with or without a time")
        else:
            times = self._from_text(as_text(values, self._column))
        return times.clip(datetime.min, datetime.max)  # noqa: DTZ901

    def _checked(self, values: pl.Series, times: pl.Series) -> pl.Series:
        if (unread := first_unread(values, times)) is not None:
            raise self._column.bad_value(unread, _EXPECTED)
        return times

    def _from_text(self, text: pl.Series) -> pl.Series:
        times = _like_the_first(text)
        if times.null_count() == text.null_count():
            return times
        text = trimmed(null_where(text, times.is_not_null()), self._column, _NO_TIME)
        rest = pl.repeat(None, len(text), dtype=_TIME, eager=True)
        for parse in (self._from_digits, _like_the_first, self._from_spellings):
            if (unread := null_where(text, rest.is_not_null())).count():
                rest = rest.fill_null(parse(unread))
        return times.fill_null(self._checked(text, rest))

    def _from_digits(self, text: pl.Series) -> pl.Series:
        numbers = text.cast(pl.Int64, strict=False)
        if numbers.null_count() > text.null_count():
            numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        return self._from_numbers(numbers) if numbers.count() else numbers.cast(_TIME)

    def _from_numbers(self, numbers: pl.Series) -> pl.Series:
        self._counting = self._counting or _way_of_counting(numbers)
        if isinstance(self._counting, int):
            digits = numbers.cast(pl.Int64, strict=False).cast(pl.String)
            return _parse(digits, _DIGIT_FORMATS[self._counting])
        if self._counting == "spreadsheet days":
            seconds = ((numbers.cast(pl.Float64) - _SPREADSHEET_1970) * 86_400).round()
            return _from_epoch(seconds)
        return _from_epoch(numbers)

    def _from_spellings(self, text: pl.Series) -> pl.Series:
        spellings = text.drop_nulls().unique(maintain_order=True)
        parts = dates.take_apart(spellings)
        order = self._given_order or "day_first"
        if len(unclear := spellings.filter(parts.select(dates.NEEDS_ORDER).to_series())):
            known_order = self._given_order or self._order_in_piece
            if known_order is None:
                raise self._column.bad_value(
                    unclear[0],
                    "could have the day or the month first; "
                    'set input.date_order to "day_first" or "month_first"',
                )
            order = known_order
        times = dates.put_together(parts, order)
        if times.has_nulls():
            other = dates.put_together(parts, dates.OTHER_ORDER[order])
            if len(misfits := spellings.filter(times.is_null() & other.is_not_null())):
                cause = "input.date_order says" if self._given_order else "other rows show"
                raise self._column.bad_value(misfits[0], f"is not {order}, as {cause} it should be")
        return text.replace_strict(spellings, times, default=None, return_dtype=_TIME)

    @cached_property
    def _order_in_piece(self) -> dates.Order | None:
        for values in self._column.batches():
            text = trimmed(values, self._column).drop_nulls()
            # Only the date matters, and a batch holds few of those.
            days = text.str.extract(r"(\d+[-./] ?\d+[-./] ?\d+)").unique()
            if order := dates.evident_order(dates.take_apart(days)):
                return order
        return None


def lacks_zone(values: pl.Series) -> pl.Series:
    """Return whether each time lacks a time zone, and so may be a local time."""
    if isinstance(values.dtype, pl.Datetime) or values.dtype == pl.Date:
        is_naive = getattr(values.dtype, "time_zone", None) is None
        return pl.repeat(is_naive, len(values), eager=True)
    text = values.cast(pl.String).str.strip_chars()
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    is_epoch = numbers.is_not_null() & (_way_of_counting(numbers) == "epoch")
    return ~(is_epoch | text.str.contains(_ZONE))


def _parse(text: pl.Series, time_format: str) -> pl.Series:
    return text.str.to_datetime(time_format, time_unit="us", strict=False, cache=False).cast(_TIME)


def _like_the_first(text: pl.Series) -> pl.Series:
    """Parse the values that have the same ISO format as the first one. This is the fast path."""
    first = text.drop_nulls().head(1)
    if first.str.contains(r"^\d{4}-").any():
        for time_format in _ISO_FORMATS:
            if _parse(first, time_format).count():
                times = _parse(text, time_format)
                # %Y also takes the 01 of 01-02-03.
                return null_where(times, times < pl.select(pl.datetime(1000, 1, 1)).item())
    return pl.repeat(None, len(text), dtype=_TIME, eager=True)


def _way_of_counting(numbers: pl.Series) -> Literal["epoch", "spreadsheet days"] | int | None:
    """Infer how numbers encode times. An integer result counts digits: 8 for 20250131."""
    sample = numbers.drop_nulls().head(1000).cast(pl.Float64).sort()
    if sample.is_empty():
        return None
    median = sample[(len(sample) - 1) // 2]
    if sample[0] >= _SPREADSHEET_1970 and median < _SPREADSHEET_2100:
        return "spreadsheet days"
    return next((n for n in _DIGIT_FORMATS if 1970 <= median / 10 ** (n - 4) < 2100), "epoch")


def _from_epoch(numbers: pl.Series) -> pl.Series:
    whole = numbers.dtype.is_integer()
    number = pl.first().cast(pl.Int64 if whole else pl.Float64, strict=False)
    size = number.cast(pl.Float64).abs()
    microseconds = pl.coalesce(
        *(pl.when(size < top).then(number * unit) for top, unit in _MICROSECONDS_IF_BELOW.items()),
        pl.when(size < _LATEST_NANOSECONDS).then(number // 1000),
    )
    exact = microseconds if whole else microseconds.round().cast(pl.Int64)
    return numbers.to_frame().select(exact.cast(_TIME)).to_series()
