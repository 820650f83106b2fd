"""What reading found out, passed from the workers to the driver as small tables of counts."""

from collections import Counter
from collections.abc import Iterable, Mapping

import polars as pl

from abo_core.errors import InputError
from abo_core.names import DEFAULT_RETAILER

SCHEMA = pl.Schema(
    {"piece": pl.Int64(), "topic": pl.String(), "label": pl.String(), "value": pl.Int64()}
)
_MOST_RETAILERS = 100


def note(piece: int, **topics: Mapping[str, int]) -> pl.DataFrame:
    rows = [(piece, topic, *pair) for topic, values in topics.items() for pair in values.items()]
    return pl.DataFrame(rows, SCHEMA, orient="row")


def combine(notes: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat([SCHEMA.to_frame(), *notes])


def totals(notes: pl.DataFrame, topic: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for label, value in notes.filter(topic=topic).select("label", "value").iter_rows():
        counts[label] += value
    return +counts


def own_rows(rows: pl.DataFrame, retailer: str) -> tuple[pl.DataFrame, dict[str, int]]:
    """The rows of this retailer, and the names among them. Rows that name none are everyone's."""
    names = rows["retailer"]
    if names.null_count() == len(names):
        return rows, {}
    if retailer != DEFAULT_RETAILER:
        return rows.filter(names.is_null() | (names == retailer)), {}
    return rows, dict.fromkeys(names.drop_nulls().unique().sort().head(_MOST_RETAILERS), 1)


def refuse_mixed_retailers(notes: pl.DataFrame, source: str) -> None:
    if len(names := sorted(totals(notes, "retailer"))) > 1:
        raise InputError(
            f"{source}: column 'retailer' holds several shops, such as {names[0]!r} and "
            f"{names[1]!r}; choose one with --retailer"
        )
