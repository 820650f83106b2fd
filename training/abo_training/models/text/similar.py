"""Products with a similar title and description: the cosine of their tf-idf vectors.

Comparing every pair that shares a word is quadratic. Instead each document gathers a shortlist
through its heaviest terms, and only the shortlist is scored exactly.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import polars as pl
from pydantic import Field

from abo_core.compute.arrays import Lists, distinct, flat, frozen, offsets_of, rows_of
from abo_core.compute.jit import Array, kernel
from abo_core.compute.prefetch import prefetch
from abo_core.compute.top import (
    best_lists,
    keep_best,
    move_best_to_front,
    number_of,
    pack,
    score_of,
)
from abo_training.engines.base import Dataset
from abo_training.models.base import MAX_CANDIDATES, Candidates, Model
from abo_training.models.text.kinds import learn_word_weights, singular
from abo_training.models.text.postings import index_terms
from abo_training.models.text.vectors import MAX_TEXT_CHARACTERS, TermWeights, vectorise
from abo_training.preparation.shop import Shop

_TERMS_FOLLOWED = 32
_LOOK_AHEAD = 4
_UNIT = np.float32(65_000)  # partial cosines fit 16 bits, so that twice as many stay in the cache


class Similar(Model):
    candidates: int = Field(80, ge=1, le=MAX_CANDIDATES)
    sharpness: float = Field(3, gt=0, le=8, multiple_of=0.25)
    # Per document, how many others are looked at and how many are scored exactly.
    # Both defaults fall as the number of documents grows.
    effort: int | None = Field(None, ge=100, le=1_000_000)
    shortlist: int | None = Field(None, ge=10, le=2000)

    needs: ClassVar[tuple[tuple[str, ...], ...]] = (("title", "description"),)
    reads_events, finds_substitutes, is_symmetric = False, True, True
    when_large: ClassVar[Mapping[str, Any]] = {"candidates": 40}
    # Its candidates stay the same while these columns of the products do.
    columns: ClassVar[tuple[str, ...]] = (
        "title",
        "description",
        "adult",
        "recommendable",
        "sold_out",
    )
    text: ClassVar[pl.Expr] = pl.concat_str(
        "title", "description", separator=" ", ignore_nulls=True
    )

    def term_weights(self, shop: Shop) -> TermWeights | None:
        return None

    def build(self, shop: Shop, built: Mapping[str, Candidates], sources: Dataset) -> Dataset:
        engine, size = shop.engine, shop.size
        vectors, documents, terms = vectorise(
            engine, shop.products, self.text, self.candidates + 1, self.term_weights(shop)
        )
        effort = self.effort or min(max(10**9 // (documents + 1), 2000), 20_000)
        length = self.shortlist or min(max(2 * 10**7 // (documents + 1), 50), 200)
        length = max(length, self.candidates + 1)
        postings = index_terms(engine, vectors, terms, longest=effort // 4)
        postings = engine.fetch_widely(postings, "key", _all_others, vectors)
        shortlists = engine.apply(
            _shortlist, vectors, postings, size=size, terms=terms, effort=effort, length=length
        )
        del postings
        rivals = engine.fetch_widely(vectors, "key", _all_others, shortlists)
        return engine.apply(
            _rescore, vectors, shortlists, rivals, to="key", model=self, size=size, terms=terms
        )


class SimilarTitle(Similar):
    """Compares titles only, as long descriptions would drown the name that a series shares."""

    needs = (("title",), ("description",))
    when_large: ClassVar[Mapping[str, Any]] = {"candidates": 10, "effort": 1000, "shortlist": 20}
    text = pl.col("title")


class SameKind(Similar):
    """Compares titles by the words that say what a thing is, where no category says so."""

    candidates: int = Field(40, ge=1, le=MAX_CANDIDATES)

    needs, needless_with = (("title",),), ("category",)
    columns = *Similar.columns, "price"
    text = singular(pl.col("title"))

    def term_weights(self, shop: Shop) -> TermWeights:
        return learn_word_weights(shop.engine, shop.products, shop.size)


def _all_others(lists: pl.DataFrame) -> pl.DataFrame:
    others = frozen(flat(lists["others"]))
    return pl.DataFrame({"key": distinct(others, others.max(initial=0) + 1)})


def _shortlist(
    vectors: pl.DataFrame, postings: pl.DataFrame, size: int, terms: int, effort: int, length: int
) -> pl.DataFrame:
    index = Lists.of(postings)
    names = distinct(index.others, size)
    index = index._replace(others=frozen(rows_of(names, size)[index.others], np.uint32))
    most = max(2 * effort, MAX_TEXT_CHARACTERS)

    def scratch() -> tuple[Array, ...]:
        sums, touched = np.zeros(len(names), np.uint16), np.empty(most, np.uint32)
        return sums, touched, np.empty(most, np.int64), np.empty(_TERMS_FOLLOWED, np.int64)

    # Documents with the same heaviest term read the same postings, so they go one after another.
    heaviest = pl.col("others").list.get(pl.col("scores").list.arg_max(), null_on_oob=True)
    order = vectors.select(heaviest.arg_sort()).to_series()
    arguments = frozen(order), Lists.of(vectors), index, rows_of(postings["key"], terms), effort
    lists = best_lists(_gather, vectors.height, length, *arguments, scratch=scratch, names=names)
    return lists.table(vectors["key"].gather(order)).drop("scores")


@kernel
def _gather(
    first_row: int,
    best: Array,
    counts: Array,
    order: Array,
    vectors: Lists,
    postings: Lists,
    rows: Array,
    effort: int,
    sums: Array,
    touched: Array,
    keys: Array,
    heaviest: Array,
) -> None:
    for row in range(len(counts)):
        document = order[first_row + row]
        start, stop = vectors.offsets[document], vectors.offsets[document + 1]
        terms = min(stop - start, len(keys))
        for term in range(terms):
            keys[term] = pack(vectors.scores[start + term], term)
        count, spent = np.uint64(0), 0
        for rank in range(keep_best(keys, terms, heaviest)):
            term = start + number_of(heaviest[rank])
            posting_row, weight = rows[vectors.others[term]], vectors.scores[term] * _UNIT
            if posting_row < 0:
                continue
            begin, end = postings.offsets[posting_row], postings.offsets[posting_row + 1]
            for at in range(np.uint64(begin), np.uint64(end)):
                other = postings.others[at]
                touched[count] = other
                count += np.uint64(sums[other] == 0)
                sums[other] += np.uint32(weight * postings.scores[at] + np.float32(1))
            spent += end - begin
            if spent >= effort:
                break
        # The first documents came through the heaviest terms: they set a bar that few others clear.
        length, kept, bar = best.shape[1], np.uint64(0), 0
        for position in range(count):
            other = touched[position]
            keys[kept] = key = pack(sums[other], other)
            kept += np.uint64(key > bar)
            sums[other] = 0
            if kept == 4 * length:
                move_best_to_front(keys, np.int64(kept), length)
                kept, bar = np.uint64(length), keys[0]
                for at in range(length):
                    bar = min(bar, keys[at])
        counts[row] = min(np.int64(kept), length)
        move_best_to_front(keys, np.int64(kept), length)
        for position in range(counts[row]):
            best[row, position] = keys[position]


class _Documents(NamedTuple):
    vectors: Lists
    member_offsets: Array
    members: Array

    @staticmethod
    def of(table: pl.DataFrame, members: str) -> "_Documents":
        offsets = offsets_of(table[members].list.len())
        return _Documents(Lists.of(table), offsets, frozen(flat(table[members])))


def _rescore(
    vectors: pl.DataFrame,
    shortlists: pl.DataFrame,
    rivals: pl.DataFrame,
    model: Similar,
    size: int,
    terms: int,
) -> pl.DataFrame:
    # In the shortlists' order, in which neighbouring rows need much the same rivals.
    documents = frozen(rows_of(vectors["key"], size)[frozen(shortlists["key"])])
    members = vectors["members"].gather(documents)
    lengths = frozen(shortlists["others"].list.len())
    longest, kept = int(lengths.max(initial=0)), model.candidates + 1  # with the product itself

    def scratch() -> tuple[Array, ...]:
        keys, nearest = np.empty(longest * (kept + 1), np.int64), np.empty(kept, np.int64)
        return np.zeros(terms, np.float32), np.empty((longest, 2), np.uint64), keys, nearest

    items = flat(members)
    lists = best_lists(
        _score_exactly,
        len(items),
        model.candidates,
        frozen(items),
        frozen(np.repeat(np.arange(len(members)), members.list.len())),
        documents,
        Lists.of(vectors),
        offsets_of(lengths),
        frozen(flat(shortlists["others"])),
        rows_of(rivals["key"], size),
        _Documents.of(rivals, "shown"),
        scratch=scratch,
    )
    return lists.table(items)


@kernel
def _score_exactly(
    first_row: int,
    best: Array,
    counts: Array,
    items: Array,
    shortlist_rows: Array,
    vector_rows: Array,
    vectors: Lists,
    offsets: Array,
    shortlists: Array,
    rival_rows: Array,
    rivals: _Documents,
    weights: Array,
    ranges: Array,
    keys: Array,
    nearest: Array,
) -> None:
    nearest_count = 0
    for row in range(len(counts)):
        listed = shortlist_rows[first_row + row]
        if row == 0 or listed != shortlist_rows[first_row + row - 1]:  # else the same text again
            document, shortlist = (
                vector_rows[listed],
                shortlists[offsets[listed] : offsets[listed + 1]],
            )
            for at in range(vectors.offsets[document], vectors.offsets[document + 1]):
                weights[vectors.others[at]] = vectors.scores[at]
            _cosines(weights, shortlist, rival_rows, rivals.vectors, ranges, keys)
            for at in range(vectors.offsets[document], vectors.offsets[document + 1]):
                weights[vectors.others[at]] = 0
            count = 0
            for key in nearest[: keep_best(keys, len(shortlist), nearest)]:
                rival = rival_rows[number_of(key)]
                for at in range(rivals.member_offsets[rival], rivals.member_offsets[rival + 1]):
                    keys[count] = pack(score_of(key), rivals.members[at])
                    count += 1
            nearest_count = keep_best(keys, count, nearest)
        for key in nearest[:nearest_count]:
            if number_of(key) != items[first_row + row] and counts[row] < best.shape[1]:
                best[row, counts[row]] = key
                counts[row] += 1


@kernel
def _cosines(
    weights: Array, shortlist: Array, rows: Array, rivals: Lists, ranges: Array, keys: Array
) -> None:
    for position, document in enumerate(shortlist):  # a separate loop overlaps the cache misses
        row = np.uint32(rows[np.uint32(document)])
        ranges[position, 0], ranges[position, 1] = rivals.offsets[row], rivals.offsets[row + 1]
    for position, document in enumerate(shortlist):
        later = np.int64(ranges[np.uint64(min(position + _LOOK_AHEAD, len(shortlist) - 1)), 0])
        for ahead in (0, 16, 32):
            prefetch(rivals.others, later + ahead)
            prefetch(rivals.scores, later + ahead)
        cosine = np.float32(0)
        for term in range(ranges[position, 0], ranges[position, 1]):
            cosine += weights[np.uint32(rivals.others[term])] * rivals.scores[term]
        keys[position] = pack(cosine, document)
