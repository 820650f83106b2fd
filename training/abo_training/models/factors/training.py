"""One model: its embeddings, training them, and MAP@10 on the held-out actions."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict

from abo_core.compute.arrays import Lists, frozen, rows_of
from abo_core.compute.jit import Array, vectorised
from abo_core.compute.threads import in_threads
from abo_recommend.sessions.towers import DECAY
from abo_training.models.factors import bpr
from abo_training.models.factors.bpr import Scratch, dot, form_shoppers
from abo_training.models.factors.features import Feature, Rows, Vocabulary, stable_hash, taxonomy
from abo_training.models.factors.histories import Examples, examples_of

CUTOFF = 10
RATE = 0.6
_FIRST_SUM, _FIRST_SPREAD = 0.01, 0.2
_CLOSE = 5  # co-occurring products that are never a product's negatives


class Hyperparameters(BaseModel):
    model_config = ConfigDict(frozen=True)

    factors: int = 64
    product_penalty: float = 0.002
    context_penalty: float = 0.002
    features: tuple[Feature, ...] = ()
    near_share: float = 1
    tries: int = 6


class TrainingSet:
    """The training data of one shop and day, for all models. `products` are sorted by `item`."""

    def __init__(self, actions: pl.DataFrame, products: pl.DataFrame, close: pl.DataFrame) -> None:
        self.size, self._products, self._close = products.height, products, close
        self.examples = examples_of(actions, stable_hash(products["item_id"]))
        self.vocabulary = Vocabulary(products)
        counts = np.bincount(self.examples.histories.items, minlength=self.size)
        self.by_popularity = frozen(np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)])
        self._pool = np.repeat(
            np.arange(self.size, dtype=np.int32), np.ceil(np.sqrt(counts)).astype(int)
        )

    @cached_property
    def fingerprint(self) -> str:
        """Return a hash of the examples and the features."""
        rows, names = self.vocabulary.rows(get_args(Feature))
        digest = hashlib.sha256()
        for values in (*self.examples.histories, self.examples.answers, *rows, names):
            digest.update(values.tobytes())
        return digest.hexdigest()[:16]

    @cached_property
    def negatives(self) -> bpr.Negatives:
        close = per_product(self._close, self.size, _CLOSE)
        return bpr.Negatives(
            frozen(self._pool), taxonomy(self._products), close.offsets, close.others
        )


def per_product(candidates: pl.DataFrame, size: int, most: int) -> Lists:
    """Return a list for every product, empty or not, with at most `most` candidates."""
    rows = pl.Series(rows_of(candidates["key"], size)).replace(-1, None)
    lists = candidates.select(pl.col("others", "scores").list.head(most).gather(rows).fill_null([]))
    return Lists.of(lists)


@dataclass(frozen=True)
class Embeddings:
    hyperparameters: Hyperparameters
    names: Array  # the rows' hashed names, in ascending order
    products: Array
    contexts: Array
    sums: Array  # [side, row]
    epochs: int = 0
    score: float = 0

    @staticmethod
    def new(hyperparameters: Hyperparameters, training_set: TrainingSet) -> "Embeddings":
        names = training_set.vocabulary.rows(hyperparameters.features)[1]
        tables = np.random.default_rng(0).random(
            (2, len(names), hyperparameters.factors), np.float32
        )
        products, contexts = (tables - 0.5) * _FIRST_SPREAD
        return Embeddings(
            hyperparameters, names, products, contexts, np.full((2, len(names)), _FIRST_SUM, "f4")
        )

    def carried_to(self, training_set: TrainingSet) -> "Embeddings":
        """Carry the embeddings over to a new training set.

        New rows start at random, and Adagrad starts afresh.
        """
        fresh = Embeddings.new(self.hyperparameters, training_set)
        _, new_rows, old_rows = np.intersect1d(fresh.names, self.names, True, return_indices=True)
        fresh.products[new_rows], fresh.contexts[new_rows] = (
            self.products[old_rows],
            self.contexts[old_rows],
        )
        return replace(fresh, epochs=self.epochs)

    def trained(
        self, training_set: TrainingSet, epochs: int, threads: int = 1, rate: float = RATE
    ) -> "Embeddings":
        """Return a copy trained for more epochs.

        Several threads share the tables without locks, so their result varies between runs.
        """
        hyperparameters, histories = self.hyperparameters, training_set.examples.histories
        products, contexts, sums = self.products.copy(), self.contexts.copy(), self.sums.copy()
        steps = bpr.Steps(
            rate,
            DECAY,
            hyperparameters.product_penalty,
            hyperparameters.context_penalty,
            hyperparameters.tries,
            float(hyperparameters.near_share),
        )
        sides = bpr.Side(products, sums[0]), bpr.Side(contexts, sums[1])
        arguments = (
            histories,
            *sides,
            training_set.vocabulary.rows(hyperparameters.features)[0],
            training_set.negatives,
            steps,
        )

        def learn(share: tuple[Array, Array]) -> None:
            bpr.learn_histories(share[0], *arguments, share[1], Scratch.of(hyperparameters.factors))

        for epoch in range(self.epochs, self.epochs + epochs):
            rng = np.random.default_rng(epoch)
            shares = np.array_split(rng.permutation(len(histories.offsets) - 1), threads)
            in_threads(
                learn, [(share, rng.integers(2**63, size=1, dtype=np.uint64)) for share in shares]
            )
        done = Embeddings(
            hyperparameters, self.names, products, contexts, sums, self.epochs + epochs
        )
        return replace(done, score=done.mean_precision(training_set, training_set.examples))

    def vectors(self, table: Array, training_set: TrainingSet) -> Array:
        vectors = np.empty((training_set.size, self.hyperparameters.factors), np.float32)
        bpr.compose_all(
            table, training_set.vocabulary.rows(self.hyperparameters.features)[0], vectors
        )
        return vectors

    def mean_precision(self, training_set: TrainingSet, examples: Examples) -> float:
        """Return MAP@10, ranking all products seen in training except those in the history."""
        rivals = self.vectors(self.products, training_set)
        rows = training_set.vocabulary.rows(self.hyperparameters.features)[0]
        ranks = np.empty(len(examples.answers), np.int64)
        rival_arrays = rivals, rivals[training_set.by_popularity], training_set.by_popularity
        _rank(
            examples,
            self.contexts,
            rows,
            *rival_arrays,
            DECAY,
            ranks,
            Scratch.of(self.hyperparameters.factors),
        )
        return float(np.sum((ranks <= CUTOFF) / ranks) / max(1, len(ranks)))


@vectorised
def _rank(
    examples: Examples,
    contexts: Array,
    rows: Rows,
    products: Array,
    rivals: Array,
    rival_items: Array,
    decay: float,
    ranks: Array,
    scratch: Scratch,
) -> None:
    """Find each held-out product's rank. A tie counts as a loss.

    Counting stops past the cutoff, which is reached soonest with popular rivals first.
    """
    histories = examples.histories
    for number, answer in enumerate(examples.answers):
        start = histories.offsets[examples.quizzed[number]]
        length = histories.offsets[examples.quizzed[number] + 1] - start
        for place in range(length):
            scratch.items[place] = histories.items[start + place]
        form_shoppers(contexts, rows, length, decay, scratch)
        shopper, rank = scratch.shoppers[length], 1
        score = dot(shopper, products[answer])
        for at, rival in enumerate(rival_items):
            if dot(shopper, rivals[at]) >= score and rival != answer:
                is_in_history = False
                for place in range(length):
                    is_in_history |= scratch.items[place] == rival
                rank += not is_in_history
                if rank > CUTOFF:
                    break
        ranks[number] = rank
