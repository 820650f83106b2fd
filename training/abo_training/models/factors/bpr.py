"""Bayesian personalised ranking, where a shopper's vector is built from their last actions.

    shopper = sum of  decay ** age * context(product), over the sum of those weights
    loss    = -log sigmoid(shopper . (vector(preferred) - vector(other)))

A shopper's last coordinate is always 1, which makes a product's last one its bias. A history is
one step for the context side: a running sum gives all its shoppers, and another takes their
gradients back, so an action costs the same whatever the context's length.
"""

from typing import Any, NamedTuple

import numpy as np

from abo_core.compute.jit import Array, inlined, vectorised
from abo_recommend.sessions.towers import CONTEXT_LENGTH
from abo_training.models.factors.features import DEEPEST, Rows
from abo_training.models.factors.histories import LONGEST, Histories

_MOST_DRAWS = 20  # for one negative


class Side(NamedTuple):
    table: Array  # [row, factor]
    sums: Array  # Adagrad's sum of squared gradients, for each row


class Steps(NamedTuple):
    rate: float
    decay: float
    product_penalty: float
    context_penalty: float
    tries: int  # negatives that are scored, of which the highest is used
    near_share: float  # the chance of keeping a negative, applied per shared taxonomy level


class Negatives(NamedTuple):
    pool: Array  # products, each as often as it should be drawn
    taxonomy: Array
    close_offsets: Array  # into `close`, which holds each product's co-occurring products
    close: Array


class Scratch(NamedTuple):
    items: Array
    kinds: Array
    triples: Array  # the place of an action, and the product that it is preferred to
    contexts: Array
    shoppers: Array
    weights: Array
    gradients: Array
    vectors: Array

    @staticmethod
    def of(factors: int, dtype: Any = np.float32) -> "Scratch":
        whole = (np.zeros(shape, np.int32) for shape in (LONGEST, LONGEST, (2 * LONGEST, 2)))
        per_action = (LONGEST + 1, factors)
        shapes = per_action, per_action, LONGEST + 1, per_action, (2, factors)
        return Scratch(*whole, *(np.zeros(shape, dtype) for shape in shapes))


@inlined
def _draw(state: Array, below: Any) -> Any:
    """Return a random integer under `below`, using SplitMix64."""
    bits = state[0] = state[0] + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits >> np.uint64(32)) * np.uint64(below) >> np.uint64(32))


@inlined
def dot(one: Array, other: Array) -> Any:
    total = np.float32(0)
    for factor in range(len(one)):
        total += one[factor] * other[factor]
    return total


@inlined
def compose(table: Array, rows: Rows, item: Any, vector: Array) -> None:
    for factor in range(len(vector)):
        vector[factor] = 0
    for at in range(rows.offsets[item], rows.offsets[item + 1]):
        row = table[rows.numbers[at]]
        for factor in range(len(vector)):
            vector[factor] += row[factor]


@inlined
def _ascend(
    side: Side, rows: Rows, item: Any, direction: Array, size: Any, rate: Any, penalty: Any
) -> None:
    """Take one Adagrad step along `size * direction` for each of the product's rows."""
    square = size * size * dot(direction, direction)
    for at in range(rows.offsets[item], rows.offsets[item + 1]):
        number = rows.numbers[at]
        side.sums[number] += square
        step, row = np.float32(rate) / np.sqrt(side.sums[number]), side.table[number]
        along, back = step * size, step * np.float32(penalty)
        for factor in range(len(row)):
            row[factor] += along * direction[factor] - back * row[factor]


@inlined
def form_shoppers(contexts: Array, rows: Rows, length: int, decay: float, scratch: Scratch) -> None:
    """Compute the shopper vectors: vector `t` stands for the first `t` of `scratch.items`."""
    keep, gone = np.float32(decay), np.float32(decay**CONTEXT_LENGTH)
    running, scratch.weights[0] = scratch.vectors[0], 0
    for factor in range(len(running)):
        running[factor] = 0
    for place in range(length):
        context, shopper = scratch.contexts[place], scratch.shoppers[place + 1]
        compose(contexts, rows, scratch.items[place], context)
        is_full = place >= CONTEXT_LENGTH
        oldest, leaving = (
            scratch.contexts[max(0, place - CONTEXT_LENGTH)],
            gone * np.float32(is_full),
        )
        weight = scratch.weights[place + 1] = (
            keep * scratch.weights[place] + np.float32(1) - leaving
        )
        for factor in range(len(running)):
            running[factor] = keep * running[factor] + context[factor] - leaving * oldest[factor]
            shopper[factor] = running[factor] / weight
        shopper[-1] = 1


