"""Every model's candidates for a few products, side by side."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from abo_core.compute.arrays import Lists, frozen, match, rows_of
from abo_core.compute.jit import Array, kernel
from abo_core.compute.prefetch import prefetch
from abo_core.compute.slots import FREE, find_slot, new_slots
from abo_core.compute.threads import in_chunks, in_threads, per_thread
from abo_core.domain.eligibility import may_show
from abo_core.domain.variety import looks_like_itself
from abo_training.engines.base import Shared
from abo_training.ensemble.buckets import popularity_bucket
from abo_training.ensemble.crossing import Links, may_propose
from abo_training.ensemble.substitutes import kinship
from abo_training.models.base import ITEM, SOLD_OUT_CANDIDATES, Model

T = TypeVar("T")
_PRODUCTS_PER_POOL = 256  # so that a pool stays in the processor's cache

# The few item features that ranking reads repeatedly. `bucket` is -1 if rules forbid the product.
_CANDIDATE = np.dtype(
    [
        *[(name, "i4") for name in ("item", "family", "bucket")],
        ("kinship", "u2"),
        ("sold_out", "u2"),
    ]
)
# One model's share for one candidate. For one viewed product, a model's shares for the products in
# stock add up to 1.
_VOTE = np.dtype([("place", "u4"), ("share", "f4"), ("model", "u2"), ("bucket", "u2")])


class Pool(NamedTuple):
    items: Array  # the viewed products
    offsets: Array  # where each one's candidates lie in `others`
    others: Array
    ends: Array  # the same for `votes`
    votes: Array
    totals: Array  # [viewed product, model]: the sum of the scores that the shares came from
    finds_substitutes: Array  # by model
    follows_shoppers: Array


def over_pools(
    work: Callable[[Pool, slice], T],
    products: pl.DataFrame,
    tables: Sequence[pl.DataFrame],
    models: Sequence[Model],
    item_features: Shared,
) -> list[T]:
    """Call `work` with the pool of each chunk of `products`. It must copy whatever it keeps."""
    items, records = frozen(products["item"]), item_features.records
    lists, links = [Lists.of(table) for table in tables], Links.of(products)

    def rows_in(number: int) -> Array:
        key, keys = models[number].key, tables[number]["key"]
        if key is ITEM:
            return frozen(rows_of(keys, len(records))[items])
        return match(products.select(key).to_series(), keys)

    rows = in_threads(rows_in, range(len(models)))
    longest = max((model.candidates + 1 + SOLD_OUT_CANDIDATES for model in models), default=0)
    shape = (_PRODUCTS_PER_POOL, len(models), longest)
    kinds = (
        np.array([model.finds_substitutes for model in models], bool),
        np.array([model.reads_events and model.key is ITEM for model in models], bool),
    )
    room = _PRODUCTS_PER_POOL * len(models) * longest + 1

    @per_thread
    def scratch() -> tuple[Array, ...]:
        slots = new_slots(len(models) * longest)
        proposed = np.empty(shape, np.int32), np.empty(shape, np.float32)
        pooled = np.empty(room, _CANDIDATE), np.empty(room, _VOTE)
        return *proposed, *pooled, slots, np.empty(len(slots), np.uint32)

    def pooled(start: int, stop: int) -> T:
        proposed, scores, others, votes, slots, places = scratch()
        lengths = np.zeros((stop - start, len(models)), np.int32)
        for number, model in enumerate(models):
            quarters = round(4 * model.sharpness)
            _copy(
                lists[number], rows[number][start:stop], quarters, number, proposed, scores, lengths
            )
        offsets, ends = np.zeros((2, stop - start + 1), np.int64)
        totals = np.empty(lengths.shape, np.float32)
        pool = Pool(items[start:stop], offsets, others, ends, votes, totals, *kinds)
        chunk_links = links.of_rows(slice(start, stop))
        _merge(proposed, scores, lengths, records, chunk_links, pool, slots, places)
        pool = pool._replace(others=others[: offsets[-1]], votes=votes[: ends[-1]])
        return work(pool, slice(start, stop))

    return in_chunks(pooled, len(items), _PRODUCTS_PER_POOL)


def dense_shares(pool: Pool) -> Array:
    """Return the shares as a dense array, indexed by [candidate, model]."""
    shares = np.zeros((len(pool.others), pool.totals.shape[1]), np.float32)
    _spread_votes(pool.votes, shares)
    return shares


@kernel
def _spread_votes(votes: Array, shares: Array) -> None:
    for at in range(len(votes)):
        shares[votes[at].place, votes[at].model] = votes[at].share


@kernel
def _copy(
    lists: Lists,
    rows: Array,
    quarters: int,
    model: int,
    proposed: Array,
    scores: Array,
    lengths: Array,
) -> None:
    """Copy a model's lists, raising the scores to the power `quarters / 4`.

    It uses square roots, which are far faster than `pow`.
    """
    for product, row in enumerate(rows):
        if row < 0:
            continue
        start, stop = lists.offsets[row], lists.offsets[row + 1]
        lengths[product, model] = stop - start
        others, plain = lists.others[start:stop], lists.scores[start:stop]
        copied, raised = proposed[product, model], scores[product, model]
        for at in range(len(others)):
            copied[at] = others[at]
        for at in range(len(plain)):
            root = np.sqrt(plain[at])
            half = root if quarters & 2 else np.float32(1)
            raised[at] = half * (np.sqrt(root) if quarters & 1 else np.float32(1))
        for _ in range(quarters // 4):
            for at in range(len(plain)):
                raised[at] *= plain[at]


@kernel
def _merge(
    proposed: Array,
    scores: Array,
    lengths: Array,
    item_features: Array,
    links: Links,
    pool: Pool,
    slots: Array,
    places: Array,
) -> None:
    others, count, voted = pool.others, np.uint64(0), np.uint64(0)
    for product, item in enumerate(pool.items):
        # Number the different candidates, writing their places over what the models proposed.
        first = count
        for model in range(lengths.shape[1]):
            proposals = proposed[product, model]
            for at in range(lengths[product, model]):
                other = proposals[at]
                prefetch(item_features, other)
                slot = find_slot(slots, other)
                is_new = slots[slot] == FREE
                proposals[at] = places[slot] = count if is_new else places[slot]
                slots[slot] = others[count].item = other
                others[count].bucket = slot
                count += np.uint64(is_new)

        viewed = item_features[item]
        for place in range(first, count):
            candidate = others[place]
            features = item_features[np.uint32(candidate.item)]
            slots[np.uint64(candidate.bucket)] = FREE
            candidate.kinship, candidate.family = kinship(viewed, features), features.family
            candidate.sold_out = features.sold_out
            may_return = features.sold_out & (features.adult == viewed.adult)
            is_allowed = (candidate.item != item) & (may_show(viewed, features) | may_return)
            is_allowed &= not looks_like_itself(viewed, features)
            is_allowed = is_allowed and may_propose(viewed, features, links, product)
            candidate.bucket = popularity_bucket(features) if is_allowed else -1

        for model in range(lengths.shape[1]):
            proposals, raised = proposed[product, model], scores[product, model]
            total, with_sold_out, start = np.float32(0), np.float32(0), voted
            for at in range(lengths[product, model]):
                vote, bucket = pool.votes[voted], others[np.uint32(proposals[at])].bucket
                vote.place, vote.share, vote.model, vote.bucket = (
                    proposals[at],
                    raised[at],
                    model,
                    bucket,
                )
                counts = (bucket >= 0) & (raised[at] > 0)
                counted = raised[at] if counts else np.float32(0)
                with_sold_out += counted
                total += np.float32(0) if others[np.uint32(proposals[at])].sold_out else counted
                voted += np.uint64(counts)
            pool.totals[product, model] = total
            for at in range(start, voted):
                pool.votes[at].share /= total or with_sold_out
        pool.offsets[product + 1], pool.ends[product + 1] = count, voted
