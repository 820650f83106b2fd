import random

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

import abo
from abo_core.compute.top import keep_best
from abo_core.storage.run import Run
from abo_training.ensemble.tree_arrays import from_binary_trees
from abo_training.ensemble.trees import Boosting, fit_trees
from abo_training.jobs import train as pipeline
from tests.support.shops import exported, random_shop, visits_of


def sparse_shop(follows):
    """Too few visits to count pairs. Shoppers stay with one brand, or with one creator."""
    rng = random.Random(0)
    catalog = pl.DataFrame(
        [(f"p{n}", f"b{n % 400}", f"c{n // 10}") for n in range(4000)],
        ["item_id", "brand", "creator"],
        orient="row",
    )
    groups = [group["item_id"].to_list() for group in catalog.partition_by(follows)]
    baskets = [[rng.sample(rng.choice(groups), 2) for _ in range(200)] for _ in range(8)]
    return [visits_of(*day_baskets, day=day) for day, day_baskets in enumerate(baskets)], catalog


@pytest.mark.parametrize(("follows", "other"), [("brand", "creator"), ("creator", "brand")])
def test_weights_follow_what_shoppers_do(tmp_path, follows, other):
    weights = abo.train(*sparse_shop(follows), home=tmp_path).weights["also_viewed"]
    assert weights[follows] > 0.6
    assert weights.get(other, 0) < 0.02
    # Had the days to learn from leaked into the models, counting pairs would look perfect.
    assert weights.get("related", 0) + weights.get("together", 0) < 0.15


def test_too_little_data_means_default_weights(tmp_path):
    ranking = abo.train(*random_shop(1, visits=100), home=tmp_path).summary.ranking
    assert all("too little data" in method for method in ranking.values())


def test_configured_weights_switch_the_reranker_off(tmp_path):
    config = {"weights": {"also_viewed": {"brand": 1}}, "learning": {"reranker": True}}
    built = abo.train(*sparse_shop("creator"), home=tmp_path, config=config)
    assert built.summary.ranking["also_viewed"] == "configured weights"
    assert set(abo.export(home=tmp_path)["source"]) == {"brand", "shop_fill"}


def test_no_reranker_where_no_model_ever_guesses_right(tmp_path):
    fresh = [[(f"a{day}.{n}", f"b{day}.{n}") for n in range(500)] for day in range(8)]
    built = abo.train(
        [visits_of(*day_baskets, day=day) for day, day_baskets in enumerate(fresh)], home=tmp_path
    )
    assert built.summary.ranking["also_viewed"] == "weights learnt from 2,000 visits"


def test_a_large_shop_keeps_the_reranker(tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "LARGE_PRODUCTS", 50)
    summary = abo.train(*random_shop(5, visits=3500), home=tmp_path).summary
    assert "the reranker" in summary.ranking["also_viewed"]
    assert max(map(len, exported(tmp_path, model="two_steps").values())) == 40


def test_source_names_a_model_that_proposed_the_product(tmp_path):
    config = {"learning": {"reranker": True}}
    built = abo.train(*random_shop(5, visits=1200), home=tmp_path, config=config)
    assert "with the reranker" in built.summary.ranking["also_viewed"]
    alone = {name: exported(tmp_path, model=name) for name in built.summary.models}
    rows = abo.export(home=tmp_path).filter(pl.col("score") > 0)
    assert rows["source"].n_unique() > 3
    assert all(other in alone[source][item] for item, other, _, _, source in rows.iter_rows())


def test_boosted_trees_predict_as_well_as_scikit_learns():
    rng = np.random.default_rng(0)
    features = (rng.random((20_000, 6)) * (rng.random((20_000, 6)) > 0.4)).astype(np.float32)
    features[:, 5], exposures = 1, rng.uniform(0.5, 2, len(features))
    truth = 2 * features[:, 0] - 3 * features[:, 1] * features[:, 2]
    gains = rng.poisson(exposures * np.exp(truth))
    ours = fit_trees(features, gains, exposures, Boosting(60, 0.2, 30.0, 0.5, 5000)).totals(
        features
    )
    theirs = HistGradientBoostingRegressor(loss="poisson", max_iter=60, random_state=0)
    theirs.fit(features, gains / exposures, sample_weight=exposures)
    errors = [np.std(found - truth) for found in (ours, np.log(theirs.predict(features)))]
    assert errors[0] < min(1.2 * errors[1], 0.2 * truth.std())


@pytest.mark.parametrize("depth", [1, 4, 6])
def test_the_first_formats_trees_give_the_same_totals(depth):
    rng, shape = np.random.default_rng(depth), (5, 2**depth)
    features, rows = rng.integers(8, size=shape, dtype=np.uint8), rng.random((300, 8), np.float32)
    thresholds, leaves = rng.random((2, *shape), np.float32)

    def leaf(row, tree, node=1):
        if node >= 2**depth:
            return leaves[tree, node - 2**depth]
        return leaf(row, tree, 2 * node + int(row[features[tree, node]] > thresholds[tree, node]))

    expected = [sum(leaf(row, tree) for tree in range(5)) for row in rows]
    assert from_binary_trees(features, thresholds, leaves).totals(rows) == pytest.approx(expected)


def test_keep_best_sorts_like_sorted():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        keys, best = rng.permutation(500)[: rng.integers(80)], np.empty(rng.integers(1, 40), int)
        expected = sorted(keys, reverse=True)[: len(best)]
        assert list(best[: keep_best(keys, len(keys), best)]) == expected


class TestGate:
    @pytest.fixture
    def live(self, tmp_path):
        events, catalog = sparse_shop("brand")
        abo.build(events[:-1], catalog, home=tmp_path)
        return events, catalog

    def test_the_next_day_is_published(self, live, tmp_path):
        built = abo.build(*live, home=tmp_path)
        assert abo.status(home=tmp_path).live.run_id == built.run_id
        assert Run(tmp_path / "retailers/default/runs" / built.run_id).manifest.quality.ndcg > 0.2

    def test_bad_weights_are_held_back(self, live, tmp_path):
        config = {"weights": {"also_viewed": {"creator": 1}}}
        before = abo.status(home=tmp_path).live
        with pytest.raises(abo.HeldError, match="less than half of the live run's"):
            abo.build(*live, home=tmp_path, config=config)
        assert abo.status(home=tmp_path).live == before
        assert abo.publish(force=True, home=tmp_path) != before.generation

    def test_scrambled_events_are_held_back(self, live, tmp_path):
        events = pl.concat(live[0]).with_columns(pl.col("item_id").shuffle(0))
        with pytest.raises(abo.HeldError, match="NDCG"):
            abo.build(events, live[1], home=tmp_path)
