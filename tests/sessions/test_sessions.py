import math
import random
from collections import Counter, defaultdict

import polars as pl
import pytest

import abo
from abo_core.settings import Settings
from abo_core.settings.home import Home
from abo_core.storage.run import SESSION_PRODUCTS, SESSION_VISITS, Run
from abo_recommend.bulk import run_context
from abo_recommend.sessions import neighbours
from abo_recommend.sessions.index import LONGEST_SESSION
from abo_serving.app import create_app
from abo_training.evaluation.sessions import replay
from tests.support.servers import running_server, wait_until
from tests.support.shops import catalog_of, random_shop, visits_of

pytestmark = pytest.mark.quick

RECENT = 12


def tables_of(home, *shop, **config):
    built = abo.train(*shop, home=home, config={"learning": {"enabled": False}} | config)
    run = Run(Home(home, "default").runs / built.run_id)
    columns = "item_id", "department", "family", "adult", "recommendable"
    products = run.table(SESSION_PRODUCTS).hstack(run.table("products", columns))
    return products, run.table(SESSION_VISITS), run


@pytest.fixture(scope="module")
def shop():
    events, catalog = random_shop(11, visits=700)
    return events.drop("user_id"), catalog


@pytest.fixture(scope="module")
def tables(shop, tmp_path_factory):
    return tables_of(tmp_path_factory.mktemp("home"), *shop, sessions={"recent": RECENT})


def test_the_index_holds_each_products_newest_sessions(shop, tables):
    products, visits, _ = tables
    ids = products["item_id"].to_list()
    stored = [[ids[item] for item in items] for items in visits["items"]]
    plain = shop[0].sort("timestamp", "item_id").group_by("session_id", maintain_order=True)
    plain = plain.agg(pl.col("item_id").unique(maintain_order=True), pl.min("timestamp"))
    began = defaultdict(list)
    for _, items, moment in plain.filter(pl.col("item_id").list.len() > 1).rows():
        began[tuple(items)].append(moment)
    times = [began[tuple(items)].pop() for items in stored]
    assert times == sorted(times, reverse=True)
    assert not any(began.values())
    for item_id, sessions in products.select("item_id", "sessions").rows():
        assert sessions == [n for n, items in enumerate(stored) if item_id in items][:RECENT]


def test_any_number_of_partitions_gives_the_same_index(shop, tables, tmp_path):
    found = tables_of(tmp_path, *shop, sessions={"recent": RECENT}, engine={"partitions": 5})
    assert [ours.equals(theirs) for ours, theirs in zip(found[:2], tables[:2], strict=True)] == [
        True
    ] * 2


def plain_scores(products, sessions, history, weights, k, support):
    known = [item for item in history if item >= 0]
    sharing = {n for item in known for n in products[item]["sessions"]}
    similar = []
    for n in sorted(sharing)[:RECENT]:
        ages = [age for age, item in enumerate(history) if item in sessions[n]]
        similarity = sum(weights.shared[age] for age in ages) * weights.length[len(sessions[n])]
        similar.append((-similarity, n, ages[0]))
    scores, votes = Counter(), Counter()
    for minus, n, age in sorted(similar)[:k]:
        for place, item in enumerate(sessions[n]):
            gap = place - sessions[n].index(history[age])
            scores[item] -= minus * weights.anchor[age] * weights.nearness[LONGEST_SESSION + gap]
            votes[item] += 1
    departments = {products[item]["department"] for item in known}
    return {
        item: score
        for item, score in scores.items()
        if item not in history[: weights.barred] and (product := products[item])["recommendable"]
        if product["adult"] == products[known[0]]["adult"]
        if votes[item] >= support
        or None in departments
        or product["department"] in {None, *departments}
        or product["family"] in {products[item]["family"] for item in known}
    }


@pytest.mark.parametrize("weights", ["S_KNN", "VS_KNN", "DEFAULT"])
@pytest.mark.parametrize("k", [RECENT, 5])
def test_the_kernel_equals_a_plain_reference(tables, weights, k):
    rng, weights = random.Random(k), getattr(neighbours, weights)
    search = neighbours.Neighbours(RECENT, k, weights, 200)
    with run_context(tables[2]) as context:
        index, catalog = context.generation.session_blend().sessions.index, context.overlay.catalog
    products, sessions = tables[0].to_dicts(), tables[1]["items"].to_list()
    answered = 0
    for _ in range(200):
        history = rng.sample(range(-1, len(products)), rng.randint(1, 10))
        items, scores = search.best(index, catalog, history, 2)
        expected = plain_scores(products, sessions, history, weights, k, 2)
        assert dict(zip(items, scores, strict=True)) == pytest.approx(expected, rel=1e-4)
        assert list(scores) == sorted(scores, reverse=True)
        answered += bool(expected)
    assert answered > 150


def test_ids_are_found_whatever_their_script(tables):
    ids = tables[0]["item_id"].to_list()
    with run_context(tables[2]) as context:
        numbers = list(map(context.overlay.find, [*ids, "", "0", "\U0010ffff"]))
    assert numbers == [*range(len(ids)), -1, -1, -1]


