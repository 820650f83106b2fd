"""Products that the same shoppers met on the same day.

A pair counts once for each shopper, day and kind of event on the recommended product, and scores

    sum of  0.5 ** (age in days / half_life_days) * event_weights[kind]

`length_damping`, `backward`, `closeness` and `popularity_damping` refine that, and at 0 leave it
exactly as it is.
"""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
import polars as pl
from pydantic import Field

from abo_core.compute.arrays import frozen
from abo_core.compute.jit import Array
from abo_core.domain.names import EVENTS, MAX_SUPPORT, Event
from abo_core.domain.sections import Section, Weight
from abo_training.engines.base import Dataset, Shared, concatenate
from abo_training.models.base import Candidates, Model
from abo_training.models.pairs.hot_keys import merge_sums
from abo_training.models.pairs.index import PairIndex, index_visits
from abo_training.models.pairs.scoring import FARTHEST, Cutoff, OrderWeights, best_pairs, pair_sums
from abo_training.preparation.shop import Shop
from abo_training.preparation.spread import Spread, with_pairs
from abo_training.preparation.visits import BROWSING

HalfLife = Annotated[float, Field(gt=0, le=1e9)]
Power = Annotated[float, Field(ge=0, le=4)]


class EventWeights(Section):
    view: Weight = 1
    search: Weight = 1
    cart: Weight = 2
    purchase: Weight = 3


class Cooccurrence(Model):
    half_life_days: HalfLife = 21
    event_weights: EventWeights = EventWeights()
    min_support: int = Field(1, ge=1, le=MAX_SUPPORT)  # different shoppers
    length_damping: Power = 0.5  # a visit counts 1 / products ** this
    closeness: Power = 0  # a pair counts 1 / steps apart ** this
    popularity_damping: Power = 0  # a score is divided by the product's events ** this

    from_events: ClassVar[tuple[Event, ...]] = EVENTS
    to_events: ClassVar[tuple[Event, ...]] = EVENTS

    def backward_weight(self) -> float:
        return 1

    def order_weights(self) -> OrderWeights:
        steps = np.arange(FARTHEST + 1.0).clip(1)
        closeness = frozen(steps**-self.closeness, np.float32)
        return OrderWeights(closeness, np.float32(self.backward_weight()))

    def visits(self, shop: Shop) -> Spread:
        return shop.paired_visits

    def kind_weights(self) -> list[float]:
        return [getattr(self.event_weights, e) * (e in self.to_events) for e in EVENTS]

    def visit_weights(self, ages: Array, lengths: Array) -> Array:
        decay = 0.5 ** (np.arange(ages.max(initial=0) + 1) / self.half_life_days)
        damping = np.arange(lengths.max(initial=0) + 1.0).clip(1) ** -self.length_damping
        return np.asarray(decay[ages] * damping[lengths])

    def index(
        self, table: pl.DataFrame, sources: pl.Series, item_features: Array, today: int
    ) -> PairIndex:
        return index_visits(
            table,
            sources,
            item_features,
            visit_weights=self.visit_weights(
                today - frozen(table["day"]), frozen(table["products"])
            ),
            source_kinds=[event in self.from_events for event in EVENTS],
            kind_weights=self.kind_weights(),
            popularity_damping=self.popularity_damping,
        )

    def build(self, shop: Shop, built: Mapping[str, Candidates], sources: Dataset) -> Dataset:
        engine, visits = shop.engine, self.visits(shop)
        cutoff = Cutoff(self.candidates, self.min_support, shop.rules.cross_category_shoppers)
        constants: dict[str, Any] = {
            "item_features": shop.item_features,
            "today": shop.today,
            "model": self,
        }
        constants["hot_keys"] = visits.hot_keys
        lists = engine.apply(_count_pairs, visits.by_product, sources, cutoff=cutoff, **constants)
        if not visits.hot_keys:
            return lists
        sums = engine.apply(_add_up_hot_keys, visits.by_shopper, to="other", **constants)
        return engine.apply(
            concatenate, lists, merge_sums(engine, sums, shop.item_features, cutoff)
        )


class Ordered(Cooccurrence):
    backward: float = Field(0, ge=0, le=1)  # what a pair counts if it came in the other order

    def backward_weight(self) -> float:
        return self.backward


class Related(Ordered):
    """Products that were viewed after the viewed one."""

    closeness: Power = 1

    finds_substitutes = True
    from_events = to_events = BROWSING
    needs = (BROWSING,)


class OrderAfterClick(Ordered):
    finds_substitutes = True
    from_events, to_events = BROWSING, ("purchase",)
    needs = (BROWSING, ("purchase",))
    when_large: ClassVar[Mapping[str, Any]] = {"candidates": 10}


class PurchasedTogether(Cooccurrence):
    length_damping: Power = 1

    from_events = to_events = ("purchase",)
    needs = (("purchase",),)


class Together(Cooccurrence):
    """Pairs of any events, in either order, with a long half-life: the graph that walks follow."""

    half_life_days: HalfLife = 60
    length_damping: Power = 0.75
    closeness: Power = 1
    popularity_damping: Power = 0.2


class LatelyTogether(Together):
    """The same pairs as `Together` with a short half-life, for seasons and campaigns."""

    half_life_days: HalfLife = 5
    length_damping: Power = 0.5
    popularity_damping: Power = 0


def _count_pairs(
    table: pl.DataFrame,
    products: pl.DataFrame,
    model: Cooccurrence,
    item_features: Shared,
    today: int,
    hot_keys: list[int],
    cutoff: Cutoff,
) -> pl.DataFrame:
    sources = products["item"].filter(~products["item"].is_in(hot_keys))
    index = model.index(table, sources, item_features.records, today)
    return best_pairs(index, model.order_weights(), cutoff)


def _add_up_hot_keys(
    table: pl.DataFrame, model: Cooccurrence, item_features: Shared, today: int, hot_keys: list[int]
) -> pl.DataFrame:
    index = model.index(with_pairs(table, today), pl.Series(hot_keys), item_features.records, today)
    return pair_sums(index, model.order_weights())
