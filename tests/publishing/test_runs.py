"""Listing runs, and going back and forward among them."""

import pytest

import abo
from tests.support.shops import visits_of


def leader(home):
    return abo.show("a", home=home)["items"][0]["item_id"]


@pytest.fixture
def home(tmp_path):
    abo.build(visits_of("a good", "a good", "a bad"), home=tmp_path)
    abo.build(visits_of("a bad", "a bad", "a good"), home=tmp_path)
    for _ in range(4):
        abo.rerank(home=tmp_path)
    return tmp_path


def test_a_good_build_can_be_reached_past_a_bad_one_and_its_reranks(home):
    runs = abo.runs(home=home)
    assert [(int(run.run_id[:6]), run.state) for run in runs] == [
        (6, "live"),
        (5, "previous"),
        (4, "was live"),
        (1, "was live"),
    ]
    assert [run.reranked_from and int(run.reranked_from[:6]) for run in runs] == [2, 2, 2, None]
    stale = {"input": {"max_data_age": "1d"}}
    assert abo.rollback(to=runs[-1].run_id, home=home, config=stale).live.run_id == runs[-1].run_id
    assert leader(home) == "good"
    for to, expected in ((6, "bad"), ("000001", "good"), ("1", "good"), (4, "bad")):
        assert not abo.rollback(to=to, home=home).held
        assert leader(home) == expected


def test_a_hold_is_set_by_such_a_rollback_and_outlasts_the_next(home):
    assert abo.rollback(to=1, hold=True, home=home).held
    assert abo.rollback(to=4, home=home).held
    with pytest.raises(abo.HeldError, match="on hold"):
        abo.rerank(home=home)
    with pytest.raises(abo.InputError, match="abo runs lists them"):
        abo.rollback(to=99, home=home)