def test_a_long_visit_keeps_its_last_products(tmp_path):
    clicks = [f"{number:03}" for number in range(70)]
    assert tables_of(tmp_path, visits_of(clicks))[1]["items"].to_list() == [list(range(20, 70))]


class TestEndpoint:
    @pytest.fixture(scope="class")
    @classmethod
    def home(cls, tmp_path_factory):
        products = {item: {"title": f"{item} thing"} for item in "abcdxy"}
        products |= {"new": {"title": "y thing, new"}, "gone": {"available": False}}
        products |= {item: {"adult": True} for item in ("18", "19")}
        events = visits_of(*["a b x"] * 3, *["c b y"] * 3, "a gone", "18 19", "18 19 a")
        abo.build(events, catalog_of(**products), home=(home := tmp_path_factory.mktemp("home")))
        return home

    @pytest.fixture
    def ask(self, home):
        client = create_app(Settings(home=home)).test_client()

        def ask(*item_ids, status=200, **options):
            response = client.post(
                "/v1/recommendations/session", json={"item_ids": item_ids} | options
            )
            assert response.status_code == status
            ask.answer = response.json
            return [item["item_id"] for item in response.json.get("items", [])]

        return ask

    def test_the_whole_session_counts(self, ask):
        assert ask("a", "b", exclude=["a"])[0] == "x"
        assert ask("c", "b", exclude=["c"])[0] == "y"

    def test_earlier_products_return_but_not_the_page(self, ask, home):
        assert ask("d", "a", "b")[0] == "a"
        assert "b" not in ask("b", "a", "b", fields=["title"])
        assert ask.answer == abo.recommend_for_session(["b", "a", "b"], fields=["title"], home=home)
        assert "gone" not in ask("gone", "a")

    def test_a_product_that_no_session_holds(self, ask):
        assert (ask("new", limit=1), ask.answer["fallback"]) == (["y"], False)

    def test_adult_products_stay_apart(self, ask):
        assert ask("a", "18") == ["19"]
        assert not {"18", "19"} & {*ask("18", "a"), *ask("18", "a", "unknown")}

    @pytest.mark.parametrize("item_ids", [[], ["unknown"]])
    def test_nothing_known_gives_the_fallback(self, ask, item_ids):
        assert (ask(*item_ids)[0], ask.answer["fallback"]) == ("b", True)

    @pytest.mark.parametrize(
        "options", [{"limit": 0}, {"session_id": ""}, {"item_ids": [""]}, {"x": 1}]
    )
    def test_bad_requests(self, ask, options):
        assert ask("a", status=400, **options) == []
        assert ask.answer["detail"]


def test_a_shop_with_only_orders_offers_no_product_of_the_session(tmp_path):
    def offered(**sessions):
        events = visits_of("a b c", "a b", "b d", event="purchase")
        abo.build(events, home=tmp_path, config={"sessions": sessions})
        items = abo.recommend_for_session(["a", "b"], home=tmp_path)["items"]
        return [item["item_id"] for item in items]

    assert sorted(offered()) == ["c", "d"]
    assert offered(repeat_weight=1)[0] == "a"


def test_workers_follow_a_new_index_and_a_rollback(tmp_path):
    def from_sessions():
        body = {"item_ids": ["a"]}
        items = server.request("/v1/recommendations/session", body)[1]["items"]
        return {item["item_id"] for item in items if item["source"] == "similar_sessions"}

    config = {"sessions": {"list_weight": 0}}
    abo.build(visits_of("a b", "c d"), home=tmp_path, config=config)
    with running_server(tmp_path, workers=2) as server:
        assert from_sessions() == {"b"}
        abo.build(visits_of("a c", "b d"), home=tmp_path, config=config)
        wait_until(lambda: all(from_sessions() == {"c"} for _ in range(10)))
        abo.rollback(home=tmp_path)
        wait_until(lambda: all(from_sessions() == {"b"} for _ in range(10)))


def test_replay_scores_by_hand():
    found = replay(
        [["a", "b", "c"]], lambda clicks: ["x", "c"] if len(clicks) > 1 else ["c", "y", "z"]
    )
    del found["p90_ms"]
    assert found == pytest.approx(
        {"mrr": 0.25, "hit_rate": 0.5, "precision": 1 / 20, "recall": 0.75, "map": 0.5}
    )


def test_evaluating_sessions(shop):
    found = abo.evaluate_sessions(shop[0], shop[1].drop("category"), test_days=4)
    scores = {score.name: score for score in found.scores}
    assert list(scores) == [
        "association rules",
        "sequential rules",
        "S-KNN",
        "VS-KNN",
        "item lists",
        "the blend",
    ]
    assert found.sessions > 50
    assert all(
        0.05 < score.mrr < score.hit_rate and math.isfinite(score.p90_ms) for score in found.scores
    )
    assert scores["the blend"].hit_rate > scores["sequential rules"].hit_rate
