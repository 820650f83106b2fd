"""Giving each declared attribute its type: the one in the settings, or what all its values fit."""

from collections.abc import Mapping

import polars as pl

from abo_core.domain.attributes import DeclaredKind, column_of
from abo_core.errors import InputError
from abo_core.settings import InputSettings
from abo_training.engines.base import Dataset, Engine
from abo_training.sources.attributes import ELEMENT_MARK
from abo_training.sources.numbers import WRITTEN_WITH

_LIST_NAMES = ("tags", "labels", "keywords", "collections")
_LEAST_SHARE_OF_LISTS = 0.1  # of the values, that hold a comma or a semicolon
_LONGEST_ELEMENT = 50  # characters; anything longer between commas is prose
_TRUE, _FALSE = ("true", "yes"), ("false", "no")
_SEPARATORS = ELEMENT_MARK, "|", ";", ","
_CODE = r"^0\d|\d{16}"  # digits that would not survive being a number


def with_typed_attributes(
    engine: Engine, products: Dataset, settings: InputSettings
) -> tuple[Dataset, dict[str, DeclaredKind]]:
    if unknown := settings.attribute_types.keys() - set(settings.attributes):
        raise InputError(
            f"setting input.attribute_types.{min(unknown)}: is not in input.attributes"
        )
    if not settings.attributes:
        return products, {}
    counts = engine.gather(_count_forms, products, names=list(settings.attributes))
    totals = {row["name"]: row for row in counts.group_by("name").sum().iter_rows(named=True)}
    kinds = {
        name: settings.attribute_types.get(name) or _kind(name, totals[name])
        for name in settings.attributes
    }
    marks = {name: _mark(kind, totals[name]) for name, kind in kinds.items()}
    return engine.apply(_typed, products, kinds=kinds, marks=marks), kinds


def _count_forms(products: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    text = pl.col("text")
    digits = text.str.strip_prefix("-")
    is_number = digits.str.contains(r"\d$") & ~digits.str.contains(_CODE)
    forms = {
        "values": text.is_not_null(),
        "flag": text.str.to_lowercase().is_in([*_TRUE, *_FALSE]),
        "date": text.str.contains(r"^\d{4}-\d\d-\d\d(?:[T ][\d:.]+ ?(?:Z|UTC|[-+][\d:]+)?)?$"),
        "prose": text.str.contains(rf"[^,;]{{{_LONGEST_ELEMENT}}}"),
        **{
            f"number{mark}": is_number & digits.str.contains(pattern)
            for mark, pattern in WRITTEN_WITH.items()
        },
        **{separator: text.str.contains(separator, literal=True) for separator in _SEPARATORS},
    }
    counts = [holds.sum().cast(pl.Int64).alias(form) for form, holds in forms.items()]
    return pl.concat(
        products[column_of(name)].to_frame("text").select(*counts, name=pl.lit(name))
        for name in names
    )


def _kind(name: str, counts: Mapping[str, int]) -> DeclaredKind:
    values = counts["values"]
    if name.lower() in _LIST_NAMES or counts[ELEMENT_MARK] or counts["|"]:
        return "list"
    if values and values == counts["flag"]:
        return "flag"
    if values and values == counts["date"]:
        return "date"
    if values and values in (counts["number."], counts["number,"]):
        if counts[","] and counts["number."] == counts["number,"]:
            raise InputError(
                f"attribute {name!r}: its commas could mark decimals or thousands; "
                "write it with two decimals"
            )
        return "number"
    is_list = counts[","] + counts[";"] > _LEAST_SHARE_OF_LISTS * values and not counts["prose"]
    return "list" if is_list else "text"


def _mark(kind: DeclaredKind, counts: Mapping[str, int]) -> str:
    """Return a list's separator, or a number's decimal mark."""
    if kind == "list":
        return next((separator for separator in _SEPARATORS if counts[separator]), ",")
    return "," if counts[","] and counts["number,"] == counts["values"] else "."


def _typed(
    products: pl.DataFrame, kinds: Mapping[str, DeclaredKind], marks: Mapping[str, str]
) -> pl.DataFrame:
    def typed(name: str, kind: DeclaredKind) -> pl.Expr:
        text, mark = pl.lit(products[column_of(name)]), marks[name]
        if kind == "number":
            thousands = "." if mark == "," else ","
            return (
                text.str.replace_all(thousands, "", literal=True)
                .str.replace(",", ".")
                .cast(pl.Float64)
            )
        if kind == "flag":
            return text.str.to_lowercase().is_in(_TRUE)
        if kind == "list":
            elements = (
                text.str.split(mark)
                .list.eval(pl.element().str.strip_chars())
                .list.filter(pl.element() != "")
            )
            return pl.when(elements.list.len() > 0).then(elements)
        return (
            text.str.head(10)
            if kind == "date"
            else text.str.strip_prefix(ELEMENT_MARK).str.replace_all(ELEMENT_MARK, ", ")
        )

    return products.with_columns(
        typed(name, kind).alias(column_of(name)) for name, kind in kinds.items()
    )
