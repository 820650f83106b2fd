"""Prices and quantities, with either decimal mark and with or without a currency."""

from collections.abc import Iterator
from functools import cached_property

import polars as pl

from abo_training.sources.columns import Column
from abo_training.sources.text import MISSING_VALUE, as_text, first_unread, null_where, trimmed

_UNIT = r"(?:\p{L}{0,3}\p{Sc}|\p{L}{2,3}\.?|[円元원])"
_AMOUNT = rf"^[-(+]?{_UNIT}?[-(]?([\d.,]*\d)(?:[.,]-+)?\)?{_UNIT}?[-)]?$"
_NEGATIVE = r"^\D*[-(]|[^.,-]-$"
WRITTEN_WITH = {
    ".": r"^(?:\d*|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d+)?$",
    ",": r"^(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?$",
}
_EITHER_WAY = r"^-?[1-9]\d{0,2}[.,]\d{3}$"


class NumberReader:
    """Parses one column of numbers. Its other values decide whether 1,234 has decimals."""

    def __init__(self, column: Column, *related: Column) -> None:
        """Take the decimal mark from `related` columns if the column itself does not show it."""
        self._column = column
        self._evidence_columns = dict.fromkeys((column, *related))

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
        marks = list(WRITTEN_WITH)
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
        if mark := next(filter(None, map(_evident_mark, self._evidence_columns)), None):
            return mark
        # Thousands would show on the large values only; three decimals show on all.
        always_a_point = all(text.str.contains(r"\.").all() for text in _spellings(self._column))
        return "." if always_a_point or not self._column.piece.maybe_from_spreadsheet else None


def _spellings(column: Column) -> Iterator[pl.Series]:
    return (
        trimmed(values, column, MISSING_VALUE).drop_nulls().unique() for values in column.batches()
    )


def _evident_mark(column: Column) -> str | None:
    for readings in map(_readings, _spellings(column)):
        point, comma = readings.count().row(0)
        if point != comma:
            return "." if point > comma else ","
    return None


def _readings(spellings: pl.Series) -> pl.DataFrame:
    """Parse the values once for each decimal mark, giving null where that mark does not fit."""
    compact = pl.first().str.normalize("NFKC").str.replace_all(r"[\s'’]", "").str.replace("−", "-")
    digits = compact.str.extract(_AMOUNT)
    sign = pl.when(compact.str.contains(_NEGATIVE)).then(-1).otherwise(1)
    return spellings.to_frame().select(
        pl.when(digits.str.contains(pattern))
        .then(digits.str.replace_all(rf"[^\d{mark}]", "").str.replace(",", "."))
        .cast(pl.Float64, strict=False)
        .mul(sign)
        .alias(mark)
        for mark, pattern in WRITTEN_WITH.items()
    )
