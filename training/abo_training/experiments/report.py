"""An experiment's metrics, and the verdict that they support."""

import math
from collections.abc import Sequence
from typing import Literal, get_args

import polars as pl
from pydantic import BaseModel

from abo_core.compute.jit import Array
from abo_core.domain.experiments import Experiment, Goal
from abo_core.errors import InputError
from abo_core.settings import BuildInfo, Settings
from abo_core.settings.home import Home
from abo_core.storage.control import read_control, read_info
from abo_core.storage.exposures import stored_designs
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
        """Return the rows of a table with a column for each variant."""
        rows = [["", *(variant.name for variant in self.variants)]]
        rows.append(["visitors", *(f"{variant.visitors:,}" for variant in self.variants)])
        for goal, label in LABELS.items():
            form = {"orders": ".4f", "revenue": ",.2f"}.get(goal, ".2%")
            metrics = [variant.metrics[goal] for variant in self.variants]
            rows.append([label, *(_ranged(metric.mean, form) for metric in metrics)])
            lifts = (
                f"{_ranged(metric.lift, '+.1%')}, p = {metric.p_value:.3f}" if metric.lift else ""
                for metric in metrics
            )
            if any(metric.lift for metric in metrics):
                rows.append(["  lift", *lifts])
        times = (f"{variant.median_ms:g} ms, p99 {variant.p99_ms:g}" for variant in self.variants)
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
    experiment = BuildInfo.model_validate_json(info.ranking).experiment if info else None
    return experiment.name if experiment else None


def judge(design: Experiment, visitors: pl.DataFrame, times: pl.DataFrame) -> Report:
    groups = [visitors.filter(variant=name) for name in design.variants]
    metrics: list[dict[Goal, Metric]] = [{} for _ in groups]
    for goal in get_args(Goal):
        raw_values = [_values(group, goal) for group in groups]
        control, *_ = capped_values = statistics.winsorised(raw_values)
        for by_goal, raw, capped in zip(metrics, raw_values, capped_values, strict=True):
            by_goal[goal] = Metric(mean=statistics.mean_of(raw))
            if by_goal is not metrics[0]:
                by_goal[goal].lift = statistics.lift_of(control, capped, design.least_lift)
                by_goal[goal].p_value = statistics.p_value(control, capped, design.least_lift)
    shares = [variant.share for variant in design.variants.values()]
    control = statistics.winsorised([_values(group, design.goal) for group in groups])[0]
    span = visitors.select((pl.max("last") - pl.min("first")).dt.total_seconds()).item()
    result = Report(
        name=design.name,
        goal=design.goal,
        days=(span or 0) / 86_400,
        visitors_needed=statistics.visitors_needed(
            control, design.least_lift, len(shares) - 1, min(shares[1:]) / shares[0]
        ),
        ratio_p_value=statistics.ratio_p_value([group.height for group in groups], shares),
        variants=[
            VariantReport(
                name=name,
                visitors=group.height,
                answers=int(group["answers"].sum()),
                median_ms=_quantile(times.filter(variant=name), 0.5),
                p99_ms=_quantile(times.filter(variant=name), 0.99),
                metrics=by_goal,
            )
            for name, group, by_goal in zip(design.variants, groups, metrics, strict=True)
        ],
    )
    result.state, result.verdict = _verdict(result, design)
    return result


def _verdict(stats: Report, design: Experiment) -> tuple[State, str]:
    (control, *others), goal, needed = stats.variants, LABELS[design.goal], stats.visitors_needed
    if stats.ratio_p_value < _RATIO_LEVEL:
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
    if stats.days < design.least_days:
        return "too early", f"Too early: it has run {stats.days:.1f} of {design.least_days:g} days."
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


def _ranged(interval: Interval, form: str) -> str:
    return f"{interval.value:{form}} ({interval.low:{form}} to {interval.high:{form}})"
