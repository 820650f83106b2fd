"""Scoring lists against the answers of one placement."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from abo_core.compute.arrays import flat
from abo_core.compute.jit import Array
from abo_training.evaluation.answers import DEPTH, DISCOUNTS, answer_pairs
from abo_training.evaluation.results import METRICS, Estimate, Scores

LONG_TAIL_EVENTS = 5
_QUERY = ("visit", "item")
_GAINS = {
    "ndcg": pl.lit(1.0),
    "ndcg_purchases": pl.col("other_bought").cast(pl.Float64),
    "ndcg_revenue": pl.col("other_revenue").cast(pl.Float64),
}


def _discount(rank: pl.Expr) -> pl.Expr:
    return pl.lit(pl.Series([*DISCOUNTS, 0])).gather(rank.clip(1, DEPTH + 1) - 1)


class Examiner:
    """Scores lists against what shoppers did on the test days, for one placement.

    `rows` come from `queries`. `item_features` are those of the last training day.
    """

    def __init__(self, rows: pl.DataFrame, item_features: Array) -> None:
        asked = rows.filter(pl.col("answers") > 0)
        gains = (gain.alias(name) for name, gain in _GAINS.items())
        answers = answer_pairs(asked.lazy(), rows.lazy()).select(*_QUERY, "other", *gains).collect()
        best = pl.col(_GAINS).top_k(DEPTH).sort(descending=True)
        ideal = (best * _discount(pl.int_range(1, pl.len().clip(0, DEPTH) + 1))).sum()
        ideals = answers.group_by(_QUERY).agg(ideal.name.prefix("ideal_"))
        self._answers = answers
        self._queries = (
            asked.select(
                *_QUERY, "answers", events=item_features["events"][asked["item"].to_numpy()]
            )
            .join(ideals, on=_QUERY)
            .sort(_QUERY)
        )
        self._recommendable = max(1, int(item_features["recommendable"].sum()))
        most_events = np.argsort(-item_features["events"], kind="stable")[
            : math.ceil(len(item_features) / 100)
        ]
        self._is_top = np.isin(np.arange(len(item_features)), most_events)

    @property
    def items(self) -> pl.Series:
        return self._queries["item"].unique()

    @property
    def queries(self) -> int:
        return self._queries.height

    def score(self, name: str, kind: Any, lists: pl.DataFrame) -> Scores:
        """Score rows of `item`, `other` and `rank` (from 1). A query without a list scores 0."""
        lists = lists.filter(pl.col("rank") <= DEPTH, pl.col("item").is_in(self.items.implode()))
        rank = pl.col("rank")
        hits = (
            self._answers.join(lists, on=["item", "other"])
            .sort("rank")
            .group_by(_QUERY)
            .agg(
                (pl.col(_GAINS) * _discount(rank)).sum(),
                hits=pl.len(),
                mrr=1 / rank.min(),
                precisions=(pl.int_range(1, pl.len() + 1) / rank).sum(),
            )
        )
        events, ndcg = pl.col("events"), pl.col("ndcg")
        per_visit = (
            self._queries.join(hits, on=_QUERY, how="left", maintain_order="left")
            .fill_null(0)
            .with_columns(
                (pl.col(metric) / pl.col(f"ideal_{metric}")).fill_nan(None) for metric in _GAINS
            )
            .with_columns(
                recall=pl.col("hits") / pl.col("answers"),
                map=pl.col("precisions") / pl.col("answers").clip(1, DEPTH),
                ndcg_head=pl.when(events > LONG_TAIL_EVENTS).then(ndcg),
                ndcg_long_tail=pl.when(events.is_between(1, LONG_TAIL_EVENTS)).then(ndcg),
                ndcg_never_seen=pl.when(events == 0).then(ndcg),
            )
            .group_by("visit")
            .agg(pl.col(METRICS).mean())
        )
        values = {metric: per_visit[metric].drop_nulls().sort().to_numpy() for metric in METRICS}
        shown = self._queries["item"].value_counts().join(lists, on="item")
        to_top = shown["count"].filter(self._is_top[shown["other"].to_numpy()]).sum()
        return Scores(
            name=name,
            kind=kind,
            metrics={metric: _estimate(visits) for metric, visits in values.items() if len(visits)},
            coverage=lists["other"].n_unique() / self._recommendable,
            popularity_bias=float(to_top) / max(1, float(shown["count"].sum())),
        )


def most_shown_share(batches: Iterable[pl.DataFrame]) -> float:
    """Return the share of the lists, empty ones aside, that hold the most frequent product."""
    counts, pages = pl.DataFrame(schema={"others": pl.Int32, "count": pl.UInt32}), 0
    for lists in batches:
        pages += int((lists["others"].list.len() > 0).sum())
        counts = (
            pl.concat([counts, flat(lists["others"]).alias("others").value_counts()])
            .group_by("others")
            .sum()
        )
    return int(counts["count"].to_numpy().max(initial=0)) / max(1, pages)


def _estimate(visits: Array) -> Estimate:
    mean = float(visits.mean())
    error = 1.96 * float(visits.std(ddof=1)) / math.sqrt(len(visits)) if len(visits) > 1 else 1
    low, high = max(0, mean - error), min(1, mean + error)
    return Estimate(mean=mean, low=low, high=high, visits=len(visits))
