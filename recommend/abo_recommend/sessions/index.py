"""Each product's most recent sessions, and each session's products.

Sessions are numbered from the newest, so every product's are in rising order.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from abo_core.compute.arrays import flat, frozen, offsets_of
from abo_core.compute.jit import Array
from abo_core.storage.run import SESSION_PRODUCTS, SESSION_VISITS, TOWERS
from abo_recommend.bundles import (
    Arrays,
    are_offsets,
    are_within,
    made_once,
    mapped_arrays,
    require,
    stretches,
)
from abo_recommend.sessions.towers import Towers, save_towers

LONGEST_SESSION = 50  # products; a longer visit keeps its last
_DTYPES = {
    "posting_offsets": "<i8",
    "postings": "<u4",
    "session_offsets": "<i8",
    "session_items": "<i4",
}

ReadTable = Callable[[str, Sequence[str]], Iterator[pl.DataFrame]]  # a table's columns, in batches


class SessionIndex(NamedTuple):
    posting_offsets: Array
    postings: Array
    session_offsets: Array
    session_items: Array  # each once, in the order first met


class Sessions(NamedTuple):
    index: SessionIndex  # type: ignore[assignment]
    towers: Towers | None


NO_SESSIONS = Sessions(
    SessionIndex(**{name: frozen(np.empty(0, dtype)) for name, dtype in _DTYPES.items()}), None
)


def load_sessions(read: ReadTable, products: int, has_towers: bool, folder: Path) -> Sessions:
    index = SessionIndex(**mapped_arrays(_arrays(read), folder / "sessions", _DTYPES))
    _check(index, products)
    if not has_towers:
        return Sessions(index, None)
    with made_once(folder / "towers") as draft:
        if draft:
            table = pl.concat(read(TOWERS, ["context", "product"]))
            require(table.height == products, "vectors")
            save_towers(table, draft)
    return Sessions(index, Towers(folder / "towers"))


def _arrays(read: ReadTable) -> Arrays:
    for table, column, offsets_name, values_name in (
        (SESSION_PRODUCTS, "sessions", "posting_offsets", "postings"),
        (SESSION_VISITS, "items", "session_offsets", "session_items"),
    ):
        yield offsets_name, (ends := np.zeros(1, np.int64))
        for lists in (batch[column] for batch in read(table, [column]) if batch.height):
            yield offsets_name, (ends := ends[-1] + offsets_of(lists.list.len())[1:])
            yield values_name, frozen(flat(lists), _DTYPES[values_name])


def _check(index: SessionIndex, products: int) -> None:
    offsets = index.session_offsets
    require(len(index.posting_offsets) == products + 1, "postings")
    require(are_offsets(index.posting_offsets, len(index.postings)), "postings")
    require(are_within(index.postings, 0, len(offsets) - 1), "postings")
    require(are_offsets(offsets, len(index.session_items)), "sessions")
    require(are_within(index.session_items, 0, products), "sessions")
    for starts, stops in zip(stretches(offsets[:-1]), stretches(offsets[1:]), strict=True):
        require(are_within(stops - starts, 1, LONGEST_SESSION + 1), "sessions")
