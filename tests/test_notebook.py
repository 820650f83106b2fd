"""The Python API as a data scientist uses it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import abo
from abo_training.engines.base import select
from abo_training.models import MODELS
from abo_training.models.base import Model
from abo_training.models.own import PairModel
from tests.support.shops import exported, random_shop, visits_of


def ids(answer):
    return [item["item_id"] for item in answer["items"]]


def test_ids_may_be_numbers_and_columns(tmp_path):
    events = visits_of("1 2 3", "1 2 4", "1 2 3").cast({"item_id": pl.Int64})
    abo.build(events, home=tmp_path)
    assert ids(abo.show(np.int64(1), exclude=[2, 4.0], home=tmp_path)) == ["3"]
    expected = abo.recommend_for_session(["1", "2"], exclude="1", home=tmp_path)
    for session in (pd.Series([1, 2], index=[7, 8]), np.array(["1", "2"]), pl.Series([1, 2])):
        assert abo.recommend_for_session(session, exclude=1, home=tmp_path) == expected
    assert abo.hide(2, home=tmp_path) == abo.unhide([2], home=tmp_path) == []
    for wrong in (1.5, float("nan"), True, ["1"]):
        with pytest.raises(abo.InputError, match="expected text or a whole number"):
            abo.show(wrong, home=tmp_path)


def test_explanations_and_vectors_are_tables(tmp_path):
    events, catalog = random_shop(1)
    abo.build(events, catalog, home=tmp_path, overrides={"models.factors.enabled": True})
    item_id = events["item_id"].mode().min()
    reasons = abo.explain(item_id, home=tmp_path)
    assert reasons["recommended_id"].to_list() == ids(abo.show(item_id, home=tmp_path))
    for row in reasons.filter(pl.col("score") > 0).drop("recommended_id", "score").to_dicts():
        source = row.pop("source")
        assert (sum(row.values()), row[source]) == pytest.approx((1, max(row.values())), abs=1e-3)
    vectors = abo.embeddings(home=tmp_path)
    found = set(vectors.drop_nulls("product")["item_id"])
    assert found == set(catalog.filter("available")["item_id"]) & set(events["item_id"])


def test_an_evaluation_is_a_table():
    found = abo.evaluate(*random_shop(1))
    row = found.to_frame().filter(placement="also_viewed", name="ensemble")
    assert row["ndcg"].item() == found.placements[0].scores[0].metrics["ndcg"].mean
    assert "most popular" in found._repr_mimebundle_()["text/html"]


class Together(PairModel):
    def pairs(self, events):
        assert events["age"].min() >= 0
        seen = events.unique(["shopper", "age", "item"])
        return seen.join(seen, on=["shopper", "age"]).select("item", other="item_right", score=1)


def test_an_added_model_counts_and_gets_a_weight_in_any_partitions(tmp_path, monkeypatch):
    monkeypatch.setitem(MODELS, "mine", Together)
    abo.train(visits_of("a b c", "a b"), home=tmp_path)
    assert exported(tmp_path, model="mine")["a"] == {"b": 2, "c": 1}
    lists = []
    for partitions in (1, 3):
        built = abo.build(
            *random_shop(1), home=tmp_path, overrides={"engine.partitions": partitions}
        )
        assert built.weights["also_viewed"]["mine"] > 0
        lists.append(abo.export(home=tmp_path).sort("item_id", "rank"))
    assert_frame_equal(*lists, check_exact=True)
    monkeypatch.delitem(MODELS, "mine")
    abo.rerank(home=tmp_path)  # as the console does, in a process that lacks the model
    assert_frame_equal(abo.export(home=tmp_path).sort("item_id", "rank"), lists[0])
    assert exported(tmp_path, model="mine")


def test_an_added_model_reaches_a_fleets_processes(tmp_path, monkeypatch):
    class Mine(PairModel):  # as in a notebook, it cannot be imported
        def pairs(self, events):
            return events.join(events, on="shopper").select("item", other="item_right", score=1)

    monkeypatch.setitem(MODELS, "mine", Mine)
    shops = [visits_of("a b").with_columns(retailer=pl.lit(name)) for name in "wxyz"]
    abo.build(pl.concat(shops), home=tmp_path)
    for name in "wxyz":
        assert exported(tmp_path, model="mine", retailer=name)["a"] == {"b": 1}


@pytest.mark.parametrize(
    ("others", "scores", "problem"),
    [
        ([5_000_000], [1.0], "not by id"),
        (["a"], [1.0], "not by id"),
        ([0], [-1.0], "score of 0 or more"),
        ([0, 1], [1.0], "for each of the others"),
        (0, 1.0, "lists of others and scores"),
    ],
)
def test_an_added_models_slips_are_named(tmp_path, monkeypatch, others, scores, problem):
    class Wrong(Model):
        def build(self, shop, built, sources):
            columns = {"key": pl.col("item"), "others": pl.lit(others), "scores": pl.lit(scores)}
            named = [column.alias(name) for name, column in columns.items()]
            return shop.engine.apply(select, sources, columns=named)

    monkeypatch.setitem(MODELS, "mine", Wrong)
    with pytest.raises(abo.InputError, match=f"model 'mine': .*{problem}"):
        abo.build(visits_of("a b"), home=tmp_path)
