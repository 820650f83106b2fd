"""A home that an earlier release wrote opens whole. `write.py` says what each holds."""

import json
import shutil
from pathlib import Path
from urllib.parse import urlencode

import pytest

import abo
from tests.support.console import Forms
from tests.support.servers import running_server
from tests.support.shops import random_shop, visits_of

pytestmark = pytest.mark.quick

FORMATS = sorted(Path(__file__).parent.glob("format-*"))
assert FORMATS


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def answers(request, tmp_path):
    shutil.unpack_archive(request.param / "home.tar.xz", tmp_path, filter="data")
    answers = json.loads((request.param / "answers.json").read_text())
    for item_id, answer in (*answers["lists"].items(), *answers["previous"].items()):
        answer.setdefault("list_id", f"{answer['generation']}:also_viewed:{item_id}")  # since 0.1.0
    return answers


def ids_of(answer):
    return [item["item_id"] for item in answer["items"]]


def test_it_serves_what_it_did(answers, tmp_path):
    with running_server(tmp_path, open_reads=False) as server:
        for item_id, expected in answers["lists"].items():
            query = urlencode({"item_id": item_id, "fields": "title,price"})
            assert server.request(f"/v1/recommendations?{query}", key=answers["key"]) == (
                200,
                expected,
            )
    clicks = list(answers["lists"])[:2]
    assert ids_of(abo.recommend_for_session(clicks, home=tmp_path)) == ids_of(answers["session"])


def test_it_knows_its_users_but_not_the_forgotten_one(answers, tmp_path):
    def discover(user_id):
        return abo.show(placement="discover", user_id=user_id, limit=100, home=tmp_path)

    for user_id, expected in answers.get("personal", {}).items():  # whose order follows the date
        assert not (found := discover(user_id))["fallback"]
        assert set(ids_of(found)) == set(ids_of(expected))
    assert discover("u1")["fallback"]


def test_the_console_shows_it(answers, tmp_path):
    forms = Forms(tmp_path)
    pages = "", "rules", "hidden", "builds", "rollback", "compare", "experiment", "search?q=w1"
    for page in (*pages, "product?" + urlencode({"id": next(iter(answers["lists"]))})):
        assert forms.client.get(f"/console/{page}").status_code == 200, page
    assert "Pin " in forms.get("rules")


def test_it_rolls_back(answers, tmp_path):
    abo.unhide(abo.hidden_ids(home=tmp_path), home=tmp_path)
    abo.rollback(home=tmp_path)
    assert {
        item_id: abo.show(item_id, home=tmp_path) for item_id in answers["previous"]
    } == answers["previous"]


def test_it_can_be_returned_to_after_a_new_build(answers, tmp_path):
    generation = abo.build(
        *random_shop(1, products=24, visits=120, days=3), home=tmp_path
    ).generation
    assert abo.show("any", home=tmp_path)["generation"] == generation
    abo.rollback(home=tmp_path)
    for item_id, expected in answers["lists"].items():
        assert abo.show(item_id, fields=["title", "price"], home=tmp_path) == expected


def test_its_run_is_published_and_ranked_again(answers, tmp_path):
    # Ranking again makes up for the hidden product with a further candidate, not with backfill.
    for renew, same in ((abo.publish, 4), (abo.rerank, 3)):
        renew(home=tmp_path)
        for item_id, expected in answers["lists"].items():
            assert ids_of(abo.show(item_id, home=tmp_path))[:same] == ids_of(expected)[:same]


def test_its_archive_tombstones_and_experiment_still_count(answers, tmp_path):
    report = abo.experiment_report("first", home=tmp_path)
    assert [variant.visitors for variant in report.variants] == [0, 1]
    built = abo.train(visits_of("a b", "a b c d", day=2), home=tmp_path)  # u1 is forgotten
    exported = abo.export(home=tmp_path, run=built.run_id)
    posted = list(answers["lists"])[3]  # where a format has product updates
    assert set(exported["item_id"]) - {posted} == {"a", "b", *list(answers["lists"])[:3]}
