"""The lists depend on the input alone: not on partitions, row order, or the shoppers' names."""

import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import abo
from abo_core.settings import Settings
from abo_core.settings.home import Home
from abo_training.engines.local import LocalEngine
from abo_training.jobs.inputs import Inputs
from abo_training.jobs.train import write_run
from tests.support.shops import all_lists, exported, random_shop, visits_of, with_embeddings

RERANKED = {"learning": {"reranker": True}, "models": {"factors": {"enabled": True}}}


class IsolatingEngine(LocalEngine):
    """Each call of a stage gets a new process, which sees only what was passed to it."""

    calls = 0

    def call(self, stage, tables, constants):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["tests.training.warm"])
        self.calls += 1
        with ProcessPoolExecutor(1, context) as process:
            return process.submit(stage, *tables, **constants).result()


@pytest.fixture(scope="module")
def shop():
    return with_embeddings(random_shop(7, products=150, visits=1300, days=6))


@pytest.fixture(scope="module")
def whole(shop, tmp_path_factory):
    home = tmp_path_factory.mktemp("whole")
    built = abo.train(*shop, home=home, config=RERANKED)
    assert "with the reranker" in built.summary.ranking["also_viewed"]
    return home, built


@pytest.mark.long
def test_partitions_in_separate_processes_give_the_same_lists(tmp_path, monkeypatch):
    monkeypatch.setattr("abo_training.ensemble.folds.MOST_PERIODS", 1)
    shop = random_shop(8, products=60, visits=1000, days=4)
    built = abo.train(*shop, home=tmp_path / "one", config=RERANKED)
    assert "with the reranker" in built.summary.ranking["also_viewed"]
    settings = Settings(home=tmp_path / "many", **RERANKED)
    engine = IsolatingEngine(2, tmp_path / "scratch")
    write_run(engine, Inputs.open(*shop), settings, Home(settings.home, "default").runs / "1")
    assert engine.calls > 100
    assert_frame_equal(all_lists(tmp_path / "many"), all_lists(tmp_path / "one"), check_exact=True)


@pytest.mark.parametrize("partitions", [5])
def test_any_number_of_partitions_gives_the_same_run(
    shop, whole, tmp_path, partitions, monkeypatch
):
    monkeypatch.setattr("abo_training.engines.local.LEAST_SPILLED_BYTES", 20_000)
    config = RERANKED | {"engine": {"partitions": partitions}}
    built = abo.train(*shop, home=tmp_path, config=config)
    assert built.summary == whole[1].summary
    assert_frame_equal(all_lists(tmp_path), all_lists(whole[0]), check_exact=True)
    for name in built.summary.models:
        assert exported(tmp_path, model=name) == exported(whole[0], model=name), name


def test_more_partitions_than_products(tmp_path):
    shop = random_shop(9, products=6, visits=5)
    abo.train(*shop, home=tmp_path / "one")
    abo.train(*shop, home=tmp_path / "many", config={"engine": {"partitions": 9}})
    assert_frame_equal(all_lists(tmp_path / "many"), all_lists(tmp_path / "one"), check_exact=True)


def test_a_small_memory_budget_means_more_partitions(shop, tmp_path):
    inputs = Inputs.open(*shop)
    assert inputs.engine(Settings(), tmp_path).partitions == 1
    assert inputs.engine(Settings(engine={"memory_gb": 0.0005}), tmp_path).partitions > 1


def test_row_order_and_shopper_names_do_not_matter(shop, whole, tmp_path):
    events, catalog = (table.sample(fraction=1, shuffle=True, seed=1) for table in shop)
    renamed = events.with_columns(pl.col("user_id", "session_id").str.reverse() + "@example.org")
    abo.train(renamed, catalog, home=tmp_path, config=RERANKED)
    assert_frame_equal(all_lists(tmp_path), all_lists(whole[0]), check_exact=True)


class MeasuringEngine(LocalEngine):
    largest_share = most_gathered = 0

    def call(self, stage, tables, constants):
        if stage.__name__ in ("_count_pairs", "_add_up_hot_keys", "_finalists", "_lists"):
            self.largest_share = max(self.largest_share, tables[0].height)
        return super().call(stage, tables, constants)

    def collect(self, dataset):
        rows = super().collect(dataset)
        self.most_gathered = max(self.most_gathered, rows.height)
        return rows


def measured_run(events, home, partitions, **config):
    engine, settings = MeasuringEngine(partitions, home / "scratch"), Settings(home=home, **config)
    write_run(engine, Inputs.open(events, None), settings, Home(home, "default").runs / "1")
    return engine


def random_baskets(visits, products, always=None):
    rng = random.Random(0)
    baskets = [[str(rng.randrange(products)) for _ in range(2)] for _ in range(visits)]
    for basket in baskets[::3] if always else []:
        basket[0] = always
    days = range(10)
    return pl.concat(visits_of(*baskets[day::10], day=day, user=f"u{day}-") for day in days)


def test_a_product_in_a_third_of_all_visits_swells_no_partition(tmp_path):
    config = {"learning": {"enabled": False}, "models": {"related": {"min_support": 3}}}
    events = random_baskets(15_000, 2000, always="hit")
    engine = measured_run(events, tmp_path / "many", 16, **config)
    assert engine.largest_share < 2 * 15_000 / 16 * 1.1  # the hit alone is in 5,000
    abo.train(events, home=tmp_path / "one", config=config)
    assert_frame_equal(all_lists(tmp_path / "many"), all_lists(tmp_path / "one"), check_exact=True)


def test_what_reaches_the_driver_does_not_grow_with_the_shop(tmp_path, monkeypatch):
    monkeypatch.setattr("abo_training.ensemble.folds.MOST_PRODUCTS", 200)
    monkeypatch.setattr("abo_training.ensemble.best_sellers.MOST_SAMPLED", 200)
    monkeypatch.setattr("abo_core.domain.profile.SAMPLE_SIZE", 200)
    small, large = (
        measured_run(random_baskets(5 * size, size), tmp_path / str(size), 2).most_gathered
        for size in (1000, 12_000)
    )
    assert large < 2 * small < 3000
