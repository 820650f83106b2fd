"""Each model's part in one product's candidates, worked out again from a run."""

from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl

from abo_core.compute.threads import in_threads
from abo_core.domain.names import Placement
from abo_core.storage.parquet import read_batches, read_table
from abo_core.storage.run import Run
from abo_training.engines.local import LocalEngine
from abo_training.ensemble.buckets import event_bucket
from abo_training.ensemble.pool import Pool, dense_shares, over_pools
from abo_training.ensemble.ranking import Ranker
from abo_training.preparation.shop import stored_shop
from abo_training.runs.files import read_ranking_spec, read_weights
from abo_training.runs.lists import reweighted


class Explainer:
    """Holds the run's products in memory, and reads candidates as they are needed."""

    def __init__(self, run: Run) -> None:
        self._run, self._spec = run, read_ranking_spec(run)
        self._products = run.table("products").sort("item")
        self._engine = LocalEngine(1, Path())
        products = self._engine.holding(self._products)
        self._shop = stored_shop(
            self._engine, products, self._products.height, self._spec.inputs, run.manifest.rules
        )
        self._keys = {
            name: [
                (file, read_table(file, ["key"])["key"]) for file in run.parts(f"candidates/{name}")
            ]
            for name in self._spec.models
        }
        self._rows_of = lru_cache(256)(self._read_rows)

    def shares(self, item_id: str, variant: str) -> dict[Placement, dict[str, dict[str, float]]]:
        """Return, for each candidate, each model's part in its weighted sum, largest first."""
        product, tables = self._rows_of(item_id)
        names, ids, item_features = (
            list(self._spec.models),
            self._products["item_id"],
            self._shop.item_features,
        )

        def of_pool(pool: Pool, _: slice) -> dict[Placement, dict[str, dict[str, float]]]:
            found: dict[Placement, dict[str, dict[str, float]]] = {}
            for viewed in item_features.records[pool.items].view(np.recarray):
                bucket = cast(Any, event_bucket).py_func(viewed)
                others = ids.gather(pool.others["item"].copy())
                for placement, ranker in self._rankers(variant).items():
                    parts = dense_shares(pool) * ranker.weights[bucket, pool.others["bucket"]]
                    found[placement] = {
                        other: {
                            names[n]: float(row[n] / row.sum()) for n in np.argsort(-row) if row[n]
                        }
                        for other, row in zip(others, parts, strict=True)
                    }
            return found

        return over_pools(
            of_pool, product, tables, list(self._spec.models.values()), item_features
        )[0]

    def _rankers(self, variant: str) -> dict[Placement, Ranker]:
        experiment, models = self._run.manifest.experiment, list(self._spec.models)
        rankers = reweighted(self._spec.rankers, read_weights(self._run), models)
        weights = experiment.variants[variant].weights if experiment and variant else {}
        return reweighted(rankers, weights, models)

    def _read_rows(self, item_id: str) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
        product = self._products.filter(item_id=item_id)

        def rows(name: str) -> pl.DataFrame:
            key = product.select(self._spec.models[name].key).to_series().drop_nulls()
            for file, keys in self._keys[name]:
                if len(key) and (row := keys.index_of(key[0])) is not None:
                    return pl.concat(read_batches(file, None, 1, row, row + 1))
            schema = {"key": keys.dtype, "others": pl.List(pl.Int32), "scores": pl.List(pl.Float32)}
            return pl.DataFrame(schema=schema)

        return product, in_threads(rows, list(self._spec.models))
