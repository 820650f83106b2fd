"""A run from a broken export is held back, with the cause. An ordinary day is not."""

import shutil
from datetime import datetime

import numpy as np
import polars as pl
import pytest

import abo
from abo_training.ensemble.weights import fit_weights
from tests.support.shops import random_shop

EVENTS, CATALOG = random_shop(1, products=300, visits=900)
IN_EVERY = pl.int_range(pl.len())
PRICE, AVAILABLE = pl.col("price"), pl.col("available")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    abo.build(EVENTS, CATALOG, home=(home := tmp_path_factory.mktemp("home")))
    return home


@pytest.fixture
def home(built, tmp_path):
    return shutil.copytree(built, tmp_path / "home")


@pytest.mark.parametrize(
    ("events", "catalog", "causes"),
    [
        (EVENTS, CATALOG.drop("available").with_columns(PRICE * 100), ["'available'", "prices"]),
        (EVENTS, CATALOG.drop("adult"), ["'adult' is gone from the catalog"]),
        (EVENTS, CATALOG.with_columns(category=None), ["'category' is filled for 0%"]),
        (EVENTS, CATALOG.with_columns(available=True), ["stock changed: 100% of the sold out"]),
        (EVENTS, CATALOG.with_columns(AVAILABLE & (IN_EVERY % 100 < 55)), ["became sold out"]),
        (EVENTS, CATALOG.with_columns(PRICE / 100), ["100% of the prices"]),
        (EVENTS, CATALOG.with_columns(PRICE * 4.3), ["usual price is 4.3 times"]),
        (EVENTS, CATALOG.with_columns(PRICE * (IN_EVERY % 10 > 0)), ["10% of the prices"]),
        (EVENTS.filter(pl.col("event") != "purchase"), CATALOG, ["0 purchase", "bought_together"]),
        (EVENTS.drop("user_id"), CATALOG, ["'user_id' is gone from the events"]),
    ],
    ids=range(10),
)
@pytest.mark.long
def test_a_broken_export_is_held(home, events, catalog, causes):
    live = abo.status(home=home).live
    with pytest.raises(abo.HeldError) as held:
        abo.build(events, catalog, home=home)
    assert [cause for cause in causes if cause not in str(held.value)] == []
    assert abo.status(home=home).live == live
    abo.publish(force=True, home=home)
    abo.build(events, catalog, home=home)


@pytest.mark.parametrize(
    "catalog",
    [
        CATALOG.with_columns(PRICE * pl.when(IN_EVERY % 5 == 0).then(0.2).otherwise(1)),
        CATALOG.with_columns(PRICE * 0.5),
        CATALOG.with_columns(AVAILABLE.shuffle(1)).with_columns(
            AVAILABLE & (CATALOG["available"] | (IN_EVERY % 2 == 0))
        ),
        CATALOG.head(240).with_columns(url=pl.lit("/")),
    ],
    ids=["a clearance", "half price on all", "restocking", "a new column and fewer products"],
)
def test_a_day_of_trading_is_not(home, catalog):
    for day in (catalog, CATALOG.with_columns(url=pl.lit("/"))):
        assert abo.build(EVENTS, day, home=home).generation


@pytest.mark.parametrize("one_line_orders", [200, 0], ids=["follow-ups end", "a basket ages out"])
def test_one_basket_holds_nothing_back(tmp_path, one_line_orders):
    def orders(*lines):
        rows = [(user, item, datetime(2025, 3, day), "purchase") for user, item, day in lines]
        return pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "event"], orient="row")

    singles = [(f"u{n // 2}", f"p{n % 60}", 1 + n % 2) for n in range(one_line_orders)]
    singles += [(f"once{n}", f"p{n}", 3) for n in range(60)]
    baskets = [(f"b{n // 2}", f"p{n % 2}", 3) for n in range(2 * len(singles) // 9 // 2 * 2)]
    last = [("last", f"p{n}", 4) for n in range(10, 20)]
    days = [singles + baskets, singles + baskets + last]
    counts = []
    for lines in days if one_line_orders else days[::-1]:
        assert abo.build(orders(*lines), home=tmp_path).generation
        counts.append(abo.export(home=tmp_path, placement="bought_together")["item_id"].n_unique())
    assert counts[1] < counts[0] / 2


def test_a_build_in_another_home_is_held_if_it_would_lose_tombstones(home, tmp_path):
    abo.forget_user("u1", home=home)
    with pytest.raises(abo.HeldError, match="forgotten users would count again"):
        abo.build(EVENTS, CATALOG, home=tmp_path / "other", store=str(home / "store.sqlite"))


def test_the_gate_scores_the_ranking_that_is_served(home, monkeypatch):
    def learnt_wrongly(rows, start):
        weights, parts = fit_weights(rows, start)
        only_brand = np.array([name == "brand" for name in models], np.float32)
        return np.ones_like(weights) * only_brand, parts

    models = abo.check(EVENTS, CATALOG, home=home).plan.models
    models = [name for name in models if "factors" not in name]
    monkeypatch.setattr("abo_training.ensemble.learning.fit_weights", learnt_wrongly)
    with pytest.raises(abo.HeldError, match="NDCG"):
        abo.build(EVENTS, CATALOG, home=home, config={"models": {"factors": {"enabled": False}}})


def test_the_gate_scores_a_reranks_weights(home):
    with pytest.raises(abo.HeldError, match="NDCG"):
        abo.rerank(home=home, config={"weights": {"also_viewed": {"publisher": 1}}})
    abo.rerank(home=home, config={"weights": {"also_viewed": {"together": 1}}})
    good, bad, built = (run.ndcg for run in abo.runs(home=home))
    assert bad < built / 2 < good != built
