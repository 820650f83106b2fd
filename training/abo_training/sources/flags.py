"""Yes-or-no columns."""

import polars as pl

from abo_training.sources.columns import Column
from abo_training.sources.text import MISSING_VALUE, first_unread, trimmed

YES_OR_NO = {
    **dict.fromkeys(("true", "t", "yes", "y", "on"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off"), False),
}
ADULT_WORDS = YES_OR_NO | {"adult": True}
AVAILABLE_WORDS = (
    YES_OR_NO
    | dict.fromkeys(("instock", "available", "lowstock", "limitedavailability"), True)
    | dict.fromkeys(("preorder", "backorder", "onbackorder"), True)  # these can be ordered
    | dict.fromkeys(("outofstock", "soldout", "unavailable", "notavailable", "discontinued"), False)
)


def read_flags(values: pl.Series, column: Column, words: dict[str, bool]) -> pl.Series:
    """Parse a column as booleans. A number, such as the units in stock, is true above zero."""
    if values.dtype == pl.Boolean:
        return values
    text = trimmed(values, column, MISSING_VALUE)
    simple = text.str.to_lowercase().str.replace_all(r"[\s_-]", "")
    flags = simple.replace_strict(words, default=None, return_dtype=pl.Boolean)
    flags = flags.fill_null(text.cast(pl.Float64, strict=False) > 0)
    if (unread := first_unread(text, flags)) is not None:
        raise column.bad_value(unread, "is not yes or no; write true or false")
    return flags
