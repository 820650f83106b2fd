"""The factor model on real shops: beside implicit's BPR, warm against cold, and in the ensemble.

MAP@10 is on the last action of sampled shoppers, among products that they have not met before.
"""

import time
from collections.abc import Iterator
from itertools import product

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from abo_core.settings import Settings
from abo_recommend.bulk import all_lists, run_context
from abo_recommend.query import Options
from abo_training.evaluation.backtest import backtest
from abo_training.jobs.inputs import Inputs
from abo_training.models.cooccurrence import Together
from abo_training.models.factors.histories import Examples, actions_of
from abo_training.models.factors.search import (
    MOST_EPOCHS,
    Search,
    Trainer,
    default_hyperparameters,
    search_grid,
)
from abo_training.models.factors.training import CUTOFF, Embeddings, TrainingSet
from benchmarks.common import REAL_SHOPS, Files, prepared_shop, print_table, real_shop, timed

_EPOCHS = (10, 15, 25, 50, 100, 200)  # implicit is scored after each further stretch


def courses(files: Files, *days_back: int) -> Iterator[TrainingSet]:
    shop = prepared_shop(files.events, files.catalog)
    collect = shop.engine.collect
    # Without co-occurring products to spare, as those were counted with the held-out actions.
    close = collect(Together().build(shop, {}, shop.products)).clear()
    for days in days_back:
        actions = actions_of(collect(shop.visits.by_shopper), shop.today - days, False)
        yield TrainingSet(actions, collect(shop.products), close)


def best_of_implicit(training_set: TrainingSet) -> tuple[float, float]:
    """Return implicit's best score over a grid, and the seconds that model took to reach it."""
    from implicit.cpu.bpr import BayesianPersonalizedRanking
    from scipy.sparse import csr_matrix

    examples, histories = training_set.examples, training_set.examples.histories
    cells = (
        np.ones(len(histories.items), "f4"),
        histories.items.copy(),
        histories.offsets.astype("i4"),
    )
    matrix = csr_matrix(cells, (len(histories.offsets) - 1, training_set.size))
    matrix.sum_duplicates()
    matrix.data[:] = 1
    found = []
    for factors, rate, penalty in product((64, 128), (0.01, 0.05), (0.002, 0.02)):
        model = BayesianPersonalizedRanking(
            factors, rate, penalty, num_threads=pl.thread_pool_size(), random_state=0
        )
        seconds = 0.0
        for model.iterations in _EPOCHS:
            with threadpool_limits(1, "blas"):
                seconds += timed(lambda model=model: model.fit(matrix, show_progress=False))[0]
            rivals = np.sort(training_set.by_popularity)
            best, _ = model.recommend(
                examples.quizzed, matrix[examples.quizzed], CUTOFF, items=rivals
            )
            hits = best == examples.answers[:, None]
            found.append(((hits / np.arange(1, CUTOFF + 1)).sum() / len(hits), -seconds))
    score, minus = max(found)
    return score, -minus


def bpr() -> None:
    rows = [["", "implicit's best", "Its seconds", "abo's to reach it", "Lock-free", "abo's best"]]
    for files in filter(None, map(real_shop, REAL_SHOPS)):
        (training_set,) = courses(files, 0)
        target, theirs = best_of_implicit(training_set)
        ours = [
            _seconds_to(target, training_set, threads) for threads in (1, pl.thread_pool_size())
        ]
        best = (
            Trainer(training_set, lock_free=False)
            .search(search_grid(training_set), Search(), id)[0]
            .score
        )
        rows.append([files.name, f"{target:.4f}", f"{theirs:.1f}", *ours, f"{best:.4f}"])
    print_table("MAP@10 beside implicit's BPR", rows)


def _seconds_to(target: float, training_set: TrainingSet, threads: int) -> str:
    """Time training to the target score with the default hyperparameters, scoring included."""
    Embeddings.new(default_hyperparameters(training_set), training_set).trained(
        training_set, 0
    )  # loads the kernels
    start, model = (
        time.perf_counter(),
        Embeddings.new(default_hyperparameters(training_set), training_set),
    )
    while model.score < target and model.epochs < MOST_EPOCHS:
        model = model.trained(training_set, 1, threads)
    return f"{time.perf_counter() - start:.2f}" if model.score >= target else "never"


def warm() -> None:
    rows = [["", "Search, MAP@10", "CPU seconds", "Warm, MAP@10", "CPU seconds"]]
    for files in filter(None, map(real_shop, REAL_SHOPS)):
        yesterday, today = courses(files, 1, 0)
        earlier = Trainer(yesterday, False).search(search_grid(yesterday), Search(), id)
        trainer, unseen, cells = Trainer(today, False), _unseen(today, yesterday), [files.name]
        for work in (
            lambda: trainer.search(search_grid(today), Search(), id),  # noqa: B023
            lambda: trainer.continued(earlier),  # noqa: B023
        ):
            start = time.process_time()
            best = work()[0]
            seconds = time.process_time() - start
            cells += [f"{best.mean_precision(today, unseen):.4f}", f"{seconds:.1f}"]
        rows.append(cells)
    print_table("The last day, by a full search and from the day before", rows)


def _unseen(today: TrainingSet, yesterday: TrainingSet) -> Examples:
    """Return today's held-out actions, except those that yesterday's models learnt from."""
    known, examples = yesterday.examples.histories, today.examples
    learnt = {
        tuple(known.items[a:b].tolist())
        for a, b in zip(known.offsets, known.offsets[1:], strict=False)
    }
    offsets, items = examples.histories.offsets, examples.histories.items
    is_new = [
        (*items[offsets[n] : offsets[n + 1]].tolist(), answer) not in learnt
        for n, answer in zip(examples.quizzed, examples.answers.tolist(), strict=True)
    ]
    return Examples(examples.histories, examples.quizzed[is_new], examples.answers[is_new])


def factor_gains() -> None:
    rows = [["NDCG@20, without and with", "All", "Head", "Long tail", "Build, seconds"]]
    for files in filter(None, map(real_shop, REAL_SHOPS)):
        with backtest(Inputs.open(files.events, files.catalog), Settings(), None) as test:
            found: dict[str, list[list[str]]] = {}
            for enabled in (False, True):
                start = time.perf_counter()
                with (
                    test.run(Settings(models={"factors": {"enabled": enabled}})) as run,
                    run_context(run) as context,
                ):
                    seconds = f"{time.perf_counter() - start:.0f}"
                    for name, examiner in test.examiners.items():
                        scored = examiner.score(
                            "", "ensemble", test.pairs(run, all_lists(context, run, Options(name)))
                        )
                        means = (
                            scored.metrics[f"ndcg{end}"].mean for end in ("", "_head", "_long_tail")
                        )
                        found.setdefault(name, []).append([*(f"{n:.4f}" for n in means), seconds])
        for name, both in found.items():
            rows.append([f"{files.name}, `{name}`", *map(", ".join, zip(*both, strict=True))])
    print_table("What the factor models add", rows)
