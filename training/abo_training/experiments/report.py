"""An experiment's figures, and what they allow one to say."""

import math
from collections.abc import Sequence
from typing import Literal, get_args

import polars as pl
from pydantic import BaseModel

from abo_core.compute.jit import Array
from abo_core.domain.experiments import Experiment, Goal
from abo_core.errors import InputError
from abo_core.settings import RequestTime, Settings
from abo_core.storage.control import read_control, read_info
from abo_core.storage.exposures import stored_designs
from abo_core.storage.home import Home
from abo_core.stores import has_store, open_store
from abo_training.experiments import statistics
from abo_training.experiments.statistics import LEVEL, Interval
from abo_training.experiments.visitors import read_exposures, with_outcomes
from abo_training.sources import Piece

LABELS: dict[Goal, str] = {
    "click_through": "click-through",
    "conversion": "conversion",
    "orders": "orders per visitor",
    "revenue": "revenue per visitor",
}
_RATIO_LEVEL = 0.001

State = Literal["too early", "mismatch", "no difference", "better", "worse"]


class Metric(BaseModel):
    mean: Interval
    lift: Interval | None = None  # over the control
    p_value: float | None = None


class VariantReport(BaseModel):
    name: str
    visitors: int
    answers: int
    median_ms: float
    p99_ms: float
    metrics: dict[Goal, Metric]


class Report(BaseModel):
    name: str
    goal: Goal
    days: float
    visitors_needed: int | None  # in the control
    ratio_p_value: float
    variants: list[VariantReport]
    state: State = "too early"
    verdict: str = ""

    def table(self) -> list[list[str]]:
        """A column for each variant."""
        rows = [["", *(own.name for own in self.variants)]]
        rows.append(["visitors", *(f"{own.visitors:,}" for own in self.variants)])
        for goal, label in LABELS.items():
            form = {"orders": ".4f", "revenue": ",.2f"}.get(goal, ".2%")
            metrics = [own.metrics[goal] for own in self.variants]
            rows.append([label, *(_ranged(own.mean, form) for own in metrics)])
            lifts = (
                f"{_ranged(own.lift, '+.1%')}, p = {own.p_value:.3f}" if own.lift else ""
                for own in metrics
            )
            if any(own.lift for own in metrics):
                rows.append(["  lift", *lifts])
        times = (f"{own.median_ms:g} ms, p99 {own.p99_ms:g}" for own in self.variants)
        return [*rows, ["latency", *times]]


def report(name: str | None, pieces: Sequence[Piece], settings: Settings) -> Report:
    home, running = Home(settings.home, settings.retailer), running_experiment(settings)
    name = name or running
    designs = stored_designs(home)
    if (design := designs.get(name or min(designs, default=""))) is None or (
        not name and len(designs) > 1
    ):
        known = f"name one of {', '.join(designs)}" if designs else "none was ever published"
        raise InputError(
            f"{f'no experiment {name!r}' if name else 'no experiment is running'}: {known}"
        )
    has_ended = design.name != running
    exposed, times = read_exposures(home, design.name)
    return judge(design, with_outcomes(exposed, pieces, settings, has_ended), times)


def running_experiment(settings: Settings) -> str | None:
    """Return the name of the live generation's experiment."""
    if not has_store(settings):
        return None
    with open_store(settings) as store:
        live = read_control(store, settings.retailer).live.id
        info = read_info(store, settings.retailer, live) if live else None
    experiment = RequestTime.model_validate_json(info.ranking).experiment if info else None
    return experiment.name if experiment else None


def judge(design: Experiment, visitors: pl.DataFrame, times: pl.DataFrame) -> Report:
    groups = [visitors.filter(variant=name) for name in design.variants]
    metrics: list[dict[Goal, Metric]] = [{} for _ in groups]
    for goal in get_args(Goal):
        given = [_values(own, goal) for own in groups]
        control, *_ = values = statistics.winsorised(given)
        for own, plain, calm in zip(metrics, given, values, strict=True):
            own[goal] = Metric(mean=statistics.mean_of(plain))
            if own is not metrics[0]:
                own[goal].lift = statistics.lift_of(control, calm, design.least_lift)
                own[goal].p_value = statistics.p_value(control, calm, design.least_lift)
    shares = [own.share for own in design.variants.values()]
    control = statistics.winsorised([_values(own, design.goal) for own in groups])[0]
    span = visitors.select((pl.max("last") - pl.min("first")).dt.total_seconds()).item()
    found = Report(
        name=design.name,
        goal=design.goal,
        days=(span or 0) / 86_400,
        visitors_needed=statistics.visitors_needed(
            control, design.least_lift, len(shares) - 1, min(shares[1:]) / shares[0]
        ),
        ratio_p_value=statistics.ratio_p_value([own.height for own in groups], shares),
        variants=[
            VariantReport(
                name=name,
                visitors=group.height,
                answers=int(group["answers"].sum()),
                median_ms=_quantile(times.filter(variant=name), 0.5),
                p99_ms=_quantile(times.filter(variant=name), 0.99),
                metrics=own,
            )
            for name, group, own in zip(design.variants, groups, metrics, strict=True)
        ],
    )
    found.state, found.verdict = _verdict(found, design)
    return found


def _verdict(found: Report, design: Experiment) -> tuple[State, str]:
    (control, *others), goal, needed = found.variants, LABELS[design.goal], found.visitors_needed
    if found.ratio_p_value < _RATIO_LEVEL:
        return "mismatch", (
            "Do not trust these figures: visitors are not split as configured. Look for a cache in "
            "front of the server, or for shares that were changed midway."
        )
    base = control.metrics[design.goal].mean.value
    changes = {
        variant.name: metric.lift.value
        if metric.lift
        else (metric.mean.value / base - 1 if base else math.inf)
        for variant in others
        if (metric := variant.metrics[design.goal]).p_value is not None
        and metric.p_value < LEVEL / len(others)
    }
    if not changes and needed is None:
        return "too early", f"Too early: there is too little {goal} to tell how long it takes."
    if not changes and needed and control.visitors < needed:
        return "too early", (
            f"Too early: finding a lift of {design.least_lift:.0%} in {goal} takes "
            f"about {needed:,} visitors in {control.name}, which has {control.visitors:,}."
        )
    if found.days < design.least_days:
        return "too early", f"Too early: it has run {found.days:.1f} of {design.least_days:g} days."
    if not changes:
        return "no difference", (
            f"No variant differs clearly from {control.name} in {goal}. A lift of "
            f"{design.least_lift:.0%} would probably have shown."
        )
    best = max(changes, key=lambda name: changes[name])
    state: State = "better" if changes[best] > 0 else "worse"
    size = f"{changes[best]:+.1%}" if base else "up from none"
    return state, f"{best} is {state} than {control.name}: {size} in {goal}."


def _values(visitors: pl.DataFrame, goal: Goal) -> Array:
    shares = {"click_through": pl.col("clicks") > 0, "conversion": pl.col("orders") > 0}
    return visitors.select(shares.get(goal, pl.col(goal).cast(pl.Float64))).to_series().to_numpy()


def _quantile(times: pl.DataFrame, share: float) -> float:
    reached = pl.col("len").cum_sum() >= share * pl.col("len").sum()
    return float(times.select(pl.col("ms").filter(reached).min()).item() or 0)


def _ranged(own: Interval, form: str) -> str:
    return f"{own.value:{form}} ({own.low:{form}} to {own.high:{form}})"
