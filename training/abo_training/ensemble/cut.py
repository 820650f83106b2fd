"""From scored candidates to final lists: order, cap each family, cut, and fill."""

from typing import Any

import numpy as np

from abo_core.jit import Array, inlined, kernel
from abo_core.rules import PlacementRules, fits_placement
from abo_training.ensemble.blend import state_of, tier_of
from abo_training.ensemble.pool import Pool
from abo_training.kernels.arrays import Lists
from abo_training.kernels.top import keep_best, number_of, pack, score_of

# These follow the models in a run's sources.
FILL_SOURCES = ("category_fill", "shop_fill")


@inlined
def _has_room(families: Array, count: int, family: Any, rules: PlacementRules) -> Any:
    relatives = 0
    if rules.per_family <= count:
        for position in range(count):
            relatives += families[position] == family
    return relatives < rules.per_family


@kernel
def cut_lists(
    pool: Pool,
    scores: Array,
    weights: Array,
    pages: Array,
    for_family: Array,
    fills: Lists,
    fill_rows: Array,
    facts: Array,
    rules: PlacementRules,
    length: int,
) -> tuple[Array, Array, Array, Array]:
    """`pages` are positions in the pool. Returns lengths, products, scores and sources."""
    models = weights.shape[2]
    lengths, others = np.zeros(len(pages), np.int32), np.empty(len(pages) * length, np.int32)
    kept_scores, sources = np.zeros(len(others), np.float32), np.empty(len(others), np.uint8)
    keys, batch = np.empty(len(scores) + 1, np.int64), np.empty(length, np.int64)
    families = np.empty(length, np.int32)
    filled = 0
    for page, product in enumerate(pages):
        item = pool.items[product]
        viewed, count, waiting = facts[item], 0, 0
        for at in range(pool.offsets[product], pool.offsets[product + 1]):
            keys[waiting] = pack(scores[at], at)
            fits = scores[at] > 0
            if for_family[page]:
                fits &= fits_placement(viewed, facts[pool.others[at]], True, rules)
            waiting += fits
        done = 0
        while count < length and done < waiting:
            found = keep_best(keys[done:], waiting - done, batch)
            done += found
            for key in batch[:found]:
                at = number_of(key)
                other = facts[pool.others[at]]
                if count == length or not _has_room(families, count, other.family, rules):
                    continue
                tier, state, source, most = tier_of(viewed), state_of(other), 0, np.float32(0)
                for model in range(models):
                    part = weights[tier, state, model] * pool.shares[at, model]
                    source, most = model if part > most else source, max(part, most)
                others[filled + count], families[count] = pool.others[at], other.family
                kept_scores[filled + count], sources[filled + count] = score_of(key), source
                count += 1

        steps = fill_rows.shape[1] if rules.filled else 0
        for step in range(steps):
            row = fill_rows[product, step]
            if row < 0:
                continue
            for at in range(fills.offsets[row], fills.offsets[row + 1]):
                if count == length:
                    break
                filler = fills.others[at]
                other = facts[filler]
                if filler == item or not fits_placement(viewed, other, for_family[page], rules):
                    continue
                is_new = True
                for position in range(filled, filled + count):
                    is_new &= others[position] != filler
                if is_new and _has_room(families, count, other.family, rules):
                    others[filled + count], families[count] = filler, other.family
                    sources[filled + count] = models + (step == steps - 1)
                    count += 1
        lengths[page] = count
        filled += count
    return lengths, others[:filled], kept_scores[:filled], sources[:filled]
