"""Splitting the input by time, and scoring an ordinary build of the earlier part on the later."""

import math
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from numbers import Integral

import polars as pl

from abo_core.compute.arrays import match
from abo_core.compute.progress import Progress, part_of, silent
from abo_core.domain.names import DEFAULT_PLACEMENT, PLACEMENTS, Placement
from abo_core.domain.variety import TOP_PLACES
from abo_core.errors import InputError
from abo_core.settings import Settings
from abo_core.settings.home import Home
from abo_core.storage.run import Run
from abo_recommend.bulk import all_lists, run_context
from abo_recommend.query import Options
from abo_training.engines.base import Dataset, select
from abo_training.ensemble.folds import choose_periods, during
from abo_training.evaluation.answers import DEPTH, queries, sightings
from abo_training.evaluation.baseline import most_popular
from abo_training.evaluation.metrics import Examiner, most_shown_share
from abo_training.evaluation.results import POPULAR_BASELINE, Evaluation, PlacementScores
from abo_training.exports.rows import model_lists, ranked_pairs
from abo_training.jobs.inputs import Inputs
from abo_training.jobs.train import prepare, read_events, train
from abo_training.jobs.workspace import passing_home
from abo_training.models.cooccurrence import Cooccurrence
from abo_training.preparation.shop import ShopDays
from abo_training.preparation.timeline import DAY, EPOCH, Window, as_date
from abo_training.runs.files import read_summary

MOST_TEST_VISITS = 100_000  # more are sampled


