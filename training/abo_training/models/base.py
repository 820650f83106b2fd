"""The base class of models: settings, and a series of stages that ends in scored candidates."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import polars as pl
from pydantic import Field

from abo_core.domain.sections import Section
from abo_training.engines.base import Dataset, Engine, Stage, select
from abo_training.preparation.shop import Shop

MAX_CANDIDATES = 500
SOLD_OUT_CANDIDATES = 10  # of each model, besides its usual ones
ITEM = pl.col("item")


class Model(Section):
    """A model proposes rows of `key`, `others` and `scores`, best first, partitioned by `key`.

    Scores are positive, and a model proposes only what `may_show` allows, so that its few
    candidates are not wasted. The ensemble applies every rule again.
    """

    enabled: bool = True
    candidates: int = Field(30, ge=1, le=MAX_CANDIDATES)
    sharpness: float = Field(1.25, gt=0, le=8, multiple_of=0.25)  # the exponent of the scores

    # Maps a product to the key of its row of candidates. The members of a group share one row.
    key: ClassVar[pl.Expr] = ITEM
    # The model runs if the shop has at least one input of each set.
    needs: ClassVar[tuple[tuple[str, ...], ...]] = ()
    needless_with: ClassVar[tuple[str, ...]] = ()  # inputs, any of which leaves the model out
    # All but the first of these are built for every product, even when `sources` is a sample.
    builds_on: ClassVar[tuple[str, ...]] = ()
    reads_events: ClassVar[bool] = True
    # Whether its candidates can stand in for the viewed product, so are `alternatives` even from
    # another category.
    finds_substitutes: ClassVar[bool] = False
    is_symmetric: ClassVar[bool] = False  # a pair scores the same in both directions
    # Other defaults for a large shop, where the last percent of quality costs too much time.
    when_large: ClassVar[Mapping[str, Any]] = {}

    @abstractmethod
    def build(self, shop: Shop, built: Mapping[str, "Candidates"], sources: Dataset) -> Dataset:
        """Return candidates for at least `sources`. `built` holds the models in `builds_on`."""

    def build_sold_out(
        self, shop: Shop, built: Mapping[str, "Candidates"], sold_out: Mapping[str, "Candidates"]
    ) -> Dataset | None:
        """Return candidates in a shop whose stock is reversed, or None if the model has no way to.

        `built` holds the usual candidates, and `sold_out` those of earlier models in this shop.
        """
        return None if self.builds_on else self.build(shop, {}, shop.products)


@dataclass(frozen=True)
class Candidates:
    model: Model
    table: Dataset
    fetched: Dataset | None = None  # its rows in the partitions of the walks that follow them


def over_candidates(
    engine: Engine,
    stage: Stage,
    products: Dataset,
    candidates: Mapping[str, Candidates],
    *others: Dataset,
    **constants: Any,
) -> Dataset:
    """Call `stage(products, *others, *tables, models=...)` with the models' rows for products."""
    tables = (
        proposed.table
        if proposed.model.key is ITEM
        else engine.fetch_widely(
            proposed.table, "key", select, products, columns=[proposed.model.key]
        )
        for proposed in candidates.values()
    )
    models = [proposed.model for proposed in candidates.values()]
    return engine.apply(stage, products, *others, *tables, models=models, **constants)


def group_key(name: pl.Expr) -> pl.Expr:
    """Return a group's key. Adult products are grouped apart, as no list mixes them with others."""
    return pl.when("adult").then(pl.lit("adult:")).otherwise(pl.lit("all:")) + name
