"""Every model's candidates for a few products, side by side."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from abo_core.jit import Array, kernel
from abo_core.rules import may_show
from abo_training.engines.base import Shared
from abo_training.kernels.arrays import Lists, frozen, match
from abo_training.kernels.prefetch import prefetch
from abo_training.kernels.slots import FREE, find_slot, new_slots
from abo_training.kernels.threads import in_chunks
from abo_training.models.base import Model

T = TypeVar("T")
_PRODUCTS_PER_POOL = 256  # so that a pool stays in the processor's cache


class Pool(NamedTuple):
    items: Array  # the viewed products
    offsets: Array  # where each one's candidates lie in `others` and `shares`
    others: Array
    shares: Array  # [candidate, model]: a model's shares for one viewed product add up to 1
    totals: Array  # [viewed product, model]: the sum of the scores that the shares came from


def over_pools(
    work: Callable[[Pool, slice], T],
    products: pl.DataFrame,
    tables: Sequence[pl.DataFrame],
    models: Sequence[Model],
    facts: Shared,
) -> list[T]:
    """Call `work` with the pool of each run of rows in `products`."""
    items, records = frozen(products["item"]), facts.records
    lists = [Lists.of(table) for table in tables]
    rows = [
        match(products.select(model.key).to_series(), table["key"])
        for model, table in zip(models, tables, strict=True)
    ]
    longest = max((model.candidates + 1 for model in models), default=0)

    def pooled(start: int, stop: int) -> T:
        shape = (stop - start, len(models))
        others, scores = np.empty((*shape, longest), np.int32), np.empty((*shape, longest), "f4")
        lengths = np.zeros(shape, np.int32)
        for number, model in enumerate(models):
            sharpness = np.float32(model.sharpness)
            _copy(
                lists[number], rows[number][start:stop], sharpness, number, others, scores, lengths
            )
        own = items[start:stop]
        return work(Pool(own, *_merge(own, others, scores, lengths, records)), slice(start, stop))

    return in_chunks(pooled, len(items), _PRODUCTS_PER_POOL)


@kernel
def _copy(
    lists: Lists,
    rows: Array,
    sharpness: Any,
    model: int,
    others: Array,
    scores: Array,
    lengths: Array,
) -> None:
    for product, row in enumerate(rows):
        if row < 0:
            continue
        start = lists.offsets[row]
        length = lengths[product, model] = lists.offsets[row + 1] - start
        for at in range(length):
            others[product, model, at] = lists.others[start + at]
            scores[product, model, at] = lists.scores[start + at]
        if sharpness != 1:
            for at in range(length):
                scores[product, model, at] **= sharpness


@kernel
def _merge(
    items: Array, proposed: Array, scores: Array, lengths: Array, facts: Array
) -> tuple[Array, Array, Array, Array]:
    products, models, longest = proposed.shape
    offsets, totals = np.zeros(products + 1, np.int64), np.zeros((products, models), np.float32)
    others = np.empty(products * models * longest + 1, np.int32)
    slots = new_slots(models * longest)
    places, taken = np.empty(len(slots), np.uint32), np.empty(models * longest + 1, np.uint32)
    # First number each product's different candidates, writing over what the models proposed.
    count = 0
    for product in range(products):
        for model in range(models):
            for at in range(lengths[product, model]):
                other = proposed[product, model, at]
                prefetch(facts, other)
                slot = find_slot(slots, other)
                is_new = slots[slot] == FREE
                places[slot] = count if is_new else places[slot]
                slots[slot] = others[count] = other
                taken[count - offsets[product]] = slot
                proposed[product, model, at] = places[slot]
                count += is_new
        offsets[product + 1] = count
        for place in range(count - offsets[product]):
            slots[taken[place]] = FREE

    shares = np.zeros((count, models), np.float32)
    for product in range(products):
        item = items[product]
        for model in range(models):
            total = np.float32(0)
            for at in range(lengths[product, model]):
                other = others[proposed[product, model, at]]
                scores[product, model, at] *= (other != item) & may_show(facts[item], facts[other])
                total += scores[product, model, at]
            totals[product, model] = total
            if total > 0:
                for at in range(lengths[product, model]):
                    shares[proposed[product, model, at], model] = scores[product, model, at] / total
    return offsets, others[:count], shares, totals
