"""Titles and descriptions as tf-idf vectors. Products with the same text share one document.

weight = count * (1 + ln((1 + products) / (1 + products with the term))), scaled to length 1
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from abo_core.compute.arrays import Lists, flat, frozen, match, nest, offsets_of, text_bytes
from abo_core.compute.jit import Array, kernel
from abo_core.compute.slots import new_slots
from abo_core.compute.threads import in_chunks
from abo_training.engines.base import Dataset, Engine

MAX_TEXT_CHARACTERS = 10_000

# Scripts that do not put spaces between words are cut into overlapping pairs of characters.
_UNSPACED = (
    r"[\w&&[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}"
    r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
)
_NOT_A_WORD = rf"[[^\w ]{_UNSPACED}]+"
_RARITY_POWER = 0.7
_SPACE = ord(" ")
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


class TermWeights(NamedTuple):
    """What terms count besides their rarity, which then counts less."""

    terms: pl.Series  # as hashes
    weights: pl.Series
    of_others: float


def vectorise(
    engine: Engine, products: Dataset, text: pl.Expr, shown: int, weights: TermWeights | None = None
) -> tuple[Dataset, int, int]:
    """Return the documents, partitioned by `key`, their count, and a bound on term numbers.

    `others` and `scores` are the terms and weights. `members` has all products with this text,
    and `shown` the first few that may be recommended.
    """
    texts = engine.apply(_texts, products, to="text_hash", text=text)
    documents = engine.apply(_documents, texts, to="key", shown=shown)
    vocabulary = engine.apply(_frequencies, documents, to="term")
    vocabulary = engine.apply(_number_terms, vocabulary, engine.positions(), step=engine.partitions)
    sizes = engine.gather(_sizes, documents, vocabulary)
    vocabulary = engine.fetch_widely(vocabulary, "term", _frequencies, documents)
    vectors = engine.apply(
        _weigh, documents, vocabulary, products=int(sizes["products"].sum()), term_weights=weights
    )
    return vectors, sum(sizes["documents"]), 2 * engine.partitions * max(sizes["terms"])


def spaced_terms(texts: pl.Series) -> pl.Series:
    """Return each text as its terms, with nothing but spaces between them."""
    wide = (texts.str.len_bytes() != texts.str.len_chars()).arg_true()
    if len(wide):  # normalising is slow, and leaves ASCII as it is
        texts = texts.clone().scatter(wide, texts.gather(wide).str.normalize("NFKC"))
    texts = texts.str.to_lowercase()
    words = texts.str.replace_all(_NOT_A_WORD, " ")
    if not texts.gather(wide).str.contains(_UNSPACED).any():
        return words
    runs = texts.str.extract_all(_UNSPACED + "+")
    starts = pl.int_ranges((pl.col("run").str.len_chars().cast(pl.Int64) - 1).clip(1))
    cuts = flat(runs).to_frame("run").with_columns(start=starts)
    pairs = cuts.explode("start").select(pl.col("run").str.slice("start", 2)).to_series()
    offsets = offsets_of(cuts["start"].list.len())[offsets_of(runs.list.len())]
    return words + " " + nest(offsets, pairs).list.join(" ")


def hashed_terms(terms: pl.Series) -> pl.Series:
    return _count(terms)["terms"].list.first()


def _texts(products: pl.DataFrame, text: pl.Expr) -> pl.DataFrame:
    return (
        products.lazy()
        .select("item", "adult", "recommendable", text=text.str.head(MAX_TEXT_CHARACTERS))
        .filter(pl.col("text") != "")
        .with_columns(text_hash=pl.col("text").hash())
        .collect()
    )


def _documents(texts: pl.DataFrame, shown: int) -> pl.DataFrame:
    documents = (
        texts.sort("item")
        .group_by("text_hash", "adult", maintain_order=True)
        .agg(
            pl.first("text"),
            key=pl.first("item"),
            members="item",
            shown=pl.col("item").filter("recommendable").head(shown),
        )
    )
    text = documents["text"]
    counted = in_chunks(
        lambda start, stop: _count(spaced_terms(text[start:stop])), len(text), 10_000
    )
    return documents.drop("text", "text_hash").hstack(pl.concat(counted))


def _count(spaced: pl.Series) -> pl.DataFrame:
    bounds, data = text_bytes(spaced)
    ends, room = np.zeros(len(spaced) + 1, np.int64), len(data) // 2 + len(spaced)
    terms, counts = np.empty(room, np.uint64), np.empty(room, np.uint16)
    slots = new_slots(int(np.diff(bounds).max(initial=0)) // 2 + 1)
    _hash_terms(bounds, data, slots, ends, terms, counts)
    used = slice(0, ends[-1])
    return pl.DataFrame(
        {"terms": nest(ends, terms[used].copy()), "counts": nest(ends, counts[used].copy())}
    )


@kernel
def _hash_terms(
    bounds: Array, data: Array, slots: Array, ends: Array, terms: Array, counts: Array
) -> None:
    """Count each text's distinct terms by FNV-1a hash. An earlier text's slot counts as free."""
    filled, mask = 0, np.uint64(len(slots) - 1)
    for text in range(len(ends) - 1):
        term, stop = _FNV_START, bounds[text + 1]
        for at in range(bounds[text], stop + 1):
            if at < stop and data[at] != _SPACE:
                term = (term ^ np.uint64(data[at])) * _FNV_PRIME
            elif term != _FNV_START:
                slot = (term ^ term >> np.uint64(32)) & mask
                while slots[slot] >= ends[text] and terms[slots[slot]] != term:
                    slot = (slot + np.uint64(1)) & mask
                if slots[slot] < ends[text]:
                    slots[slot], terms[filled], counts[filled] = filled, term, 0
                    filled += 1
                counts[slots[slot]] += 1
                term = _FNV_START
        ends[text + 1] = filled


def _frequencies(documents: pl.DataFrame) -> pl.DataFrame:
    copies = np.repeat(frozen(documents["members"].list.len()), documents["terms"].list.len())
    terms = pl.LazyFrame({"term": flat(documents["terms"]), "products": copies})
    return terms.group_by("term").agg(pl.sum("products")).collect()


def _number_terms(frequencies: pl.DataFrame, position: pl.DataFrame, step: int) -> pl.DataFrame:
    terms = frequencies.group_by("term").agg(pl.sum("products"))
    terms = terms.sort("products", "term", descending=True)  # a task run twice must agree
    return terms.with_columns(
        number=(pl.int_range(pl.len()) * step + position.item()).cast(pl.Int32)
    )


def _sizes(documents: pl.DataFrame, vocabulary: pl.DataFrame) -> pl.DataFrame:
    products = documents["members"].list.len().sum()
    return pl.DataFrame(
        {"products": products, "documents": documents.height, "terms": vocabulary.height}
    )


def _weigh(
    documents: pl.DataFrame,
    vocabulary: pl.DataFrame,
    products: int,
    term_weights: TermWeights | None,
) -> pl.DataFrame:
    rarity = 1 + np.log((1 + products) / (1 + frozen(vocabulary["products"], np.float64)))
    if term_weights:
        learnt = np.append(frozen(term_weights.weights), term_weights.of_others)
        rarity = rarity**_RARITY_POWER * learnt[match(vocabulary["term"], term_weights.terms)]
    offsets = offsets_of(documents["terms"].list.len())
    terms, weights = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
    _unit_vectors(
        offsets,
        match(flat(documents["terms"]), vocabulary["term"]),
        frozen(flat(documents["counts"])),
        frozen(documents["adult"]),
        frozen(vocabulary["number"]),
        frozen(rarity),
        terms,
        weights,
    )
    vectors = Lists(offsets, terms, weights).table(documents["key"])
    return vectors.hstack(documents.select("members", "shown"))


@kernel
def _unit_vectors(
    offsets: Array,
    rows: Array,
    counts: Array,
    adult: Array,
    numbers: Array,
    rarity: Array,
    terms: Array,
    weights: Array,
) -> None:
    for document in range(len(adult)):
        squares = 0.0
        for at in range(offsets[document], offsets[document + 1]):
            squares += (counts[at] * rarity[rows[at]]) ** 2
        for at in range(offsets[document], offsets[document + 1]):
            # Adult products have their own copy of each term, so they only find each other.
            terms[at] = 2 * numbers[rows[at]] + adult[document]
            weights[at] = counts[at] * rarity[rows[at]] / np.sqrt(squares)
