"""Replaying the test days' sessions click by click, for several ways of predicting the next."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from abo_core.compute.progress import Progress, part_of
from abo_core.settings import Settings
from abo_recommend.bulk import run_context
from abo_recommend.pipeline import recommend
from abo_recommend.query import Options, Query
from abo_recommend.sessions import neighbours
from abo_training.evaluation.answers import DEPTH
from abo_training.evaluation.backtest import Backtest, backtest
from abo_training.evaluation.results import shown_in_notebook
from abo_training.jobs.inputs import Inputs
from abo_training.models.cooccurrence import Cooccurrence, EventWeights, Ordered
from abo_training.preparation.timeline import as_date
from abo_training.runs.session_index import index_tables

MOST_SESSIONS = 3000  # more are sampled

Predictor = Callable[[Sequence[str]], Sequence[str]]  # from the clicks so far, oldest first
_COUNTED: dict[str, Any] = {
    "candidates": DEPTH,
    "half_life_days": 1e9,
    "length_damping": 0,
    "event_weights": EventWeights(cart=1, purchase=1),
}


class SessionScores(BaseModel):
    """MRR and hit rate judge by the next click, the others by all that follow."""

    name: str
    mrr: float
    hit_rate: float
    precision: float
    recall: float
    map: float
    training_seconds: float
    p90_ms: float


class SessionEvaluation(BaseModel):
    first_test_day: date
    last_test_day: date
    sessions: int
    predictions: int
    scores: list[SessionScores]

    def describe(self) -> str:
        return (
            f"{self.predictions:,} predictions in {self.sessions:,} sessions from "
            f"{self.first_test_day} to {self.last_test_day}, down to rank {DEPTH}."
        )

    def table(self) -> list[list[str]]:
        rows = [["", "MRR", "hit rate", "precision", "recall", "MAP", "training, s", "p90, ms"]]
        for score in self.scores:
            quality = score.mrr, score.hit_rate, score.precision, score.recall, score.map
            costs = f"{score.training_seconds:.2f}", f"{score.p90_ms:.3f}"
            rows.append([score.name, *(f"{figure:.4f}" for figure in quality), *costs])
        return rows

    def to_frame(self) -> pl.DataFrame:
        return pl.DataFrame([scores.model_dump() for scores in self.scores])

    def _repr_mimebundle_(self, **chosen: object) -> dict[str, str]:
        return shown_in_notebook(self.to_frame())


def evaluate_sessions(
    inputs: Inputs, settings: Settings, test_days: int | None, progress: Progress
) -> SessionEvaluation:
    progress("Reading the test days", 0)
    with backtest(inputs, settings, test_days) as test:
        sessions, scores = test.sessions(MOST_SESSIONS), list[SessionScores]()
        met = {item_id for clicks in sessions for item_id in clicks}
        for name, seconds, predict in _predictors(test, met, settings, part_of(progress, 0.1, 0.6)):
            progress(f"Replaying with {name}", 0.6 + 0.06 * len(scores))
            scores.append(
                SessionScores(name=name, training_seconds=seconds, **replay(sessions, predict))
            )
    return SessionEvaluation(
        first_test_day=as_date(test.period.first),
        last_test_day=as_date(test.period.last),
        sessions=len(sessions),
        predictions=sum(len(clicks) - 1 for clicks in sessions),
        scores=scores,
    )


def replay(sessions: Sequence[Sequence[str]], predict: Predictor) -> dict[str, float]:
    rows, seconds = [], []
    predict(sessions[0][:1])  # loads any kernels
    for clicks in sessions:
        for shown in range(1, len(clicks)):
            start = time.perf_counter()
            found = list(predict(clicks[:shown])[:DEPTH])
            seconds.append(time.perf_counter() - start)
            later = set(clicks[shown:]) - {clicks[shown - 1]}
            ranks = [rank for rank, item_id in enumerate(found, 1) if item_id in later]
            rank = found.index(clicks[shown]) + 1 if clicks[shown] in found else math.inf
            precisions = sum(hits / place for hits, place in enumerate(ranks, 1))
            hits = len(ranks)
            rows.append(
                (
                    1 / rank,
                    rank <= DEPTH,
                    hits / DEPTH,
                    hits / len(later),
                    precisions / min(len(later), DEPTH),
                )
            )
    means = dict(
        zip(("mrr", "hit_rate", "precision", "recall", "map"), np.mean(rows, 0), strict=True)
    )
    return means | {"p90_ms": 1000 * float(np.quantile(seconds, 0.9))}


def _predictors(
    test: Backtest, met: set[str], settings: Settings, progress: Progress
) -> Iterator[tuple[str, float, Predictor]]:
    """Yield each with the seconds that its training took. `met` are the products asked about."""
    shop, chosen = test.shop, settings.sessions.model_copy(update={"enabled": True})
    start = time.perf_counter()
    with (
        test.run(settings.model_copy(update={"sessions": chosen}), progress, "sessions") as run,
        run_context(run) as context,
    ):
        whole_build, overlay = time.perf_counter() - start, context.overlay
        rules = {
            "association rules": Cooccurrence(**_COUNTED),
            "sequential rules": Ordered(closeness=1, **_COUNTED),
        }
        for name, model in rules.items():
            start = time.perf_counter()
            table = shop.engine.collect(model.build(shop, {}, shop.products))
            seconds = time.perf_counter() - start
            table = table.with_columns(id=test.item_ids.gather(table["key"])).filter(
                pl.col("id").is_in(met)
            )
            found = {
                asked: test.item_ids.gather(others).to_list()
                for asked, others in zip(table["id"], table["others"], strict=True)
            }
            yield name, seconds, partial(_of_the_newest, found)

        start = time.perf_counter()
        for dataset in index_tables(shop, chosen.recent):
            shop.engine.collect(dataset)
        sessions, indexing = (
            context.generation.session_blend().sessions,
            time.perf_counter() - start,
        )

        def similar(search: neighbours.Neighbours, clicks: Sequence[str]) -> list[str]:
            history = list(map(overlay.find, neighbours.history_of(clicks)))
            support = settings.rules.cross_category_shoppers
            items, _ = search.best(sessions.index, overlay.catalog, history, support)
            return list(map(overlay.item_id, items.tolist()))

        for name, weights in (("S-KNN", neighbours.S_KNN), ("VS-KNN", neighbours.VS_KNN)):
            yield (
                name,
                indexing,
                partial(
                    similar, neighbours.Neighbours(chosen.recent, chosen.neighbours, weights, DEPTH)
                ),
            )

        def served(is_session: bool, clicks: Sequence[str]) -> list[str]:
            query = Query(
                clicks if is_session else clicks[-1:], Options(limit=DEPTH), is_session=is_session
            )
            return list(map(overlay.item_id, recommend(context, query).entries()["item"].tolist()))

        yield "item lists", whole_build, partial(served, False)
        yield "the blend", whole_build, partial(served, True)


def _of_the_newest(lists: Mapping[str, Sequence[str]], clicks: Sequence[str]) -> Sequence[str]:
    return lists.get(clicks[-1], [])
