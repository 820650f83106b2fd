"""Products that the same shoppers met on the same day.

A pair counts once for each shopper, day and kind of event on the recommended product, and scores

    sum of  0.5 ** (age in days / half_life_days) * event_weights[kind]

`length_damping`, `backward`, `closeness` and `popularity_damping` refine that, and at 0 leave it
exactly as it is.
"""

from collections.abc import Mapping
from typing import Annotated, ClassVar

import numpy as np
import polars as pl
from pydantic import Field

from abo_core.names import EVENTS, Event
from abo_core.settings import Section, Weight
from abo_training.engines.base import Dataset, Shared
from abo_training.kernels.arrays import distinct, frozen, rows_of
from abo_training.kernels.pairs import FARTHEST, PRODUCT, index_visits, score_pairs
from abo_training.kernels.top import best_lists
from abo_training.models.base import Candidates, Model, most_popular_first
from abo_training.preparation.shop import Shop
from abo_training.preparation.visits import BROWSING, Visits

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
    min_support: int = Field(1, ge=1)  # different shoppers
    length_damping: Power = 0.5  # a visit counts 1 / products ** this
    closeness: Power = 0  # a pair counts 1 / steps apart ** this
    popularity_damping: Power = 0  # a score is divided by the product's events ** this

    from_events: ClassVar[tuple[Event, ...]] = EVENTS
    to_events: ClassVar[tuple[Event, ...]] = EVENTS

    def backward_weight(self) -> float:
        return 1

    def build(self, shop: Shop, built: Mapping[str, Candidates], sources: Dataset) -> Dataset:
        return shop.engine.apply(
            count_pairs,
            shop.visits,
            shop.products,
            model=self,
            facts=shop.facts,
            today=shop.today,
            crossing_support=shop.rules.cross_category_shoppers,
        )


class Ordered(Cooccurrence):
    backward: float = Field(0, ge=0, le=1)  # what a pair counts if it came in the other order

    def backward_weight(self) -> float:
        return self.backward


class Related(Ordered):
    """Viewed after viewing."""

    closeness: Power = 1

    from_events = to_events = BROWSING
    needs = (BROWSING,)


class OrderAfterClick(Ordered):
    from_events, to_events = BROWSING, ("purchase",)
    needs = (BROWSING, ("purchase",))


class PurchasedTogether(Cooccurrence):
    length_damping: Power = 1

    from_events = to_events = ("purchase",)
    needs = (("purchase",),)


class Together(Cooccurrence):
    """Any events, in either order, with a long memory: the graph that walks follow."""

    half_life_days: HalfLife = 60
    length_damping: Power = 0.75
    closeness: Power = 1
    popularity_damping: Power = 0.2


def count_pairs(
    table: pl.DataFrame,
    products: pl.DataFrame,
    model: Cooccurrence,
    facts: Shared,
    today: int,
    crossing_support: int,
) -> pl.DataFrame:
    records, visits = facts.records, Visits.of(table)
    # Local numbers put popular products first: their sums stay in the cache, and they win ties.
    names = distinct(visits.items, len(records))
    names = frozen(names[most_popular_first(names, records["popularity"][names])])
    local = rows_of(names, len(records))
    sources = products["item"].filter(local[frozen(products["item"])] >= 0)

    ages = today - frozen(table["day"])
    weights = 0.5 ** (ages / model.half_life_days)
    weights *= frozen(table["products"], np.float64) ** -model.length_damping
    to_weights = [getattr(model.event_weights, e) * (e in model.to_events) for e in EVENTS]
    index = index_visits(
        visits,
        frozen(table["shopper"].arg_sort()),
        frozen(table["shopper"]),
        frozen(weights),
        frozen(np.array([event in model.from_events for event in EVENTS])),
        frozen(np.array(to_weights, np.float64)),
        local,
        rows_of(sources, len(records)),
        len(sources),
    )

    known = np.empty(len(names), PRODUCT)
    for name in ("adult", "recommendable", "department"):
        known[name] = records[name][names]
    known["scale"] = records["events"][names] ** -float(model.popularity_damping)
    steps = np.arange(FARTHEST + 1.0).clip(1)
    lists = best_lists(
        score_pairs,
        len(sources),
        model.candidates,
        *index,
        frozen(local[frozen(sources)]),
        frozen(known),
        frozen(steps**-model.closeness, np.float32),
        float(model.backward_weight()),
        model.min_support,
        crossing_support,
        names=names,
    )
    return lists.table(sources)
