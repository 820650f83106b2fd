"""Titles and descriptions as tf-idf vectors. Products with the same text share one document.

weight = count * (1 + ln((1 + products) / (1 + products with the term))), scaled to length 1
"""

import numpy as np
import polars as pl

from abo_core.jit import Array, kernel
from abo_training.engines.base import Dataset, Engine
from abo_training.kernels.arrays import Lists, flat, frozen, match, nest, offsets_of
from abo_training.kernels.threads import in_chunks

MAX_TEXT_CHARACTERS = 10_000

# Scripts that do not put spaces between words are cut into overlapping pairs of characters.
_UNSPACED = (
    r"[\w&&[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}"
    r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
)
_NOT_A_WORD = rf"[[^\w ]{_UNSPACED}]+"


def vectorise(engine: Engine, products: Dataset, shown: int) -> tuple[Dataset, int, int]:
    """Documents, partitioned by `key`, their number, and the bound on their term numbers.

    `others` and `scores` are the terms and weights. `members` has all products with this text,
    and `shown` the first few that may be recommended.
    """
    texts = engine.apply(_texts, products, to="text_hash")
    documents = engine.apply(_documents, texts, to="key", shown=shown)
    vocabulary = engine.apply(_frequencies, documents, to="term")
    vocabulary = engine.apply(_number_terms, vocabulary, engine.positions(), step=engine.partitions)
    sizes = engine.gather(_sizes, documents, vocabulary)
    vocabulary = engine.fetch(vocabulary, "term", _frequencies, documents)
    vectors = engine.apply(_weigh, documents, vocabulary, products=int(sizes["products"].sum()))
    return vectors, sum(sizes["documents"]), 2 * engine.partitions * max(sizes["terms"])


def terms_of(texts: pl.Series) -> pl.Series:
    """May hold empty texts, which are no terms."""
    is_ascii = (texts.str.len_bytes() == texts.str.len_chars()).all()
    texts = (texts if is_ascii else texts.str.normalize("NFKC")).str.to_lowercase()
    # Twice as fast as matching each word, since most already stand between spaces.
    words = texts.str.replace_all(_NOT_A_WORD, " ").str.split(" ")
    if is_ascii or not texts.str.contains(_UNSPACED).any():
        return words
    runs = texts.str.extract_all(_UNSPACED + "+")
    starts = pl.int_ranges((pl.col("run").str.len_chars().cast(pl.Int64) - 1).clip(1))
    cuts = flat(runs).to_frame("run").with_columns(start=starts)
    pairs = cuts.explode("start").select(pl.col("run").str.slice("start", 2)).to_series()
    offsets = offsets_of(cuts["start"].list.len())[offsets_of(runs.list.len())]
    return words.list.concat(nest(offsets, pairs))


def _texts(products: pl.DataFrame) -> pl.DataFrame:
    text = pl.concat_str("title", "description", separator=" ", ignore_nulls=True)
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
    counted = in_chunks(lambda start, stop: _count(text[start:stop]), len(text), 10_000)
    return documents.drop("text", "text_hash").hstack(pl.concat(counted))


def _count(texts: pl.Series) -> pl.DataFrame:
    terms = terms_of(texts)
    words = flat(terms)
    is_term = words.str.len_bytes() > 0
    offsets = offsets_of(is_term)[offsets_of(terms.list.len())]
    hashes = frozen(flat(nest(offsets, words.hash().filter(is_term)).list.sort()))
    is_new = np.ones(len(hashes) + 1, bool)
    is_new[1:-1] = hashes[1:] != hashes[:-1]
    is_new[offsets] = True
    starts = np.flatnonzero(is_new)
    offsets = np.searchsorted(starts, offsets)
    counts = np.diff(starts).astype(np.uint16)
    return pl.DataFrame(
        {"terms": nest(offsets, hashes[starts[:-1]]), "counts": nest(offsets, counts)}
    )


def _frequencies(documents: pl.DataFrame) -> pl.DataFrame:
    copies = np.repeat(frozen(documents["members"].list.len()), documents["terms"].list.len())
    terms = pl.LazyFrame({"term": flat(documents["terms"]), "products": copies})
    return terms.group_by("term").agg(pl.sum("products")).collect()


def _number_terms(frequencies: pl.DataFrame, position: pl.DataFrame, step: int) -> pl.DataFrame:
    terms = frequencies.group_by("term").agg(pl.sum("products")).sort("products", descending=True)
    return terms.with_columns(
        number=(pl.int_range(pl.len()) * step + position.item()).cast(pl.Int32)
    )


def _sizes(documents: pl.DataFrame, vocabulary: pl.DataFrame) -> pl.DataFrame:
    products = documents["members"].list.len().sum()
    return pl.DataFrame(
        {"products": products, "documents": documents.height, "terms": vocabulary.height}
    )


def _weigh(documents: pl.DataFrame, vocabulary: pl.DataFrame, products: int) -> pl.DataFrame:
    rarity = 1 + np.log((1 + products) / (1 + frozen(vocabulary["products"], np.float64)))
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