@inlined
def learn_triples(
    products: Side,
    contexts: Side,
    rows: Rows,
    length: int,
    count: int,
    steps: Steps,
    scratch: Scratch,
) -> None:
    """Take the gradient steps for one history's triples. Call `form_shoppers` first."""
    preferred, other, factors = scratch.vectors[0], scratch.vectors[1], scratch.vectors.shape[1]
    for place in range(length):
        for factor in range(factors):
            scratch.gradients[place, factor] = 0
    for triple in range(count):
        place, negative = scratch.triples[triple, 0], scratch.triples[triple, 1]
        shopper, gradient, item = (
            scratch.shoppers[place],
            scratch.gradients[place],
            scratch.items[place],
        )
        compose(products.table, rows, item, preferred)
        compose(products.table, rows, negative, other)
        error = np.float32(1) / (
            np.float32(1) + np.exp(dot(shopper, preferred) - dot(shopper, other))
        )
        part = error / scratch.weights[place]
        for factor in range(factors):
            gradient[factor] += part * (preferred[factor] - other[factor])
        _ascend(products, rows, item, shopper, error, steps.rate, steps.product_penalty)
        _ascend(products, rows, negative, shopper, -error, steps.rate, steps.product_penalty)

    keep, gone = np.float32(steps.decay), np.float32(steps.decay**CONTEXT_LENGTH)
    running = scratch.vectors[0]
    for factor in range(factors):
        running[factor] = 0
    for place in range(length - 2, -1, -1):
        beyond = place + 1 + CONTEXT_LENGTH
        farthest = scratch.gradients[min(beyond, length - 1)]
        leaving = gone * np.float32(beyond < length)
        nearest = scratch.gradients[place + 1]
        for factor in range(factors):
            running[factor] = keep * running[factor] + nearest[factor] - leaving * farthest[factor]
        running[-1] = 0
        whole = np.float32(1)
        _ascend(
            contexts, rows, scratch.items[place], running, whole, steps.rate, steps.context_penalty
        )


@inlined
def _holds(values: Array, start: Any, stop: Any, value: Any) -> Any:
    is_present = False
    for at in range(np.uint64(start), np.uint64(stop)):
        is_present |= values[at] == value
    return is_present


@inlined
def choose_triples(
    products: Array,
    rows: Rows,
    negatives: Negatives,
    length: int,
    steps: Steps,
    state: Array,
    scratch: Scratch,
) -> int:
    """Choose one history's training triples, and return their number.

    Each action is preferred to an unseen product, and to one in the history with the next weaker
    kind of event.
    """
    count, taxonomy = 0, negatives.taxonomy
    for place in range(1, length):
        item, chosen, highest, scored = scratch.items[place], -1, np.float32(0), 0
        start, stop = negatives.close_offsets[item], negatives.close_offsets[item + 1]
        for _ in range(_MOST_DRAWS):
            other, chance = negatives.pool[_draw(state, len(negatives.pool))], 1.0
            for up in range(DEEPEST if taxonomy[item, 0] >= 0 else 0):
                chance *= steps.near_share if taxonomy[item, up] == taxonomy[other, up] else 1
            if (
                (chance < 1 and _draw(state, 2**20) >= chance * 2**20)
                or _holds(scratch.items, 0, length, other)
                or _holds(negatives.close, start, stop, other)
            ):
                continue
            score = np.float32(0)
            for at in range(rows.offsets[other], rows.offsets[other + 1]):
                score += dot(scratch.shoppers[place], products[rows.numbers[at]])
            if chosen < 0 or score > highest:
                chosen, highest = other, score
            scored += 1
            if scored == steps.tries:
                break
        scratch.triples[count, 0], scratch.triples[count, 1] = place, chosen
        count += chosen >= 0

        weaker, first = -1, _draw(state, length)
        for step in range(length if scratch.kinds[place] else 0):
            at = (first + step) % length
            fits = scratch.kinds[at] < scratch.kinds[place] and scratch.items[at] != item
            if fits and (weaker < 0 or scratch.kinds[at] > scratch.kinds[weaker]):
                weaker = at
        scratch.triples[count, 0], scratch.triples[count, 1] = place, scratch.items[max(weaker, 0)]
        count += weaker >= 0
    return count


@vectorised
def learn_histories(
    order: Array,
    histories: Histories,
    products: Side,
    contexts: Side,
    rows: Rows,
    negatives: Negatives,
    steps: Steps,
    state: Array,
    scratch: Scratch,
) -> None:
    for history in order:
        start = histories.offsets[history]
        length, instant = histories.offsets[history + 1] - start, 0
        for place in range(length):  # what happened at one instant comes in a random order
            instant = instant if histories.tied[start + place] else place
            at = instant + _draw(state, place - instant + 1)
            scratch.items[place], scratch.kinds[place] = scratch.items[at], scratch.kinds[at]
            scratch.items[at] = histories.items[start + place]
            scratch.kinds[at] = histories.kinds[start + place]
        form_shoppers(contexts.table, rows, length - 1, steps.decay, scratch)
        count = choose_triples(products.table, rows, negatives, length, steps, state, scratch)
        learn_triples(products, contexts, rows, length, count, steps, scratch)


@vectorised
def compose_all(table: Array, rows: Rows, vectors: Array) -> None:
    for item in range(len(vectors)):
        compose(table, rows, item, vectors[item])
