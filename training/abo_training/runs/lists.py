"""The last step of a run: the shop's lists, and those of each variant that has its own."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import polars as pl

from abo_core.compute.arrays import frozen
from abo_core.domain.names import DEFAULT_PLACEMENT, PLACEMENTS, Placement
from abo_core.domain.profile import count_lists
from abo_core.domain.rules import PAGE_CAP, Rule
from abo_core.settings import Settings
from abo_core.storage.run import Counts, lists_table
from abo_training.engines.base import Dataset
from abo_training.ensemble.blend import uniform_weights
from abo_training.ensemble.merchandising import Reordering
from abo_training.ensemble.ranking import Ranker, lists_of, rank, with_family_pages
from abo_training.models.base import Candidates
from abo_training.preparation.products import SHARED_PAGES
from abo_training.preparation.shop import Shop
from abo_training.runs.files import in_id_order
from abo_training.runs.summary import Favourite, most_recommended

Weights = Mapping[Placement, Mapping[str, float]]


def reweighted(
    rankers: Mapping[Placement, Ranker], weights: Weights, models: Sequence[str]
) -> dict[Placement, Ranker]:
    """A table is the whole ensemble, unless it only sets models to 0."""
    changed = dict(rankers)
    for placement, table in weights.items():
        if any(table.values()):
            changed[placement] = Ranker(uniform_weights(table, models))
        elif table:
            stays = uniform_weights({name: name not in table for name in models}, models)
            changed[placement] = replace(
                rankers[placement], weights=frozen(rankers[placement].weights * stays)
            )
    return changed


def reordering_at(rules: Sequence[Rule], moment: datetime) -> list[Rule]:
    return [own for own in rules if own.reorders and own.is_on(moment)]


def with_page_cap(settings: Settings, inputs: Collection[str]) -> Settings:
    """Variants that lead to one page would fill a list with the same picture and link."""
    rules = [own for own in settings.merchandising if own != PAGE_CAP]
    if SHARED_PAGES in inputs and not any(map(_is_general_family_cap, rules)):
        rules.append(PAGE_CAP)
    return settings.model_copy(update={"merchandising": tuple(rules)})


def _is_general_family_cap(rule: Rule) -> bool:
    return rule.model_dump(exclude={"name", "most", "from_console"}, exclude_defaults=True) == {
        "action": "cap"
    }


def write_lists(
    folder: Path,
    shop: Shop,
    candidates: Mapping[str, Candidates],
    fills: Dataset,
    rankers: Mapping[Placement, Ranker],
    settings: Settings,
    now: datetime,
) -> tuple[Counts, dict[Placement, int], list[Favourite]]:
    """Return the counts, how many lists each placement has, and the most recommended products."""
    engine, pages = shop.engine, with_family_pages(shop)

    def write(variant: str, weights: Weights, rules: Sequence[Rule]) -> dict[Placement, Dataset]:
        reordering = Reordering.of(shop, reordering_at([*settings.merchandising, *rules], now))
        own = reweighted(rankers, weights, list(candidates))
        ranked = in_id_order(
            shop, rank(shop, pages, candidates, fills, own, settings.list_length, reordering)
        )
        lists = {name: engine.apply(lists_of, ranked, placement=name) for name in PLACEMENTS}
        engine.save({folder / lists_table(name, variant): table for name, table in lists.items()})
        return lists

    for name, variant in settings.experiment.variants.items() if settings.experiment else ():
        if variant.has_own_lists:
            write(name, variant.weights, variant.merchandising)
    lists = write("", {}, ())
    totals = engine.gather(_counts, shop.products, *lists.values()).sum().row(0, named=True)
    listed = {placement: totals.pop(placement) for placement in PLACEMENTS}
    favourites = most_recommended(engine, lists[DEFAULT_PLACEMENT], pages, shop.size)
    return Counts(**totals, with_lists=listed[DEFAULT_PLACEMENT]), listed, favourites


def _counts(products: pl.DataFrame, *lists: pl.DataFrame) -> pl.DataFrame:
    counts = {"products": products.height, "with_events": (products["events"] > 0).sum()}
    counts["recommendable"] = products["recommendable"].sum()
    for placement, table in zip(PLACEMENTS, lists, strict=True):
        counts[placement] = count_lists(table).item()
    return pl.DataFrame(counts)
