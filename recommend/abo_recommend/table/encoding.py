"""From rows of products to a block of the table: for a whole run, and for live updates alike."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from abo_core.compute.arrays import flat, frozen, match, offsets_of, text_bytes
from abo_core.compute.jit import Array
from abo_core.compute.siphash import FIXED_KEY, fixed_hash, keyed_hash
from abo_core.domain.attributes import Kind, column_of
from abo_core.domain.eligibility import department_of
from abo_core.domain.schemas import folded, folded_category, folded_text
from abo_core.domain.variety import appearance
from abo_recommend.table.layout import FEATURES, SEPARATOR, Block, paths_of

_DROPPED_BITS = 11  # which leaves a hash that a float holds exactly
_COPIED = ("family", "node", "events", "audience", "adult", "recommendable", "barred", "is_ordered")


def encode_block(
    products: pl.DataFrame,
    attributes: Mapping[str, Kind],
    category_root: str,
    with_cards: bool,
    text_start: int = 0,
    terms_start: int = 0,
) -> Block:
    """Encode products whose text and terms will follow those of earlier ones, from these places."""
    names = products.select(folded(pl.col("category", "brand")).name.prefix("folded_"))
    features = np.zeros(products.height, FEATURES)
    for name in _COPIED:
        features[name] = products[name].to_numpy()
    departments = names.select(department_of(category_root)).to_series()
    for name, texts in zip(("category", "brand", "department"), (*names, departments), strict=True):
        features[name] = np.nan_to_num(_hashes(texts))
    features["is_variant"] = products["family_id"].is_not_null().to_numpy()
    appearances = products.select(appearance(products.columns)).to_series()
    features["appearance"] = np.nan_to_num(_hashes(appearances))

    offsets, text = text_bytes(cards_of(products, attributes if with_cards else {"item_id": "id"}))
    features["text_start"] = offsets[:-1] - offsets[0] + text_start
    features["text_length"] = np.diff(offsets)

    cells, terms = np.full((products.height, len(attributes)), np.nan), [np.empty(0)]
    for place, (name, kind) in enumerate(attributes.items()):
        values = values_of(products, name)
        if values.null_count() == len(values):
            continue
        if kind in ("category", "list"):
            starts, more_terms = _terms(names["folded_category"] if kind == "category" else values)
            cells[:, place] = starts + terms_start + sum(map(len, terms))
            terms.append(more_terms)
        else:
            cells[:, place] = _scalars(values, kind)
    return Block(features, cells, np.concatenate(terms), text[offsets[0] : offsets[-1]])


def cards_of(products: pl.DataFrame, attributes: Mapping[str, Kind]) -> pl.Series:
    """Return each product's values as JSON, a line for each."""

    def as_json(values: pl.Series) -> pl.Expr:
        if values.null_count() == len(values):
            return pl.lit("null")
        wrapped = pl.struct(v=pl.lit(values)).struct.json_encode()
        return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}")

    lines = (as_json(values_of(products, name)) for name in attributes)
    return products.with_columns(card=pl.concat_str(lines, separator=chr(SEPARATOR)))["card"]


def cell_of(text: str, kind: Kind) -> float:
    """Return the cell, or the term, that a product with this text has."""
    plain = (
        text if kind == "id" else folded_category(text) if kind == "category" else folded_text(text)
    )
    return float(fixed_hash(plain) >> _DROPPED_BITS)


def values_of(products: pl.DataFrame, name: str) -> pl.Series:
    values = products[column_of(name)]
    return values.fill_null(True) if name == "available" else values


def _scalars(values: pl.Series, kind: Kind) -> Array:
    if kind == "date":
        values = values.str.head(10).str.to_date("%Y-%m-%d", strict=False).to_physical()
    if kind in ("id", "text"):
        return _hashes(values if kind == "id" else _folded(values))
    return frozen(values.cast(pl.Float64).fill_null(np.nan))


def _folded(texts: pl.Series) -> pl.Series:
    return texts.to_frame().select(folded(pl.first())).to_series()


def _hashes(texts: pl.Series) -> Array:
    hashes = (frozen(keyed_hash(texts, FIXED_KEY)) >> _DROPPED_BITS).astype(np.float64)
    hashes[frozen(texts.fill_null("") == "")] = np.nan
    return hashes


def _terms(values: pl.Series) -> tuple[Array, Array]:
    """Return where each row's terms start, and all terms. Rows of one category share theirs."""
    rows = np.arange(len(values))
    if values.dtype == pl.String:
        categories = values.drop_nulls().unique(maintain_order=True)
        rows = match(values, categories)
        values = pl.Series([paths_of(path) for path in categories], dtype=pl.List(pl.String))
    counts = frozen(values.list.len().fill_null(0))
    terms = np.insert(_hashes(_folded(flat(values))), offsets_of(counts)[:-1], counts)
    starts = np.where(counts > 0, offsets_of(counts + 1)[:-1], np.nan)
    return np.append(starts, np.nan)[rows], terms
