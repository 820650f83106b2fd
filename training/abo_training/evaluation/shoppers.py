"""Scoring the personal placements by each returning user's first visit of the test days."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from abo_core.compute.jit import Array
from abo_core.compute.progress import Progress, part_of
from abo_core.domain.variety import TOP_PLACES
from abo_core.errors import InputError
from abo_core.settings import Settings
from abo_recommend.bulk import run_context
from abo_recommend.pipeline import recommend_to
from abo_recommend.placements import PERSONAL_PLACEMENTS
from abo_recommend.query import Options, Query
from abo_recommend.shoppers.history import PURCHASE
from abo_recommend.shoppers.lookup import find_shoppers
from abo_training.evaluation.answers import DISCOUNTS
from abo_training.evaluation.backtest import Backtest, backtest
from abo_training.evaluation.results import shown_in_notebook
from abo_training.jobs.inputs import Inputs
from abo_training.preparation.timeline import as_date
from abo_training.runs.files import read_summary
from abo_training.shoppers.histories import histories_of
from abo_training.shoppers.requests import sampled_requests

MOST_SHOPPERS = 10_000  # more are sampled
_OWN, _BEST_SELLERS = "own top frequency", "best sellers"


class ShopperScores(BaseModel):
    placement: str
    name: str  # the placement's again, or a baseline's
    shoppers: int  # whose visit held a product that the placement is for
    ndcg: float
    recall: float
    hit_rate: float


class ShopperEvaluation(BaseModel):
    first_test_day: date
    last_test_day: date
    ranker: str
    scores: list[ShopperScores]

    def describe(self) -> str:
        return (
            f"Returning users' first visits from {self.first_test_day} to {self.last_test_day}, "
            f"down to rank {TOP_PLACES}; {self.ranker}."
        )

    def table(self) -> list[list[str]]:
        rows = [["", "NDCG", "recall", "hit rate", "shoppers"]]
        for score in self.scores:
            name = score.name if score.name == score.placement else f"  {score.name}"
            quality = (f"{figure:.4f}" for figure in (score.ndcg, score.recall, score.hit_rate))
            rows.append([name, *quality, f"{score.shoppers:,}"])
        return rows

    def to_frame(self) -> pl.DataFrame:
        return pl.DataFrame([scores.model_dump() for scores in self.scores])

    def _repr_mimebundle_(self, **chosen: object) -> dict[str, str]:
        return shown_in_notebook(self.to_frame())


def evaluate_shoppers(
    inputs: Inputs, settings: Settings, test_days: int | None, progress: Progress
) -> ShopperEvaluation:
    progress("Reading the test days", 0)
    chosen = settings.shoppers.model_copy(update={"enabled": True})
    settings = settings.model_copy(update={"shoppers": chosen})
    results: dict[tuple[str, str], list[tuple[float, float, bool]]] = {}
    with backtest(inputs, settings, test_days, needs_pairs=False) as test:
        requests, features = _first_visits(test), test.shop.item_features.records
        leaders = np.argsort(-features["popularity"] * features["recommendable"], kind="stable")
        ids = test.item_ids.to_list()
        with (
            test.run(settings, part_of(progress, 0.1, 0.8), "shoppers") as run,
            run_context(run) as context,
        ):
            progress("Scoring", 0.8)
            ranker = read_summary(run).shoppers
            shoppers = find_shoppers(context, requests["shopper"].to_list())
            for known, request in zip(shoppers, requests.iter_rows(named=True), strict=True):
                shopper = known and known._replace(today=request["day"])
                for placement, right, baselines in _tasks(request, leaders, features):
                    query = Query((), Options(placement, TOP_PLACES), is_listing=True, user_id="")
                    served = recommend_to(shopper, context, query).entries()["item"].tolist()
                    lists = {placement: list(map(context.overlay.item_id, served))}
                    for name, items in baselines.items():
                        lists[name] = [ids[item] for item in items[:TOP_PLACES]]
                    for name, found in lists.items():
                        measured = measure(found, {ids[item] for item in right})
                        results.setdefault((placement, name), []).append(measured)
    return ShopperEvaluation(
        first_test_day=as_date(test.period.first),
        last_test_day=as_date(test.period.last),
        ranker=ranker,
        scores=[
            ShopperScores(
                placement=placement,
                name=name,
                shoppers=len(figures),
                **dict(
                    zip(("ndcg", "recall", "hit_rate"), np.sort(figures, 0).mean(0), strict=True)
                ),
            )
            for (placement, name), figures in sorted(
                results.items(), key=lambda row: PERSONAL_PLACEMENTS.index(row[0][0])
            )
        ],
    )


def _first_visits(test: Backtest) -> pl.DataFrame:
    shop, engine = test.shop, test.shop.engine
    histories = histories_of(engine, shop.visits.by_shopper, test.older_orders, shop.products)
    sample, _ = sampled_requests(engine, histories, test.period, MOST_SHOPPERS, per_shopper=1)
    requests = engine.collect(sample).filter(pl.col("days").list.first() < test.period.first)
    if requests.is_empty():
        raise InputError("nothing to score on: no user of the test days had visited before")
    return requests


def _tasks(
    request: Mapping[str, Any], leaders: Array, features: Array
) -> list[tuple[str, set[int], dict[str, list[int]]]]:
    """Return each placement that the visit has right answers for, with those and its baselines."""

    def by_frequency(items: Sequence[int]) -> list[int]:
        return [item for item, _ in Counter(items).most_common() if features["recommendable"][item]]

    met, bought = set(request["items"]), _purchases(request["items"], request["kinds"])
    answers, ordered = (
        set(request["answers"]),
        _purchases(request["answers"], request["answer_kinds"]),
    )
    popular = leaders[: TOP_PLACES + len(met)].tolist()
    new = [item for item in popular if item not in met]
    tasks = [
        ("for_you", answers, {_OWN: by_frequency(request["items"]) + new, _BEST_SELLERS: popular}),
        (
            "buy_again",
            set(ordered) & set(bought),
            {_OWN: by_frequency(bought), _BEST_SELLERS: popular},
        ),
        ("discover", answers - met, {_BEST_SELLERS: new}),
    ]
    return [task for task in tasks if task[1]]


def measure(found: Sequence[str], right: Collection[str]) -> tuple[float, float, bool]:
    """Return a list's NDCG and recall, and whether it has a hit."""
    hits = [place for place, item_id in enumerate(found) if item_id in right]
    ideal = DISCOUNTS[: min(len(right), TOP_PLACES)].sum()
    return float(DISCOUNTS[hits].sum() / ideal), len(hits) / len(right), bool(hits)


def _purchases(items: Sequence[int], kinds: Sequence[int]) -> list[int]:
    return [item for item, kind in zip(items, kinds, strict=True) if kind == PURCHASE]
