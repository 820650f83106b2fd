"""A factor model at request time: a session becomes a vector, and an index finds its products."""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from abo_core.compute.arrays import flat, frozen
from abo_core.compute.jit import Array

CONTEXT_LENGTH, DECAY = 25, 0.85
_CONTEXTS, _PRODUCTS = "contexts.npy", "products.usearch"


def save_towers(table: pl.DataFrame, folder: Path) -> None:
    """The table has a row for every product. `product` is null for one that is not to be found."""
    from usearch.index import Index

    contexts = frozen(flat(table["context"])).reshape(table.height, -1)
    np.save(folder / _CONTEXTS, contexts)
    index = Index(ndim=contexts.shape[1], metric="ip", dtype="f32")
    if len(items := np.flatnonzero(frozen(table["product"].is_not_null()))):
        vectors = frozen(flat(table["product"]), np.float32).reshape(len(items), -1)
        index.add(items, vectors, threads=1)  # so that every server builds the same graph
    index.save(folder / _PRODUCTS)


class Towers:
    """Safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        from usearch.index import Index

        self._contexts = np.asarray(np.load(folder / _CONTEXTS, mmap_mode="r"))
        self._index = Index.restore(folder / _PRODUCTS, view=True)
        self._lock = threading.Lock()

    def nearest(self, history: Sequence[int], count: int) -> tuple[Array, Array]:
        """Return products, and probabilities up to a factor. The history is newest first."""
        known = [item for item in history if 0 <= item < len(self._contexts)]
        contexts = self._contexts[known].astype(np.float32)
        contexts = contexts[contexts[:, -1] > 0][:CONTEXT_LENGTH]  # 0 if nothing was learnt
        if not (self._index and len(contexts)):
            return np.empty(0, np.int64), np.empty(0, np.float32)
        weights = DECAY ** np.arange(len(contexts), dtype=np.float32)
        with self._lock:
            found = self._index.search(weights @ contexts / weights.sum(), count, threads=1)
        return found.keys.astype(np.int64), np.exp(found.distances.min() - found.distances)
