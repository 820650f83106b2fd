"""For each term, the documents in which it weighs most."""

import numpy as np
import polars as pl

from abo_core.jit import Array, kernel
from abo_training.engines.base import Dataset, Engine
from abo_training.kernels.arrays import Lists, frozen
from abo_training.kernels.top import move_best_to_front, number_of, pack, score_of


def index_terms(engine: Engine, vectors: Dataset, terms: int, longest: int) -> Dataset:
    """Rows of `key` (the term), `others` (documents, in no order) and `scores`."""
    own = engine.apply(_own_postings, vectors, to="key", terms=terms, longest=longest)
    return own if engine.partitions == 1 else engine.apply(_merge, own, longest=longest)


def _own_postings(vectors: pl.DataFrame, terms: int, longest: int) -> pl.DataFrame:
    wanted = frozen(vectors["shown"].list.len() > 0)
    offsets, keys = _transpose(Lists.of(vectors), frozen(vectors["key"]), wanted, terms)
    used = np.flatnonzero(np.diff(offsets))
    offsets = frozen(np.append(offsets[used], offsets[-1]))
    return Lists(*_cap(offsets, keys, longest)).table(pl.Series(used, dtype=pl.Int32))


def _merge(postings: pl.DataFrame, longest: int) -> pl.DataFrame:
    postings = postings.sort("key")
    lists, starts = Lists.of(postings), postings["key"].is_first_distinct().arg_true()
    offsets = frozen(np.append(lists.offsets[frozen(starts)], lists.offsets[-1]))
    return Lists(*_cap(offsets, _pack_all(lists), longest)).table(postings["key"].gather(starts))


@kernel
def _transpose(vectors: Lists, documents: Array, wanted: Array, terms: int) -> tuple[Array, Array]:
    ends = np.zeros(terms + 1, np.int64)
    for row in range(len(documents)):
        for at in range(vectors.offsets[row], vectors.offsets[row + 1]):
            ends[vectors.others[at] + 1] += wanted[row]
    total = 0
    for term in range(terms):
        ends[term + 1], total = total, total + ends[term + 1]
    keys = np.empty(total, np.int64)
    for row in range(len(documents)):
        if wanted[row]:
            for at in range(vectors.offsets[row], vectors.offsets[row + 1]):
                keys[ends[vectors.others[at] + 1]] = pack(vectors.scores[at], documents[row])
                ends[vectors.others[at] + 1] += 1
    return ends, keys


@kernel
def _pack_all(lists: Lists) -> Array:
    keys = np.empty(len(lists.others), np.int64)
    for at in range(len(keys)):
        keys[at] = pack(lists.scores[at], lists.others[at])
    return keys


@kernel
def _cap(offsets: Array, keys: Array, longest: int) -> tuple[Array, Array, Array]:
    ends = np.zeros(len(offsets), np.int64)
    for term in range(len(offsets) - 1):
        ends[term + 1] = ends[term] + min(longest, offsets[term + 1] - offsets[term])
    documents, weights = np.empty(ends[-1], np.int32), np.empty(ends[-1], np.float32)
    for term in range(len(offsets) - 1):
        own = keys[offsets[term] : offsets[term + 1]]
        move_best_to_front(own, len(own), longest)
        for at in range(ends[term], ends[term + 1]):
            key = own[at - ends[term]]
            documents[at], weights[at] = number_of(key), score_of(key)
    return ends, documents, weights
