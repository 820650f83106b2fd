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
from abo_core.sessions import neighbours
from abo_core.sessions.blend import LISTS_USED, NEIGHBOURS_USED, blend_session
from abo_core.sessions.index import TABLES, SessionIndex
from abo_core.settings import Settings
from abo_core.snapshot import Entry
from abo_core.storage.run import Run
from abo_training.evaluation.answers import DEPTH
from abo_training.evaluation.backtest import Backtest, backtest
from abo_training.evaluation.results import shown_in_notebook
from abo_training.exports.rows import placement_rows
from abo_training.jobs.inputs import Inputs
from abo_training.models.cooccurrence import Cooccurrence, EventWeights, Ordered
from abo_training.preparation.timeline import as_date
from abo_training.runs.session_index import session_tables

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

    def to_frame(self) -> pl.DataFrame:
        return pl.DataFrame([own.model_dump() for own in self.scores])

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
            ranks = [rank for rank, own in enumerate(found, 1) if own in later]
            rank = found.index(clicks[shown]) + 1 if clicks[shown] in found else math.inf
            precisions = sum(hits / own for hits, own in enumerate(ranks, 1))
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
    """Each with the seconds that its training took. `met` are the products that are asked about."""
    shop, chosen = test.shop, settings.sessions
    start = time.perf_counter()
    with test.run(settings, progress) as run:
        whole_build, lists = time.perf_counter() - start, _lists(run, met)
    start = time.perf_counter()
    tables = session_tables(shop, chosen.recent)
    index = SessionIndex.of(*(shop.engine.collect(tables[name]) for name in TABLES))
    indexing = time.perf_counter() - start

    rules = {
        "association rules": Cooccurrence(**_COUNTED),
        "sequential rules": Ordered(closeness=1, **_COUNTED),
    }
    for name, model in rules.items():
        start = time.perf_counter()
        table = shop.engine.collect(model.build(shop, {}, shop.products))
        seconds = time.perf_counter() - start
        table = table.filter(pl.col("key").is_in(index.numbers(list(met))))
        keys = index.ids(table["key"].to_numpy())
        found = dict(zip(keys, (index.ids(own.to_numpy()) for own in table["others"]), strict=True))
        yield name, seconds, partial(_of_the_newest, found)

    def similar(search: neighbours.Neighbours, clicks: Sequence[str]) -> dict[str, float]:
        history = index.numbers(neighbours.history_of(clicks))
        items, scores = search.best(
            index, history, NEIGHBOURS_USED, settings.rules.cross_category_shoppers
        )
        return dict(zip(index.ids(items), scores.tolist(), strict=True))

    search = partial(neighbours.Neighbours, chosen.recent, chosen.neighbours)
    for name, weights in (("S-KNN", neighbours.S_KNN), ("VS-KNN", neighbours.VS_KNN)):
        yield (
            name,
            indexing,
            partial(lambda own, clicks: list(similar(own, clicks)), search(weights)),
        )
    plain = {item_id: [own for own, *_ in entries] for item_id, entries in lists.items()}
    yield "item lists", whole_build, partial(_of_the_newest, plain)
    default = search()

    def blended(clicks: Sequence[str]) -> list[str]:
        history = neighbours.history_of(clicks)
        may_return = zip(history[1:], index.numbers(history[1:]), strict=True)
        repeats = [own for own, n in may_return if n >= 0 and index.facts[n]["recommendable"]]
        ordered = [lists[own] for own in history[:LISTS_USED] if own in lists]
        entries = blend_session(clicks, repeats, ordered, similar(default, clicks), chosen)
        return [own for own, *_ in entries[: DEPTH + 1] if own != clicks[-1]]

    yield "the blend", whole_build, blended


def _of_the_newest(lists: Mapping[str, Sequence[str]], clicks: Sequence[str]) -> Sequence[str]:
    return lists.get(clicks[-1], [])


def _lists(run: Run, met: set[str]) -> dict[str, list[Entry]]:
    rows = pl.concat(
        own.filter(pl.col("item_id").is_in(met)) for own in placement_rows(run, "also_viewed")
    )
    grouped = rows.group_by("item_id").agg("recommended_id", "score", "source")
    return {item_id: list(zip(*columns, strict=True)) for item_id, *columns in grouped.iter_rows()}
