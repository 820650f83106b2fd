"""Whether a build uses the factor models, and what it remembers of them for the next."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl
from pydantic import BaseModel

from abo_core.compute.progress import silent
from abo_core.domain.names import DEFAULT_PLACEMENT, DEFAULT_RETAILER
from abo_core.files import children, remove, write_file
from abo_core.settings import Settings
from abo_core.settings.home import Home
from abo_training.ensemble.folds import LEAST_VISITS, ValidationFold
from abo_training.ensemble.learning import lift_from, starting_weights
from abo_training.jobs.inputs import Inputs
from abo_training.models import FACTOR_MODELS, Builder
from abo_training.models.base import Model
from abo_training.models.factors.memory import Memory
from abo_training.models.factors.model import FactorModel, Substitutes
from abo_training.preparation.shop import Shop
from abo_training.runs.summary import FactorReport

FIRST = FACTOR_MODELS[0]
ENOUGH_VISITS = 3000  # for a trial; further folds are left out
# A trial overstates the gain, as the reranker finds part of it anyway.
LEAST_LIFT, _NOISE = 0.02, 0.3  # a trial must gain LEAST_LIFT + _NOISE / sqrt(visits)
LEAST_TAIL, _RARE = 0.25, 5  # the share of seen products that must have at most _RARE events
MOST_EVENTS = 500_000  # for a trial whose result is not kept; it would outlast the rest of a build
_TOO_LITTLE = "too little data to tell whether they would help"
_VERDICT = "verdict.json"


class _Verdict(BaseModel):
    day: int
    against: str | None


class FactorPlan:
    """Decides whether a build uses the factor models, and manages their stored state.

    Without a warm start, that state serves only to resume the same job.
    """

    def __init__(self, inputs: Inputs, settings: Settings, today: int) -> None:
        factors, self._settings, self._today = settings.factors, settings, today
        is_named = settings.retailer != DEFAULT_RETAILER
        self._is_warm = is_named if factors.warm_start is None else factors.warm_start
        self._is_forced = is_wanted(settings)
        identity = repr((self._is_forced, self._is_warm or (inputs.versions(), settings)))
        root = Home(settings.home, settings.retailer).factors
        self._folder = root / hashlib.sha256(identity.encode()).hexdigest()[:16]
        self._memory = Memory(self._folder, False, factors.lock_free, factors.checkpoint_every)
        self._verdict = self._stored_verdict()
        for folder in children(root):
            if folder != self._folder or self._verdict is None:
                remove(folder)

    def remembering(self, models: Mapping[str, Model]) -> dict[str, Model]:
        return {
            name: model.remembering(self._memory) if isinstance(model, FactorModel) else model
            for name, model in models.items()
        }

    def objection(self, folds: Sequence[ValidationFold], builder: Builder) -> str | None:
        """Return why the factor models are not worth their time, or None if they are.

        A trial's result stands until the next restart.
        """
        if self._verdict is None:
            against = None if self._is_forced else self._try(folds, builder)
            if against == _TOO_LITTLE:
                return against
            self._verdict = _Verdict(day=self._today, against=against)
            write_file(self._folder / _VERDICT, self._verdict.model_dump_json().encode())
        return self._verdict.against

    def finish(
        self, shop: Shop, models: Mapping[str, Model], days: list[int]
    ) -> dict[str, FactorReport]:
        """Report on the factor models, and keep only the embeddings of `days`, the days built."""
        reports = {}
        for name, model in models.items():
            if isinstance(model, FactorModel):
                memory = model.memory(shop)
                memory.keep_only(days)
                if latest := memory.latest(shop.today):
                    best, methods = latest
                    reports[name] = FactorReport(
                        searched="searched" in methods and self._is_new(),
                        factors=best.hyperparameters.factors,
                        features=list(best.hyperparameters.features),
                        map_at_10=round(best.score, 5),
                        bought_again=model.bought_again(shop),
                    )
        if not self._is_warm:
            remove(self._folder.parent)
        return reports

    def _is_new(self) -> bool:
        return self._verdict is not None and self._verdict.day == self._today

    def _stored_verdict(self) -> _Verdict | None:
        try:
            verdict = _Verdict.model_validate_json((self._folder / _VERDICT).read_bytes())
        except FileNotFoundError:
            return None
        is_current = 0 <= self._today - verdict.day < self._settings.factors.restart_days
        return verdict if is_current else None

    def _try(self, folds: Sequence[ValidationFold], builder: Builder) -> str | None:
        start, is_fixed = starting_weights(DEFAULT_PLACEMENT, self._settings)
        if is_fixed or not start[FIRST]:
            return "without a weight in also_viewed"
        chosen, visits = [], 0.0
        for fold in folds:
            if visits < ENOUGH_VISITS:
                chosen.append(fold)
                visits += fold.visits[DEFAULT_PLACEMENT].item()
        if visits < LEAST_VISITS:
            return _TOO_LITTLE
        shop = folds[0].shop
        seen, rare, events = shop.engine.gather(_count_rare, shop.products).sum().row(0)
        if rare < LEAST_TAIL * seen:
            return "of little use, as few products are in the long tail"
        if events > MOST_EVENTS and not self._is_warm:
            return "too slow to try for a shop this busy, unless enabled"
        model = builder.models[FIRST]
        assert isinstance(model, Substitutes)
        trial = Builder({FIRST: model.remembering(replace(self._memory, on_trial=True))})
        lift = lift_from([fold.extended(trial, silent) for fold in chosen], FIRST, start)
        if lift >= LEAST_LIFT + _NOISE / visits**0.5:
            return None
        return f"not worth their time, as a trial changed NDCG by {lift:+.1%}"


def _count_rare(products: pl.DataFrame) -> pl.DataFrame:
    events = pl.col("events")
    return products.select(
        seen=(events > 0).sum(),
        rare=events.is_between(1, _RARE).sum(),
        events=events.cast(pl.Int64).sum(),
    )


def is_wanted(settings: Settings) -> bool:
    """Say whether the user asked for the factor models, whatever a trial would find."""
    weights = (table.get(name) for table in settings.weights.values() for name in FACTOR_MODELS)
    return bool(settings.models.get(FIRST, {}).get("enabled")) or any(weights)
