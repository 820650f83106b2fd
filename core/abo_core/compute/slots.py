"""A small hash table of product numbers, for work that touches few products at a time."""

from typing import Any

import numpy as np

from abo_core.compute.jit import Array, inlined

FREE = -1


def new_slots(most: int) -> Array:
    """Return an empty hash table with room for `most` numbers.

    It is kept sparse, because a second probe is a mispredicted branch.
    """
    return np.full(1 << (4 * most).bit_length(), FREE, np.int32)


@inlined
def find_slot(slots: Array, number: Any) -> Any:
    """Return the slot that holds the number, or else the free slot where it belongs."""
    mask = np.uint64(len(slots) - 1)
    slot = (np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(40) & mask
    # One test for "neither free nor this number", so that the usual outcomes share a branch.
    while np.int64(slots[slot] - FREE) * np.int64(slots[slot] - number) != 0:
        slot = (slot + np.uint64(1)) & mask
    return slot
