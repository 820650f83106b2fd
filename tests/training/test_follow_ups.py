"""Shops whose orders have one line each."""

import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import abo
from abo_training.models import MODELS
from tests.support.shops import all_lists, exported, visits_of
from tests.training.reference import walk


def orders(*purchases):
    """Each purchase is a shopper, a day and a product."""
    return pl.concat(
        visits_of([item], event="purchase", day=day, user=user) for user, day, item in purchases
    )


def test_what_shoppers_go_on_to_buy_is_bought_together(tmp_path):
    rng, purchases = random.Random(0), []
    for user in range(1200):
        kit, day = rng.randrange(40), rng.randrange(20)
        purchases += [(f"u{user}-", day, f"printer{kit}"), (f"u{user}-", day + 3, f"ink{kit}")]
    events = orders(*purchases)
    catalog = events.select(
        "item_id", title=pl.col("item_id").str.replace(r"(\d+)", " $1")
    ).unique()
    built = abo.train(events, catalog, home=tmp_path / "one")
    assert "learnt" in built.summary.ranking["bought_together"]
    lists = exported(tmp_path / "one", placement="bought_together")
    assert all(next(iter(lists[f"printer{kit}"])) == f"ink{kit}" for kit in range(40))

    model = MODELS["similar_baskets"]()
    first, then = (exported(tmp_path / "one", model=name) for name in model.builds_on)
    expected = walk(first, then, model.doubt, model.breadth)
    for item, scores in exported(tmp_path / "one", model="similar_baskets").items():
        assert scores == pytest.approx({other: expected[item][other] for other in scores}, 1e-4)

    abo.train(events, catalog, home=tmp_path / "many", config={"engine": {"partitions": 3}})
    assert_frame_equal(all_lists(tmp_path / "many"), all_lists(tmp_path / "one"), check_exact=True)


def test_only_a_shoppers_own_recent_orders_are_paired(tmp_path):
    events = orders(("a", 0, "old"), ("a", 200, "tent"), ("a", 205, "pegs"), ("b", 206, "lamp"))
    abo.train(events, home=tmp_path, config={"input": {"window_days": 300}})
    lists = exported(tmp_path, placement="bought_together")
    assert {item: list(others) for item, others in lists.items()} == {
        "tent": ["pegs"],
        "pegs": ["tent"],
    }


def test_a_shop_with_baskets_keeps_to_them(tmp_path):
    baskets = visits_of("tent pegs", "tent mat", event="purchase")
    abo.train([baskets, orders(("u", 3, "lamp"), ("u", 4, "oil"))], home=tmp_path)
    assert "lamp" not in exported(tmp_path, placement="bought_together")
