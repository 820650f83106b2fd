"""Support for models that users add: a simple base class, and validation of their output."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import polars as pl
from pydantic import ConfigDict

from abo_core.compute.arrays import flat
from abo_core.domain.names import EVENTS
from abo_core.errors import InputError
from abo_training.engines.base import Dataset, Shared
from abo_training.models.base import ITEM, Candidates, Model
from abo_training.preparation.shop import Shop


class PairModel(Model):
    @abstractmethod
    def pairs(self, events: pl.DataFrame) -> pl.DataFrame:
        """Return rows of `item`, `other` and `score` for the events of a subset of shoppers.

        `events` has `shopper`, `age`, `step`, `item` and `event`. A pair's scores are added up.
        """

    def build(self, shop: Shop, built: Mapping[str, Candidates], sources: Dataset) -> Dataset:
        constants: dict[str, Any] = {"model": self, "today": shop.today, "size": shop.size}
        pairs = shop.engine.apply(_pairs, shop.visits.by_shopper, to="key", **constants)
        return shop.engine.apply(
            _best, pairs, count=self.candidates, item_features=shop.item_features
        )


class StoredModel(Model):
    """Stands in for a user's model in a process that only reads a run's candidates."""

    model_config = ConfigDict(extra="allow")

    def build(self, shop: Shop, built: Mapping[str, Candidates], sources: Dataset) -> Dataset:
        raise InputError("a model that is not in MODELS cannot be built")


def _pairs(visits: pl.DataFrame, model: PairModel, today: int, size: int) -> pl.DataFrame:
    known = visits.filter(pl.col("day") <= today)  # later days are what the model is judged on
    events = known.select(
        "shopper", age=today - pl.col("day"), step="first", item="items", event="kinds"
    )
    events = events.explode("step", "item", "event", empty_as_null=False)
    names = pl.lit(pl.Series(EVENTS)).gather(pl.col("event"))
    pairs = model.pairs(events.with_columns(event=names))
    if not {"item", "other", "score"} <= set(pairs.columns):
        raise InputError(
            f"{type(model).__name__}.pairs: expected the columns item, other and score"
        )
    for name in ("item", "other"):
        _require_numbers(pairs[name], size, f"{type(model).__name__}.pairs")
    return pairs.select(
        key=pl.col("item").cast(pl.Int32),
        others=pl.col("other").cast(pl.Int32),
        scores=pl.col("score").cast(pl.Float64),
    )


def _best(pairs: pl.DataFrame, count: int, item_features: Shared) -> pl.DataFrame:
    sums = pairs.group_by("key", "others").agg(pl.sum("scores").cast(pl.Float32))
    viewed, other = (item_features.records[sums[name].to_numpy()] for name in ("key", "others"))
    allowed = pl.Series(other["recommendable"] & (other["adult"] == viewed["adult"]))
    sums = sums.filter(allowed, pl.col("scores") > 0, pl.col("key") != pl.col("others"))
    ranked = sums.sort("scores", "others", descending=[True, False])
    return ranked.group_by("key").agg(pl.col("others", "scores").head(count)).sort("key")


def checked(table: pl.DataFrame, name: str, model: Model, size: int) -> pl.DataFrame:
    """Validate a model's candidates, because the kernels that read them check no bounds."""
    subject, lists = f"model {name!r}", {"others": pl.List(pl.Int32), "scores": pl.List(pl.Float32)}
    if "key" not in table or not all(table.schema.get(column) == pl.List for column in lists):
        raise InputError(f"{subject}: expected a row for each key, with lists of others and scores")
    _require_numbers(flat(table["others"]), size, subject)
    if model.key is ITEM:
        _require_numbers(table["key"], size, subject)
        table = table.cast({"key": pl.Int32})
    table = table.select("key", *(pl.col(column).cast(kind) for column, kind in lists.items()))
    scores, lengths = flat(table["scores"]), [table[column].list.len() for column in lists]
    is_valid = (scores.is_finite() & (scores >= 0)).fill_null(False).all()
    if not (is_valid and lengths[0].eq(lengths[1]).fill_null(False).all()):
        raise InputError(f"{subject}: expected a finite score of 0 or more for each of the others")
    return table.with_columns(pl.col(*lists).list.head(model.candidates + 1))


def _require_numbers(items: pl.Series, size: int, subject: str) -> None:
    if not (items.dtype.is_integer() and items.is_between(0, size - 1).fill_null(False).all()):
        raise InputError(f"{subject}: expected products by `item`, from 0 to {size - 1}, not by id")
