"""One product's lists, worked out again from a run: to tell why, or what a rule would do."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl

from abo_core.compute.threads import in_threads
from abo_core.domain.names import Placement
from abo_core.domain.rules import Rule
from abo_core.snapshot import Entry
from abo_core.storage.parquet import read_batches, read_table
from abo_core.storage.run import Run
from abo_training.engines.local import LocalEngine
from abo_training.ensemble.buckets import event_bucket
from abo_training.ensemble.fills import build_fills
from abo_training.ensemble.merchandising import Reordering
from abo_training.ensemble.pool import Pool, dense_shares, over_pools
from abo_training.ensemble.ranking import Ranker, lists_of, rank
from abo_training.models.base import Candidates
from abo_training.preparation.shop import stored_shop
from abo_training.runs.files import read_ranking_spec, read_weights
from abo_training.runs.lists import reordering_at, reweighted


class Explainer:
    """Holds the run's products in memory, and reads candidates as they are needed."""

    def __init__(self, run: Run) -> None:
        self._run, self._spec = run, read_ranking_spec(run)
        self._products = run.table("products").sort("item")
        self._engine = LocalEngine(1, Path())
        products = self._engine.holding(self._products)
        self._shop = stored_shop(self._engine, products, self._products.height, self._spec.inputs)
        self._fills = build_fills(self._shop)
        self._keys = {
            name: [
                (file, read_table(file, ["key"])["key"]) for file in run.parts(f"candidates/{name}")
            ]
            for name in self._spec.models
        }
        self._reordering = lru_cache(1)(partial(Reordering.of, self._shop))
        self._rows_of = lru_cache(256)(self._read_rows)

    def shares(self, item_id: str, variant: str) -> dict[Placement, dict[str, dict[str, float]]]:
        """For each candidate, each model's part in its weighted sum, largest first."""
        product, tables = self._rows_of(item_id)
        names, ids, item_features = (
            list(self._spec.models),
            self._products["item_id"],
            self._shop.item_features,
        )

        def of_pool(pool: Pool, _: slice) -> dict[Placement, dict[str, dict[str, float]]]:
            found: dict[Placement, dict[str, dict[str, float]]] = {}
            for viewed in item_features.records[pool.items].view(np.recarray):
                tier = cast(Any, event_bucket).py_func(viewed)
                others = ids.gather(pool.others["item"].copy())
                for placement, ranker in self._rankers(variant).items():
                    parts = dense_shares(pool) * ranker.weights[tier, pool.others["bucket"]]
                    found[placement] = {
                        other: {
                            names[n]: float(own[n] / own.sum()) for n in np.argsort(-own) if own[n]
                        }
                        for other, own in zip(others, parts, strict=True)
                    }
            return found

        return over_pools(
            of_pool, product, tables, list(self._spec.models.values()), item_features
        )[0]

    def list_under(self, item_id: str, placement: Placement, rules: Sequence[Rule]) -> list[Entry]:
        (product, tables) = self._rows_of(item_id)
        engine = self._engine
        manifest = self._run.manifest
        candidates = {
            name: Candidates(model, engine.holding(table))
            for (name, model), table in zip(self._spec.models.items(), tables, strict=True)
        }
        pages = engine.holding(product.with_columns(represents_family=False))
        reordering = self._reordering(tuple(reordering_at(rules, datetime.now(UTC))))
        rankers = {placement: self._rankers("")[placement]}
        ranked = rank(
            self._shop, pages, candidates, self._fills, rankers, manifest.list_length, reordering
        )
        rows = engine.gather(lists_of, ranked, placement=placement).select(
            "others", "scores", "sources"
        )
        return [
            (self._products["item_id"][other], score, manifest.sources[source])
            for row in rows.iter_rows()
            for other, score, source in zip(*row, strict=True)
        ]

    def _rankers(self, variant: str) -> dict[Placement, Ranker]:
        experiment, models = self._run.manifest.experiment, list(self._spec.models)
        rankers = reweighted(self._spec.rankers, read_weights(self._run), models)
        own = experiment.variants[variant].weights if experiment and variant else {}
        return reweighted(rankers, own, models)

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
