"""Products with a similar title and description: the cosine of their tf-idf vectors.

Comparing every pair that shares a word is quadratic. Instead each document gathers a shortlist
through its heaviest terms, and only the shortlist is scored exactly.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl
from pydantic import Field

from abo_core.jit import Array, kernel
from abo_training.engines.base import Dataset
from abo_training.kernels.arrays import Lists, distinct, flat, frozen, offsets_of, rows_of
from abo_training.kernels.prefetch import prefetch
from abo_training.kernels.top import best_lists, keep_best, move_best_to_front, number_of, pack
from abo_training.models.base import Candidates, Model
from abo_training.models.text.postings import index_terms
from abo_training.models.text.vectors import vectorise
from abo_training.preparation.shop import Shop

_TERMS_FOLLOWED = 32
_LOOK_AHEAD = 4


class Similar(Model):
    sharpness: float = Field(3, gt=0, le=20)
    effort: int = Field(3000, ge=100, le=1_000_000)  # documents looked at for each product
    shortlist: int = Field(100, ge=10, le=2000)

    needs = (("title", "description"),)
    reads_events = False

    def build(self, shop: Shop, built: Mapping[str, Candidates], sources: Dataset) -> Dataset:
        engine, size = shop.engine, shop.size
        vectors, terms = vectorise(engine, shop.products, shown=self.candidates + 1)
        postings = index_terms(engine, vectors, terms, longest=self.effort // 2)
        postings = engine.fetch(postings, "key", _all_others, vectors)
        shortlists = engine.apply(_shortlist, vectors, postings, model=self, size=size, terms=terms)
        del postings
        rivals = engine.fetch(vectors, "key", _all_others, shortlists)
        return engine.apply(
            _rescore, vectors, shortlists, rivals, to="key", model=self, size=size, terms=terms
        )


def _all_others(lists: pl.DataFrame) -> pl.DataFrame:
    others = frozen(flat(lists["others"]))
    return pl.DataFrame({"key": distinct(others, others.max(initial=0) + 1)})


def _shortlist(
    vectors: pl.DataFrame, postings: pl.DataFrame, model: Similar, size: int, terms: int
) -> pl.DataFrame:
    index = Lists.of(postings)
    names = distinct(index.others, size)
    index = index._replace(others=frozen(rows_of(names, size)[index.others], np.uint32))
    length = max(model.shortlist, 2 * model.candidates)
    arguments = Lists.of(vectors), index, rows_of(postings["key"], terms), len(names), model.effort
    lists = best_lists(_gather, vectors.height, length, *arguments, names=names)
    return lists.table(vectors["key"]).drop("scores")


@kernel
def _gather(
    first_row: int,
    best: Array,
    counts: Array,
    vectors: Lists,
    postings: Lists,
    rows: Array,
    documents: int,
    effort: int,
) -> None:
    sums = np.zeros(documents, np.float32)
    touched, keys = np.empty(2 * effort, np.uint32), np.empty(2 * effort + 10_000, np.int64)
    heaviest = np.empty(_TERMS_FOLLOWED, np.int64)
    for row in range(len(counts)):
        start, stop = vectors.offsets[first_row + row], vectors.offsets[first_row + row + 1]
        terms = min(stop - start, len(keys))
        for term in range(terms):
            keys[term] = pack(vectors.scores[start + term], term)
        count, spent = np.uint64(0), 0
        for rank in range(keep_best(keys, terms, heaviest)):
            term = start + number_of(heaviest[rank])
            found, weight = rows[vectors.others[term]], vectors.scores[term]
            if found < 0:
                continue
            begin, end = postings.offsets[found], postings.offsets[found + 1]
            for at in range(np.uint64(begin), np.uint64(end)):
                other = postings.others[at]
                touched[count] = other
                count += np.uint64(sums[other] == 0)
                sums[other] += weight * postings.scores[at]
            spent += end - begin
            if spent >= effort:
                break
        for position in range(count):
            other = touched[position]
            keys[position] = pack(sums[other], other)
            sums[other] = 0
        counts[row] = min(np.int64(count), best.shape[1])
        move_best_to_front(keys, np.int64(count), best.shape[1])
        for position in range(counts[row]):
            best[row, position] = keys[position]


def _rescore(
    vectors: pl.DataFrame,
    shortlists: pl.DataFrame,
    rivals: pl.DataFrame,
    model: Similar,
    size: int,
    terms: int,
) -> pl.DataFrame:
    members = flat(vectors["members"])
    own_rows = np.repeat(np.arange(vectors.height), vectors["members"].list.len())
    lists = best_lists(
        _score_exactly,
        len(members),
        model.candidates,
        frozen(members),
        frozen(own_rows),
        Lists.of(vectors),
        frozen(rows_of(shortlists["key"], size)[frozen(vectors["key"])]),
        offsets_of(shortlists["others"].list.len()),
        frozen(flat(shortlists["others"])),
        rows_of(rivals["key"], size),
        Lists.of(rivals),
        offsets_of(rivals["shown"].list.len()),
        frozen(flat(rivals["shown"])),
        int(frozen(shortlists["others"].list.len()).max(initial=0)) * (model.candidates + 1),
        terms,
    )
    return lists.table(members)


@kernel
def _score_exactly(
    first_row: int,
    best: Array,
    counts: Array,
    items: Array,
    own_rows: Array,
    vectors: Lists,
    shortlist_rows: Array,
    shortlist_offsets: Array,
    shortlists: Array,
    rival_rows: Array,
    rivals: Lists,
    shown_offsets: Array,
    shown: Array,
    most: int,
    terms: int,
) -> None:
    weights, keys = np.zeros(terms, np.float32), np.empty(most, np.int64)
    nearest, found = np.empty(best.shape[1] + 1, np.int64), 0
    for row in range(len(counts)):
        own = own_rows[first_row + row]
        if row == 0 or own != own_rows[first_row + row - 1]:  # else the same text as the last
            for at in range(vectors.offsets[own], vectors.offsets[own + 1]):
                weights[vectors.others[at]] = vectors.scores[at]
            count, listed = 0, shortlist_rows[own]
            start, stop = shortlist_offsets[listed], shortlist_offsets[listed + 1]
            for position in range(start, stop):
                later = rivals.offsets[
                    rival_rows[shortlists[min(position + _LOOK_AHEAD, stop - 1)]]
                ]
                for ahead in (0, 16):
                    prefetch(rivals.others, later + ahead)
                    prefetch(rivals.scores, later + ahead)
                rival, cosine = rival_rows[shortlists[position]], np.float32(0)
                begin, end = rivals.offsets[rival], rivals.offsets[rival + 1]
                for term in range(np.uint64(begin), np.uint64(end)):
                    cosine += weights[np.uint32(rivals.others[term])] * rivals.scores[term]
                for at in range(shown_offsets[rival], shown_offsets[rival + 1]):
                    keys[count] = pack(cosine, shown[at])
                    count += 1
            for at in range(vectors.offsets[own], vectors.offsets[own + 1]):
                weights[vectors.others[at]] = 0
            found = keep_best(keys, count, nearest)
        for position in range(found):
            if number_of(nearest[position]) != items[first_row + row] and counts[row] < len(
                best[row]
            ):
                best[row, counts[row]] = nearest[position]
                counts[row] += 1
