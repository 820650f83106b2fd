"""The lists of hot keys: products whose visits are too many for one partition.

Each partition of shoppers sums its own visits. The sums are shuffled by the other product, where
all but the best are dropped, and those few are shuffled by the hot key. The result is exact.
"""

import polars as pl

from abo_training.engines.base import Dataset, Engine, Shared
from abo_training.models.pairs.scoring import Cutoff, best_of_sums


def merge_sums(engine: Engine, sums: Dataset, item_features: Shared, cutoff: Cutoff) -> Dataset:
    """Return the hot keys' lists, from the rows of `pair_sums` partitioned by `other`."""
    finalists = engine.apply(_finalists, sums, to="key", item_features=item_features, cutoff=cutoff)
    return engine.apply(_lists, finalists, item_features=item_features, cutoff=cutoff)


def _finalists(sums: pl.DataFrame, item_features: Shared, cutoff: Cutoff) -> pl.DataFrame:
    pairs = sums.group_by("key", "other").sum()
    best = _lists(pairs, item_features, cutoff).select("key", other="others").explode("other")
    return pairs.join(best, on=["key", "other"], how="semi")


def _lists(pairs: pl.DataFrame, item_features: Shared, cutoff: Cutoff) -> pl.DataFrame:
    return best_of_sums(pairs, item_features.records, cutoff)
