"""Dates as people write them: `31/01/2025 2:30 PM`, `Fri, 31 Jan 2025 14:30:00 +0100`."""

from typing import Literal

import polars as pl

Order = Literal["day_first", "month_first"]
OTHER_ORDER: dict[Order, Order] = {"day_first": "month_first", "month_first": "day_first"}

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {name[:n]: month for month, name in enumerate(_MONTH_NAMES, 1) for n in (3, 4, 9)}

_SPELLING = r"""(?x)^
    (?: (?:mon|tue|wed|thu|fri|sat|sun) [a-z]* [.,\ ]+ )?
    (?<a> [0-9]{1,4} | [a-z]+ ) (?:st|nd|rd|th)? (?<separator> [-./年\ ]+ )
    (?<b> [0-9]{1,2} | [a-z]+ ) (?:st|nd|rd|th)? [-./,月\ ]+
    (?<c> [0-9]{1,4} ) [.日]?
    (?: (?: [t:_] | [-,\ ]+ (?:at\ )? )
        (?<hour> [0-9]{1,2} ) [:.] (?<minute> [0-9]{2} )
        (?: [:.] (?<second> [0-9]{2} ) (?: [.,] (?<decimals> [0-9]+ ) )? )?
        \ * (?: (?<half> [ap] ) \.?m\.? )?
        \ * (?:z|utc|gmt)?
        (?: (?<sign> [-+] ) (?<zone_hours> [01]?[0-9] ) (?: :? (?<zone_minutes> [0-5][0-9] ) )?
            (?: \ * [(\[] .* [)\]] | \ [a-z]{3,4} )?
        )?
    )?$"""
_ISO_BASIC = r"^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)"
# Exports mark "never" with a date such as 12/31/9999, whatever order their real dates have.
_FAR_FUTURE = 2200


def _number(part: str) -> pl.Expr:
    return pl.col(part).cast(pl.Int64, strict=False)


def _month(part: str) -> pl.Expr:
    named = pl.col(part).replace_strict(_MONTHS, default=None, return_dtype=pl.Int64)
    return named.fill_null(_number(part))


_A, _B, _C = _number("a"), _number("b"), _number("c")
_YEAR_FIRST = _A.is_not_null() & (pl.col("a").str.len_bytes() == 4)
_ALL_NUMBERS = ~_YEAR_FIRST & _A.is_not_null() & _B.is_not_null()
_IS_EVIDENCE = _ALL_NUMBERS & (_C < _FAR_FUTURE)
NEEDS_ORDER = _IS_EVIDENCE & (_A != _B)


def take_apart(spellings: pl.Series) -> pl.DataFrame:
    text = spellings.str.normalize("NFKC").str.to_lowercase()
    text = text.str.replace(_ISO_BASIC, "${1}-${2}-${3} ${4}:${5}:${6}")
    return text.str.extract_groups(_SPELLING).struct.unnest()


def evident_order(parts: pl.DataFrame) -> Order | None:
    day_first, month_first = parts.select(
        day_first=(_IS_EVIDENCE & (_A > 12) & (_B <= 12)).sum(),
        month_first=(_IS_EVIDENCE & (_B > 12) & (_A <= 12)).sum(),
    ).row(0)
    if not day_first and not month_first:
        return None
    return "day_first" if day_first >= month_first else "month_first"


def put_together(parts: pl.DataFrame, order: Order) -> pl.Series:
    """Build timestamps from their parts, giving null where the parts form no valid date."""
    by_order = pl.when(_IS_EVIDENCE).then(order == "month_first").otherwise(_B > 12)
    month_first = _A.is_null() | (_ALL_NUMBERS & by_order)
    # With dashes, 25-01-31 is as likely to begin with the year as to end with it.
    short_year = (pl.col("c").str.len_bytes() == 2) & ~(_ALL_NUMBERS & (pl.col("separator") == "-"))
    year = (
        pl.when(_YEAR_FIRST)
        .then(_A)
        .when(pl.col("c").str.len_bytes() == 4)
        .then(_C)
        .when(short_year)
        .then((_C + 30) % 100 + 1970)
    )
    month = pl.when(month_first).then(_month("a")).otherwise(_month("b"))
    day = pl.when(_YEAR_FIRST).then(_C).when(month_first).then(_B).otherwise(_A)
    date = pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False)
    return parts.select(date.cast(pl.Datetime("us")) + _time_of_day()).to_series()


def _time_of_day() -> pl.Expr:
    hour, minute, second, zone_hours, zone_minutes = (
        _number(part).fill_null(0)
        for part in ("hour", "minute", "second", "zone_hours", "zone_minutes")
    )
    valid = (hour * 60 + minute <= 24 * 60) & (minute < 60) & (second <= 60)
    afternoon = (pl.col("half") == "p").cast(pl.Int64)
    offset = (zone_hours * 60 + zone_minutes) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    decimals = pl.col("decimals").str.pad_end(6, "0").str.head(6).cast(pl.Int64)
    return pl.when(valid).then(
        pl.duration(
            hours=(hour % 12 + 12 * afternoon).fill_null(hour),
            minutes=minute - offset,
            seconds=second,
            microseconds=decimals.fill_null(0),
        )
    )
