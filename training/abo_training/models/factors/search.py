"""Grid search over hyperparameters, and warm starts from earlier embeddings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeVar

import polars as pl

from abo_core.compute.threads import in_threads
from abo_training.models.factors.features import Feature
from abo_training.models.factors.training import Embeddings, Hyperparameters, TrainingSet

T = TypeVar("T")

KEPT = 3
FIRST_EPOCHS, MOST_EPOCHS = 2, 32
WARM_EPOCHS, WARM_RATE = 2, 0.08
_FACTORS, _PENALTIES = (32, 64, 128), (0.002, 0.02)
_FEATURE_SETS: tuple[tuple[Feature, ...], ...] = (
    (),
    ("category", "family"),
    ("category", "family", "brand", "price"),
)
_MANY_TRIES = 16
_FAR = 0.7  # the `near_share` that is tried besides 1


@dataclass(frozen=True)
class Search:
    """The state of a grid search.

    Every point of the grid gets a few epochs. The best then double theirs while that helps.
    """

    tried: int = 0
    growing: tuple[Embeddings, ...] = ()
    finished: tuple[Embeddings, ...] = ()

    @property
    def best_first(self) -> list[Embeddings]:
        return _best_first([*self.finished, *self.growing])


def default_hyperparameters(training_set: TrainingSet) -> Hyperparameters:
    return Hyperparameters(
        features=tuple(
            feature for feature in _FEATURE_SETS[-1] if feature in training_set.vocabulary
        )
    )


def search_grid(training_set: TrainingSet) -> list[Hyperparameters]:
    feature_sets = (
        tuple(feature for feature in features if feature in training_set.vocabulary)
        for features in _FEATURE_SETS
    )
    grid = [
        Hyperparameters(
            factors=factors, product_penalty=penalty, context_penalty=penalty, features=features
        )
        for features, factors, penalty in product(dict.fromkeys(feature_sets), _FACTORS, _PENALTIES)
    ]
    default = default_hyperparameters(training_set)
    grid.append(default.model_copy(update={"context_penalty": max(_PENALTIES)}))
    grid.append(default.model_copy(update={"factors": max(_FACTORS), "tries": _MANY_TRIES}))
    return grid + [default.model_copy(update={"near_share": _FAR})] * (
        "category" in default.features
    )


class Trainer:
    """Trains a model per thread, reproducibly. With `lock_free`, all threads share each model."""

    def __init__(self, training_set: TrainingSet, lock_free: bool) -> None:
        self._training_set, self._threads = training_set, pl.thread_pool_size() if lock_free else 1

    def search(
        self, grid: Sequence[Hyperparameters], state: Search, on_step: Callable[[Search], None]
    ) -> list[Embeddings]:
        training_set, threads = self._training_set, self._threads
        while batch := grid[state.tried : state.tried + max(2, pl.thread_pool_size())]:
            new = self._each(
                lambda hyperparameters: Embeddings.new(hyperparameters, training_set).trained(
                    training_set, FIRST_EPOCHS, threads
                ),
                batch,
            )
            leaders = _best_first([*state.growing, *new])[:KEPT]
            on_step(state := Search(state.tried + len(batch), tuple(leaders)))
        while state.growing:
            longer = self._each(
                lambda model: model.trained(training_set, model.epochs, threads), state.growing
            )
            growing, finished = list[Embeddings](), list(state.finished)
            for before, after in zip(state.growing, longer, strict=True):
                if after.score < before.score:
                    finished.append(before)
                else:
                    (growing if after.epochs < MOST_EPOCHS else finished).append(after)
            on_step(state := replace(state, growing=tuple(growing), finished=tuple(finished)))
        return state.best_first

    def continued(self, earlier: Sequence[Embeddings]) -> list[Embeddings]:
        def warm_start(model: Embeddings) -> Embeddings:
            return model.carried_to(self._training_set).trained(
                self._training_set, WARM_EPOCHS, self._threads, WARM_RATE
            )

        return _best_first(self._each(warm_start, earlier))

    def afresh(self, hyperparameters: Hyperparameters, epochs: int) -> list[Embeddings]:
        return [
            Embeddings.new(hyperparameters, self._training_set).trained(
                self._training_set, epochs, self._threads
            )
        ]

    def _each(self, work: Callable[[T], Embeddings], items: Sequence[T]) -> list[Embeddings]:
        return list(map(work, items)) if self._threads > 1 else in_threads(work, items)


def _best_first(models: list[Embeddings]) -> list[Embeddings]:
    return sorted(models, key=lambda model: -model.score)
