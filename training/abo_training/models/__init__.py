"""The candidate models. A model comes after those that it builds on."""

from collections.abc import Collection, Mapping
from functools import partial

from abo_core.compute.progress import Progress
from abo_core.domain.sections import validate
from abo_core.errors import InputError
from abo_core.settings import Settings
from abo_training.engines.base import Dataset
from abo_training.ensemble.defaults import DEFAULT_WEIGHTS
from abo_training.models import cooccurrence, family, groups, histories, walks
from abo_training.models.base import Candidates, Model
from abo_training.models.embedding.model import Embedding
from abo_training.models.factors.model import Complements, Substitutes
from abo_training.models.own import checked
from abo_training.models.text import similar
from abo_training.preparation.shop import Shop

MODELS: dict[str, type[Model]] = {
    "related": cooccurrence.Related,
    "order_after_click": cooccurrence.OrderAfterClick,
    "purchased_together": cooccurrence.PurchasedTogether,
    "family": family.Family,
    "similar": similar.Similar,
    "trending": groups.Trending,
    "creator": groups.Creator,
    "brand": groups.Brand,
    "publisher": groups.Publisher,
    "together": cooccurrence.Together,
    "lately_together": cooccurrence.LatelyTogether,
    "same_shopper": histories.SameShopper,
    "similar_title": similar.SimilarTitle,
    "embedding": Embedding,
    "same_kind": similar.SameKind,
    "two_steps": walks.TwoSteps,
    "three_steps": walks.ThreeSteps,
    "family_leads": walks.FamilyLeads,
    "family_baskets": walks.FamilyBaskets,
    "basket_steps": walks.BasketSteps,
    "similar_baskets": walks.SimilarBaskets,
    "similar_leads": walks.SimilarLeads,
    "category_leads": walks.CategoryLeads,
    "popular": groups.Popular,
    "factors": Substitutes,
    "basket_factors": Complements,
}
FACTOR_MODELS = "factors", "basket_factors"


def added_models() -> list[str]:
    """Return the models that have no default weight in any placement: those that users added."""
    return [
        name for name in MODELS if not any(name in weights for weights in DEFAULT_WEIGHTS.values())
    ]


def configured_models(settings: Settings, *, large: bool = False) -> dict[str, Model]:
    tables = {"models": settings.models} | {f"weights.{p}": w for p, w in settings.weights.items()}
    for name, variant in settings.experiment.variants.items() if settings.experiment else ():
        tables |= {f"experiment.variants.{name}.weights.{p}": w for p, w in variant.weights.items()}
    for table, names in tables.items():
        for name in names:
            if name not in MODELS:
                raise InputError(
                    f"unknown setting {table}.{name}; the models are {', '.join(MODELS)}"
                )
    weighted = {name for table in settings.weights.values() for name in table if table[name]}
    weighted |= set(FACTOR_MODELS) if weighted & set(FACTOR_MODELS) else set()
    models = {}
    for name, model in MODELS.items():
        values = dict(model.when_large) if large else {}
        values |= {"enabled": True} if name in weighted else {}
        models[name] = validate(model, values | settings.models.get(name, {}), f"models.{name}.")
    return models


class Builder:
    """Builds a shop's models for any day. Models that do not read events are built only once."""

    def __init__(self, models: Mapping[str, Model], stored: Mapping[str, Candidates]) -> None:
        """`stored` holds candidates that an earlier run has built from the same catalog."""
        self.models, self._event_independent = models, dict(stored)

    def build(
        self,
        shop: Shop,
        sources: Dataset,
        progress: Progress,
        earlier: Mapping[str, Candidates] | None = None,
    ) -> dict[str, Candidates]:
        """Build the models' candidates, reusing `earlier` ones of the same shop and sources."""
        built = self._event_independent | dict(earlier or {})
        followed = {name for model in self.models.values() for name in model.builds_on[1:]}

        def covered(name: str) -> Dataset:
            return shop.products if name in followed else sources

        def build_one(known: Mapping[str, Candidates], name: str) -> Candidates:
            progress(name, min(1, len(built) / len(self.models)))
            model = self.models[name]
            table = model.build(shop, known, covered(name))
            if name in added_models():
                table = shop.engine.apply(checked, table, name=name, model=model, size=shop.size)
            return Candidates(model, table)

        while ready := [
            name
            for name, model in self.models.items()
            if name not in built and built.keys() >= set(model.builds_on)
        ]:
            wave = [(self.models[name], covered(name)) for name in ready]
            job = partial(build_one, walks.with_steps_fetched(shop, wave, built, built))
            built |= zip(ready, shop.engine.side_by_side(job, ready), strict=True)
        self._event_independent = {
            name: candidates
            for name, candidates in built.items()
            if not candidates.model.reads_events
        }
        return {name: built[name] for name in MODELS if name in built}


def left_out(models: dict[str, Model], inputs: Collection[str]) -> dict[str, str]:
    """Return the models that cannot run, each with the reason."""
    reasons: dict[str, str] = {}
    for name, model in models.items():
        if not model.enabled:
            reasons[name] = "switched off"
        elif missing := [any_of for any_of in model.needs if not set(any_of) & set(inputs)]:
            reasons[name] = f"no {' or '.join(missing[0])} in the input"
        elif present := [column for column in model.needless_with if column in inputs]:
            reasons[name] = f"needless with a {present[0]} in the input"
        elif absent := [other for other in model.builds_on if other in reasons]:
            reasons[name] = f"builds on {absent[0]}"
    return reasons
