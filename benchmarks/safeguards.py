"""False alarms: of the A/B report without a difference, and of the gate on ordinary days."""

import math
import random
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import norm

import abo
from abo_core.domain.experiments import Experiment
from abo_training.experiments import statistics
from abo_training.experiments.report import judge
from benchmarks.common import real_shop, scratch

DAYS, VISITORS_A_DAY, CONVERSION = 60, 2000, 0.05
_DESIGN = Experiment(name="test", variants={"a": {}, "b": {}})
_NO_TIMES = pl.DataFrame(schema={"variant": pl.String, "ms": pl.Float64, "len": pl.Int64})


def first_verdict(seed: int, lift: float) -> tuple[str, int] | None:
    """Read one experiment's report every day, and return the first verdict that names a winner."""
    rng, count, start = np.random.default_rng(seed), DAYS * VISITORS_A_DAY, datetime(2025, 1, 1)  # noqa: DTZ001
    is_variant = rng.random(count) < 0.5
    orders = rng.random(count) < CONVERSION * (1 + lift * is_variant)
    visitors = pl.DataFrame({"orders": orders.astype(np.int32), "variant": is_variant})
    visitors = visitors.with_columns(
        variant=pl.when("variant").then(pl.lit("b")).otherwise(pl.lit("a")).cast(pl.Categorical),
        first=start + pl.duration(days=pl.int_range(pl.len()) // VISITORS_A_DAY),
        clicks=0,
        revenue=0,
        answers=1,
    ).with_columns(last=pl.col("first") + timedelta(days=1))
    for day in range(1, DAYS + 1):
        state = judge(_DESIGN, visitors.head(day * VISITORS_A_DAY), _NO_TIMES).state
        if state in ("better", "worse", "mismatch"):
            return state, day
    return None


def daily_readings() -> None:
    for lift, tests in ((0, 1000), (0.1, 200)):
        verdicts = [verdict for seed in range(tests) if (verdict := first_verdict(seed, lift))]
        days = [day for state, day in verdicts if state != "mismatch"]
        print(
            f"  lift {lift:.0%}: {len(days)} of {tests} name a winner, at the median on day "
            f"{np.median(days):.0f}; {len(verdicts) - len(days)} report a mismatch"
        )
    control = np.arange(10_000) < CONVERSION * 10_000
    z = norm.isf(statistics.LEVEL / 2) + norm.ppf(statistics.POWER)
    variance = sum(share * (1 - share) for share in (CONVERSION, 1.1 * CONVERSION))
    print(
        f"  a lift of 10% takes {statistics.visitors_needed(control, 0.1):,} visitors a variant; "
        f"a test that is read once, {math.ceil(z**2 * variance / (0.1 * CONVERSION) ** 2):,}"
    )


def daily_builds() -> None:
    if files := real_shop("online_retail"):
        with scratch() as home:
            _replay(pl.read_parquet(files.events), pl.read_parquet(files.catalog or ""), home)


def _replay(events: pl.DataFrame, catalog: pl.DataFrame, home: Path) -> None:
    """Build for each of the last 30 trading days, with stock that comes and goes and one sale."""
    date, rng, held = pl.col("timestamp").dt.date(), random.Random(0), 0
    in_stock = [rng.random() > 0.1 for _ in range(catalog.height)]
    for number, day in enumerate(events.select(date.unique().sort().tail(30)).to_series()):
        in_stock = [rng.random() < (0.98 if was else 0.2) for was in in_stock]
        is_on_sale = (pl.int_range(pl.len()) % 5 == 0) & (number == 15)
        today = catalog.with_columns(
            pl.col("price") * (1 - 0.3 * is_on_sale), available=pl.Series(in_stock)
        )
        try:
            abo.build(events.filter(date <= day), today, home=home, config={})
        except abo.HeldError as error:
            held += 1
            print(f"  {day}: {error}")
    scores = [entry.ndcg for entry in abo.runs(home=home)]
    print(f"  {held} of 30 daily builds were held; the last scored NDCG {scores[0]:.3f}")
