"""The inverted index: for each term, the documents in which it weighs most."""

import numpy as np
import polars as pl

from abo_core.compute.arrays import Lists, frozen, offsets_of
from abo_core.compute.jit import Array, kernel
from abo_core.compute.top import move_best_to_front, number_of, pack, score_of
from abo_training.engines.base import Dataset, Engine


def index_terms(engine: Engine, vectors: Dataset, terms: int, longest: int) -> Dataset:
    """Return postings as rows of `key` (the term), `others` (unordered documents) and `scores`."""
    postings = engine.apply(_partition_postings, vectors, to="key", terms=terms, longest=longest)
    return postings if engine.partitions == 1 else engine.apply(_merge, postings, longest=longest)


def _partition_postings(vectors: pl.DataFrame, terms: int, longest: int) -> pl.DataFrame:
    lists, wanted = Lists.of(vectors), frozen(vectors["shown"].list.len() > 0)
    ends, keys = np.zeros(terms + 1, np.int64), np.empty(len(lists.others), np.int64)
    _transpose(lists, frozen(vectors["key"]), wanted, ends, keys)
    used = np.flatnonzero(np.diff(ends))
    return _capped(np.append(ends[used], ends[-1]), keys, longest).table(
        pl.Series(used, dtype=pl.Int32)
    )


def _merge(postings: pl.DataFrame, longest: int) -> pl.DataFrame:
    postings = postings.sort("key")
    lists, starts = Lists.of(postings), postings["key"].is_first_distinct().arg_true()
    offsets = np.append(lists.offsets[frozen(starts)], lists.offsets[-1])
    keys = np.empty(len(lists.others), np.int64)
    _pack_all(lists, keys)
    return _capped(offsets, keys, longest).table(postings["key"].gather(starts))


def _capped(offsets: Array, keys: Array, longest: int) -> Lists:
    ends = offsets_of(np.minimum(np.diff(offsets), longest))
    documents, weights = np.empty(ends[-1], np.int32), np.empty(ends[-1], np.float32)
    _keep_heaviest(offsets, keys, ends, documents, weights)
    return Lists(ends, documents, weights)


@kernel
def _transpose(vectors: Lists, documents: Array, wanted: Array, ends: Array, keys: Array) -> None:
    for row in range(len(documents)):
        for at in range(vectors.offsets[row], vectors.offsets[row + 1]):
            ends[vectors.others[at] + 1] += wanted[row]
    total = 0
    for term in range(1, len(ends)):
        ends[term], total = total, total + ends[term]
    for row in range(len(documents)):
        if wanted[row]:
            for at in range(vectors.offsets[row], vectors.offsets[row + 1]):
                keys[ends[vectors.others[at] + 1]] = pack(vectors.scores[at], documents[row])
                ends[vectors.others[at] + 1] += 1


@kernel
def _pack_all(lists: Lists, keys: Array) -> None:
    for at in range(len(keys)):
        keys[at] = pack(lists.scores[at], lists.others[at])


@kernel
def _keep_heaviest(
    offsets: Array, keys: Array, ends: Array, documents: Array, weights: Array
) -> None:
    for term in range(len(offsets) - 1):
        term_keys = keys[offsets[term] : offsets[term + 1]]
        move_best_to_front(term_keys, len(term_keys), ends[term + 1] - ends[term])
        for at in range(ends[term], ends[term + 1]):
            key = term_keys[at - ends[term]]
            documents[at], weights[at] = number_of(key), score_of(key)
