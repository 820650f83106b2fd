"""Learning which words of a shop's titles say what a thing is: "mug", but not "large" or "pink".

Each title has one such word, its head. A head tends to predict the price, and to stand at one end
of the title. Expectation-maximisation shares each title among its words by that evidence, and by
how often each word is the head of other titles.
"""

import math

import polars as pl

from abo_training.engines.base import Dataset, Engine
from abo_training.models.text.vectors import TermWeights, hashed_terms, spaced_terms

MOST_TITLES = 50_000  # more are sampled
_ROUNDS = 6
_PRIOR_RATE = 0.3  # of a word that nothing is known of
_LEAST_WEIGHT = 0.2
_NEAR_START = 2  # places; a word that often stands there is a modifier


def singular(title: pl.Expr) -> pl.Expr:
    """Drop a final s from each word, which joins most plurals of several languages."""
    return title.str.replace_all(r"(\p{L}{3})[sS]\b", "$1")


def learn_word_weights(engine: Engine, products: Dataset, size: int) -> TermWeights:
    titles = engine.gather(_sample, products, share=MOST_TITLES / size)
    titles = titles.sort("title", "price").unique("title", keep="first", maintain_order=True)
    words = _with_price_evidence(_words(titles))
    # Some languages put the head first. Prices tell which end this shop's titles have it at.
    gain = pl.col("price_gain")
    at_start, at_end = words.select(
        gain.filter(pl.col(place) == 0).mean().fill_null(0).alias(place)
        for place in ("before", "after")
    ).row(0)
    if at_start > at_end:
        words = words.rename({"before": "after", "after": "before"})
    rates = _head_rates(words)
    weight = _LEAST_WEIGHT + pl.col("rate").sqrt() + 0.6 * pl.col("price_gain").clip(0, 1)
    weights = rates.select(weight.round(4)).to_series()
    return TermWeights(hashed_terms(rates["word"]), weights, _LEAST_WEIGHT + math.sqrt(_PRIOR_RATE))


def _sample(products: pl.DataFrame, share: float) -> pl.DataFrame:
    titles = products.select(singular(pl.col("title")), "price").drop_nulls("title")
    return titles.filter(pl.col("title").hash() / 2.0**64 <= share)


def _words(titles: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each title's distinct words, with the real words `before` and `after` it."""
    price = pl.when(pl.col("price") > 0).then(pl.col("price").log())
    is_real = pl.col("word").str.contains(r"^(\p{L}{3,}|[^\p{Latin}\d]{2})$")
    return (
        titles.with_columns(word=spaced_terms(titles["title"]).str.extract_all(r"\S+"))
        .select("word", title=pl.int_range(pl.len()), price=(price - price.mean()) / price.std())
        .explode("word")
        .drop_nulls("word")
        .unique(["title", "word"], keep="last", maintain_order=True)
        .with_columns(
            pl.col("price").fill_nan(None),
            is_real=is_real,
            before=pl.when(is_real).then(is_real.cum_sum().over("title") - 1),
            after=pl.when(is_real).then(is_real.cum_sum(reverse=True).over("title") - 1),
        )
    )


def _with_price_evidence(words: pl.DataFrame) -> pl.DataFrame:
    """Add how much better the word's other titles predict the price than the whole shop does.

    That is a log-likelihood ratio of normal distributions, for the title and on average.
    """
    price, others = pl.col("price"), pl.col("price").count().over("word").cast(pl.Int64) - 1
    total, squares = price.sum().over("word") - price, (price**2).sum().over("word") - price**2
    scatter = (squares - total**2 / others.clip(1)).clip(0)
    mean, variance = total / (others + 0.5), (scatter + 1.6) / ((others - 1).clip(0) + 2)
    ratio = (price**2 - (price - mean) ** 2 / variance - variance.log()) / 2
    return words.with_columns(price_fit=ratio.clip(-2, 2).fill_null(0)).with_columns(
        price_gain=pl.col("price_fit").sum().over("word") / (pl.len().over("word") + 3)
    )


def _head_rates(words: pl.DataFrame) -> pl.DataFrame:
    """Return each word with the share of its titles that it is the head of."""
    titles, head = pl.len().over("word"), pl.col("head")
    is_early = (pl.col("before") < _NEAR_START) & (pl.col("before") < pl.col("after"))
    earliness = (is_early.sum().over("word") + 0.2) / (titles + 1)
    by_price = (pl.col("price_fit") / 2 + 2 * pl.col("price_gain")).exp()
    by_place = (0.1 + (pl.col("after") * math.log(0.5)).exp()) * (1 - earliness) ** 2
    words = words.with_columns(evidence=(by_price * by_place).fill_null(0), rate=1.0)
    for _ in range(_ROUNDS):
        odds = pl.col("evidence") * pl.col("rate")
        words = words.with_columns(head=odds / (odds.sum().over("title") + 1e-9))
        words = words.with_columns(rate=(head.sum().over("word") - head + _PRIOR_RATE) / titles)
    return words.group_by("word", maintain_order=True).agg(
        pl.first("price_gain"),
        rate=(head.sum() + _PRIOR_RATE * pl.first("is_real")) / (pl.len() + 1),
    )
