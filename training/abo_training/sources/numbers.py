"""Prices and quantities, with either decimal mark and with or without a currency."""

from collections.abc import Iterator
from functools import cached_property

import polars as pl

from abo_training.sources.columns import Column
from abo_training.sources.text import MISSING_VALUE, as_text, first_unread, null_where, trimmed

_UNIT = r"(?:\p{L}{0,3}\p{Sc}|\p{L}{2,3}\.?|[円元원])"
_AMOUNT = rf"^[-(+]?{_UNIT}?[-(]?([\d.,]*\d)(?:[.,]-+)?\)?{_UNIT}?[-)]?$"
_NEGATIVE = r"^\D*[-(]|[^.,-]-$"
_WRITTEN_WITH = {
    ".": r"^(?:\d*|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d+)?$",
    ",": r"^(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?$",
}
_EITHER_WAY = r"^-?[1-9]\d{0,2}[.,]\d{3}$"


class NumberReader:
    """Reads one column. Its other values decide whether 1,234 is above or below a thousand."""

    def __init__(self, column: Column, *witnesses: Column) -> None:
        """The witnesses are asked for the decimal mark if the column itself does not show it."""
        self._column = column
        self._witnesses = dict.fromkeys((column, *witnesses))

    def __call__(self, values: pl.Series) -> pl.Series:
        numbers = values.cast(pl.Float64) if values.dtype.is_numeric() else self._parse(values)
        return null_where(numbers, ~numbers.is_finite())

    def _parse(self, values: pl.Series) -> pl.Series:
        text = as_text(values, self._column)
        plain = text.cast(pl.Float64, strict=False)
        if plain.null_count() == text.null_count() and not text.str.contains(_EITHER_WAY).any():
            return plain
        text = trimmed(text, self._column, MISSING_VALUE)
        spellings = text.drop_nulls().unique(maintain_order=True)
        readings = _readings(spellings)
        marks = list(_WRITTEN_WITH)
        if len(unclear := spellings.filter(readings["."] != readings[","])):
            if self._decimal_mark is None:
                raise self._column.bad_value(
                    unclear[0], "could have decimals or thousands; write it with two decimals"
                )
            marks.insert(0, self._decimal_mark)
        numbers = readings.select(pl.coalesce(marks)).to_series()
        numbers = numbers.fill_null(spellings.cast(pl.Float64, strict=False))  # 1e3, inf
        if (unread := first_unread(spellings, numbers)) is not None:
            raise self._column.bad_value(unread, "is not a number")
        return text.replace_strict(spellings, numbers, default=None, return_dtype=pl.Float64)

    @cached_property
    def _decimal_mark(self) -> str | None:
        if mark := next(filter(None, map(_evident_mark, self._witnesses)), None):
            return mark
        # Thousands would show on the large values only; three decimals show on all.
        always_a_point = all(some.str.contains(r"\.").all() for some in _spellings(self._column))
        return "." if always_a_point or not self._column.piece.maybe_from_spreadsheet else None


def _spellings(column: Column) -> Iterator[pl.Series]:
    return (trimmed(some, column, MISSING_VALUE).drop_nulls().unique() for some in column.batches())


def _evident_mark(column: Column) -> str | None:
    for readings in map(_readings, _spellings(column)):
        point, comma = readings.count().row(0)
        if point != comma:
            return "." if point > comma else ","
    return None


def _readings(spellings: pl.Series) -> pl.DataFrame:
    """A column for each decimal mark, null where the value cannot be written with that mark."""
    compact = pl.first().str.normalize("NFKC").str.replace_all(r"[\s'’]", "").str.replace("−", "-")
    digits = compact.str.extract(_AMOUNT)
    sign = pl.when(compact.str.contains(_NEGATIVE)).then(-1).otherwise(1)
    return spellings.to_frame().select(
        pl.when(digits.str.contains(pattern))
        .then(digits.str.replace_all(rf"[^\d{mark}]", "").str.replace(",", "."))
        .cast(pl.Float64, strict=False)
        .mul(sign)
        .alias(mark)
        for mark, pattern in _WRITTEN_WITH.items()
    )
