"""Exports in which rows depend on each other, and that are small enough to read whole."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import ClassVar

import polars as pl

from abo_training.sources.aliases import simplify
from abo_training.sources.columns import Column
from abo_training.sources.piece import BATCH_ROWS, Platform
from abo_training.sources.text import trimmed

_OPTION_NAMES = {
    "colour": r"(?i)^(?:pa_)?(?:colou?r|kleur|farbe|couleur|colore|cor)$",
    "size": r"(?i)^(?:pa_)?(?:.* )?(?:size|maat|grö(?:ß|ss)e|taille|talla|taglia|tamanho)$",
}


class Sheet(Platform):
    maybe_from_spreadsheet = True

    # Short names for the export's columns, each with the spellings that it has had.
    fields: ClassVar[Mapping[str, Sequence[str]]]

    @abstractmethod
    def derive(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add our columns to `rows`, whose fields are text named `_` plus their short name."""

    @cached_property
    def spelt(self) -> dict[str, str]:
        """Return the export's column name for each field that it has."""
        names = {simplify(name): name for name in self.source.column_names()}
        return {
            short: names[simplify(spelling)]
            for short, spellings in self.fields.items()
            for spelling in reversed(spellings)
            if simplify(spelling) in names
        }

    def origins(self, **fields: str) -> dict[str, str]:
        """Map our columns to the export's names for their fields, omitting fields that it lacks."""
        return {ours: self.spelt[short] for ours, short in fields.items() if short in self.spelt}

    def needs(self, columns: Sequence[str]) -> list[str]:
        others = (name for name in columns if name not in self.derived)
        return list(dict.fromkeys([*self.spelt.values(), *others]))

    def frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        if frames := list(self.source.frames(self.needs(columns))):
            rows = pl.concat(frames, how="vertical_relaxed")
            absent = {f"_{short}": pl.lit(None, pl.String) for short in self.fields}
            present = {f"_{short}": self._text(rows[name]) for short, name in self.spelt.items()}
            derived = self.derive(rows.with_columns(**absent | present))
            table = pl.DataFrame(
                [
                    derived[name] if name in self.derived else _inherited(derived, name)
                    for name in columns
                ]
            )
            yield from table.iter_slices(BATCH_ROWS)

    def _text(self, values: pl.Series) -> pl.Series:
        if isinstance(values.dtype, pl.Datetime):
            values = values.dt.to_string("iso")
        return trimmed(values, Column(self.source, values.name), missing=("",))


def _inherited(rows: pl.DataFrame, name: str) -> pl.Series:
    """A variant's empty cell takes the value in `_parent_row`, where exports hold a product's."""
    values = rows[name]
    if "_parent_row" not in rows:
        return values
    is_empty = values.is_null() | (values == "" if values.dtype == pl.String else False)
    return values.gather(rows["_parent_row"]).zip_with(is_empty, values)


def option(kind: str, pairs: Sequence[tuple[str, str]]) -> pl.Expr:
    """Return a variant's colour or size, from pairs of option name and option value columns."""
    pattern = _OPTION_NAMES[kind]
    return pl.coalesce(
        pl.when(pl.col(name).str.contains(pattern)).then(value) for name, value in pairs
    )


def is_one_of(field: str, *words: str) -> pl.Expr:
    # Exports put a quote before a minus sign, to keep spreadsheets from running it.
    return (
        pl.col(field)
        .str.to_lowercase()
        .str.replace_all(r"^'|\.0$", "")
        .is_in(words)
        .fill_null(False)
    )