class Backtest:
    """A split of the input by time. `input.now` hides the test days from builds as they read."""

    def __init__(self, inputs: Inputs, settings: Settings, test_days: int | None) -> None:
        self._inputs, self._home = inputs, settings.home
        engine = inputs.engine(settings, settings.home / "backtest")
        self._settings = settings
        visits, cleaned, products = prepare(read_events(engine, inputs, settings), inputs)
        days = ShopDays(engine, products, visits, settings.rules)
        window, paired = cleaned.window, days.paired
        if test_days is None:
            usual = choose_periods(engine, paired)
            test_days = (
                window.last - usual[0].first + 1 if usual else (window.last - window.first) // 5
            )
            test_days = max(1, test_days)
        self.period = Window(window.last - test_days + 1, window.last)
        if not window.first < self.period.first <= window.last:
            raise InputError(
                f"cannot test on the last {test_days} of the {window.last - window.first + 1} days "
                "of events: there must be at least one to test on and one to train on"
            )
        self.older_orders = cleaned.older_orders
        self.training_days = self.period.first - window.first
        self.shop = days.on(self.period.first - 1)
        self.item_ids = engine.gather(select, products.table, columns=["item", "item_id"]).sort(
            "item"
        )["item_id"]
        seen, item_features = sightings(self._test_visits(paired)), self.shop.item_features.records
        listed = pl.Series(item_features["price"][seen["item"].to_numpy()]) * seen["bought"]
        seen = seen.with_columns(pl.when(pl.col("revenue") > 0).then("revenue").otherwise(listed))
        rows = {
            name: queries(seen, name, item_features, self.shop.has_clicks) for name in PLACEMENTS
        }
        self.examiners = {
            name: Examiner(query_rows, item_features)
            for name, query_rows in rows.items()
            if query_rows["answers"].sum()
        }

    def _test_visits(self, visits: Dataset) -> pl.DataFrame:
        engine = self.shop.engine
        count = int(engine.gather(_count, visits, period=self.period)["len"].sum())
        step = max(1, math.ceil(count / MOST_TEST_VISITS))
        return engine.gather(_sample, visits, period=self.period, step=step)

    def sessions(self, most: int) -> list[list[str]]:
        """Return the test visits' clicks. They are read again, as visits omit repeated clicks."""
        engine, settings = self.shop.engine, self._settings
        reader = read_events(engine, self._inputs, settings)
        reader.read_whole_days(range(self.period.first, self.period.last + 1))
        visits = self.shop.visits.by_shopper
        count = int(engine.gather(_count, visits, period=self.period)["len"].sum())
        chosen = engine.apply(_sample, visits, period=self.period, step=math.ceil(count / most))
        sessions = sorted(engine.gather(_clicks, reader.actions(), chosen)["item_id"].to_list())
        if not sessions:
            raise InputError("nothing to replay: no session of the test days has two products")
        return sessions

    @contextmanager
    def run(
        self, settings: Settings, progress: Progress = silent, also: str | None = None
    ) -> Iterator[Run]:
        """Build the product lists from the training days, and `also` sessions or shoppers."""
        settings = switched_off(settings, {"sessions", "shoppers"} - {also or ""})
        now = EPOCH + timedelta(self.period.first, microseconds=-1)
        earlier = {"home": self._home, "input": settings.input.model_copy(update={"now": now})}
        run = train(self._inputs, settings.model_copy(update=earlier), progress=progress)
        try:
            yield run
        finally:
            shutil.rmtree(run.folder)

    def pairs(self, run: Run, batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
        """Return the run's lists for the queried products, in this backtest's item numbers."""
        numbers = pl.Series(match(run.item_ids, self.item_ids))
        asked = pl.concat([examiner.items for examiner in self.examiners.values()])
        pairs = pl.concat(
            ranked_pairs(lists.filter(numbers.gather(lists["item"]).is_in(asked.implode())))
            for lists in batches
        )
        item, other = (numbers.gather(pairs[name]) for name in ("item", "other"))
        return pl.DataFrame({"item": item, "other": other, "rank": pairs["rank"]}).filter(
            other >= 0
        )

    def ndcg(self, settings: Settings) -> float:
        with self.run(settings) as run, run_context(run) as context:
            lists = self.pairs(run, all_lists(context, run, Options()))
        scores = self.examiners[DEFAULT_PLACEMENT].score("", "ensemble", lists)
        return scores.metrics["ndcg"].mean

    def baselines(self, placement: Placement) -> dict[str, pl.DataFrame]:
        shop, asked = self.shop, self.examiners[placement].items
        plain = Cooccurrence(candidates=DEPTH, half_life_days=1e9, length_damping=0)
        counted = shop.engine.gather(_of_items, plain.build(shop, {}, shop.products), items=asked)
        others = pl.lit(pl.Series(most_popular(shop), dtype=pl.Int32)).implode()
        same = asked.to_frame().with_columns(others=others).explode("others")
        same = same.filter(pl.col("others") != pl.col("item")).group_by("item").agg("others")
        return {"plain counts": ranked_pairs(counted), POPULAR_BASELINE: ranked_pairs(same)}


def switched_off(settings: Settings, sections: Iterable[str]) -> Settings:
    off = {name: getattr(settings, name).model_copy(update={"enabled": False}) for name in sections}
    return settings.model_copy(update=off)


def _count(visits: pl.DataFrame, period: Window) -> pl.DataFrame:
    return during(visits, period).select(pl.len())


def _sample(visits: pl.DataFrame, period: Window, step: int) -> pl.DataFrame:
    # By content, since the shoppers' hashes must not affect a result.
    content_hash = (pl.col("items").cast(pl.List(pl.Int64)).list.sum() + pl.col("day")).hash()
    return during(visits, period).filter(content_hash % step == 0)


def _clicks(actions: pl.DataFrame, visits: pl.DataFrame) -> pl.DataFrame:
    """Return each visit's clicks in order. A product twice in a row counts as one click."""
    in_visits = actions.with_columns(day=DAY.cast(pl.Int32)).join(
        visits, on=["shopper", "day"], how="semi"
    )
    clicks = pl.col("item_id").filter(pl.col("item_id").ne_missing(pl.col("item_id").shift()))
    # Within an instant by hash, since the order of ids tells which products belong together.
    sessions = (
        in_visits.sort("time", pl.col("item_id").hash()).group_by("shopper", "day").agg(clicks)
    )
    return sessions.select("item_id").filter(pl.col("item_id").list.len() > 1)


def _of_items(candidates: pl.DataFrame, items: pl.Series) -> pl.DataFrame:
    return candidates.rename({"key": "item"}).filter(pl.col("item").is_in(items.implode()))


@contextmanager
def backtest(
    inputs: Inputs, settings: Settings, test_days: int | None, needs_pairs: bool = True
) -> Iterator[Backtest]:
    if not isinstance(test_days, Integral | None):
        raise InputError(f"test_days {test_days!r}: expected a whole number")
    inputs = inputs.with_archive(Home(settings.home, settings.retailer))
    with passing_home(settings) as temporary_settings:
        test = Backtest(inputs, temporary_settings, test_days)
        if needs_pairs and DEFAULT_PLACEMENT not in test.examiners:
            raise InputError("nothing to score on: no visit of the test days has two products")
        yield test


def evaluate(
    inputs: Inputs, settings: Settings, test_days: int | None, progress: Progress = silent
) -> Evaluation:
    progress("Reading the test days", 0)
    with (
        backtest(inputs, settings, test_days) as test,
        test.run(settings, part_of(progress, 0.1, 0.8)) as run,
        run_context(run) as context,
    ):
        summary = read_summary(run)
        placements: list[PlacementScores] = []
        alone = {
            name: test.pairs(run, model_lists(context, run, name, Options()))
            for name in summary.models
        }
        for placement, examiner in test.examiners.items():
            progress(f"Scoring {placement}", 0.8 + 0.06 * len(placements))
            served = test.pairs(run, all_lists(context, run, Options(placement)))
            ensemble = examiner.score("ensemble", "ensemble", served)
            ensemble.most_shown = most_shown_share(
                all_lists(context, run, Options(placement, TOP_PLACES))
            )
            others = [examiner.score(name, "model", lists) for name, lists in alone.items()]
            others += [
                examiner.score(name, "baseline", lists)
                for name, lists in test.baselines(placement).items()
            ]
            others.sort(key=lambda scores: -scores.metrics["ndcg"].mean)
            placements.append(
                PlacementScores(
                    placement=placement,
                    visits=ensemble.metrics["ndcg"].visits,
                    queries=examiner.queries,
                    scores=[ensemble, *others],
                )
            )
    return Evaluation(
        first_test_day=as_date(test.period.first),
        last_test_day=as_date(test.period.last),
        ranking=summary.ranking,
        placements=placements,
    )
