import subprocess
import sys

import jsonschema
import pytest
from openapi_spec_validator import validate

from abo_core.settings import Settings
from abo_core.stores import StoreError
from abo_serving.app import create_app
from abo_serving.limits import MAX_BATCH, MAX_BODY_BYTES, MAX_EXCLUDE
from tests.support.runs import numbered, publish_run

pytestmark = pytest.mark.quick

ONE, BATCH = "/v1/recommendations", "/v1/recommendations/batch"
P = numbered(40)
ODD_IDS = ["007", "a", "a+b &c=%20", "a,b", "b", "x/../y.z", "靴"]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    settings = Settings(home=tmp_path_factory.mktemp("home"))
    publish_run(settings, "a")
    publish_run(Settings(home=settings.home, retailer="Odd shop"), "odd", ODD_IDS, length=6)
    return create_app(settings).test_client()


def ids(result):
    return [item["item_id"] for item in result["items"]]


def assert_problem(response, status, detail=""):
    assert (response.status_code, response.content_type) == (status, "application/problem+json")
    assert response.json["status"] == status
    assert detail in response.json["detail"]


def test_a_lookup(client):
    answer = client.get(f"{ONE}?item_id={P[0]}&limit=1&fields=title,price&cache=17").json
    assert (generation := answer.pop("generation")).isdigit()
    assert answer.pop("list_id") == f"{generation}:also_viewed:{P[0]}"
    item = {"item_id": P[1], "score": 1, "source": "a also_viewed", "title": f"a {P[1]}"}
    assert answer == {"fallback": False, "items": [item | {"price": 1.5}]}


def test_families(client):
    assert ids(client.get(f"{ONE}?family_id=f1").json) == P[4:9]
    assert ids(client.get(f"{ONE}?item_id=f1").json) == P[4:9]
    results = client.post(BATCH, json={"family_ids": ["f1", P[0]]}).json["results"]
    assert [result["fallback"] for result in results] == [False, True]


@pytest.mark.parametrize("item_id", ODD_IDS)
def test_ids_come_back_as_given(client, item_id):
    answer = client.get(ONE, query_string={"item_id": item_id, "retailer": "Odd shop"}).json
    assert sorted([item_id, *ids(answer)]) == ODD_IDS


def test_exclude_repeats_and_counts_whole_and_split(client):
    query = {"item_id": "007", "retailer": "Odd shop", "exclude": ["a,b", "靴"]}
    assert ids(client.get(ONE, query_string=query).json) == ["a+b &c=%20", "x/../y.z"]


def test_a_batch_keeps_its_order(client):
    asked = [P[7], "unknown", P[0], P[7]]
    body = {"item_ids": asked, "limit": 1, "exclude": [P[8]]}
    results = client.post(f"{BATCH}?limit=3&placement=alternatives", json=body).json["results"]
    assert [result["item_id"] for result in results] == asked
    assert [ids(result) for result in results] == [[P[9]], [P[0]], [P[2]], [P[9]]]
    assert results[0]["items"][0]["source"] == "a alternatives"
    assert client.post(BATCH, json={"item_ids": []}).json["results"] == []


@pytest.mark.parametrize(
    ("query", "detail"),
    [
        ("", "either item_id or family_id"),
        ("item_id=", "either item_id or family_id"),
        ("item_id=a&family_id=b", "either item_id or family_id"),
        ("item_id=a&item_id=b", "item_id is given 2 times"),
        ("item_id=%FF", "UTF-8"),
        ("item_id=" + "x" * 1025, "1,024 bytes"),
        ("item_id=a&limit=0", "limit 0"),
        ("item_id=a&limit=-1", "limit -1"),
        ("item_id=a&limit=%C2%B2", "limit"),
        ("item_id=a&limit=" + "9" * 5000, "limit"),
        ("item_id=a&placement=top", "placement 'top'"),
        ("item_id=a&fields=title,cost", "field 'cost'"),
        ("item_id=a&exclude=" + "x," * (MAX_EXCLUDE + 1), "at most 1,000"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_queries(client, query, detail):
    assert_problem(client.get(f"{ONE}?{query}"), 400, detail)


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        ("", "JSON"),
        ("[]", "object"),
        ("[" * 100_000, "JSON"),
        ("{}", "either item_ids or family_ids"),
        ('{"item_ids": [], "family_ids": []}', "either item_ids or family_ids"),
        ('{"item_ids": [7]}', "item_ids"),
        ('{"item_ids": ["\\ud800"]}', "JSON"),
        ('{"item_ids": ["a"], "limit": true}', "limit"),
        ('{"item_ids": ["a"], "limt": 3}', "limt"),
        ('{"item_ids": [' + '"a",' * MAX_BATCH + '"a"]}', "at most 500"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_bodies(client, body, detail):
    assert_problem(client.post(BATCH, data=body), 400, detail)


def test_other_errors_are_problems_too(client, monkeypatch):
    assert_problem(client.get("/nowhere"), 404)
    assert_problem(client.get(f"{ONE}?item_id=a&retailer=nobody"), 404, "'nobody'")
    assert_problem(client.post(BATCH, data=b" " * (MAX_BODY_BYTES + 1)), 413)
    wrong_method = client.get(BATCH)
    assert_problem(wrong_method, 405)
    assert "POST" in wrong_method.headers["Allow"]
    monkeypatch.setattr("abo_serving.lookups.single_lookup", lambda query: 1 / 0)
    assert_problem(client.get(ONE), 500)


def test_unavailable_until_the_first_publish(tmp_path):
    settings = Settings(home=tmp_path / "home")
    client = create_app(settings).test_client()
    assert client.get("/healthz").status_code == client.get("/metrics").status_code == 200
    for path in ("/readyz", f"{ONE}?item_id=a", f"{ONE}?item_id=a&retailer=other"):
        assert_problem(client.get(path), 503, "nothing is published")
    assert not settings.home.exists()
    publish_run(Settings(home=settings.home, retailer="other"), "a")
    assert client.get("/readyz").status_code == 200
    assert_problem(client.get(f"{ONE}?item_id=a"), 503)
    publish_run(settings, "a")
    assert client.get(f"{ONE}?item_id=a").status_code == 200


@pytest.mark.parametrize("retailer", ["default", "other"])
def test_a_server_stays_ready_through_an_outage(tmp_path, monkeypatch, retailer):
    def fail(*arguments):
        raise StoreError("down")

    publish_run(Settings(home=tmp_path, retailer=retailer), "a")
    client = create_app(Settings(home=tmp_path)).test_client()
    monkeypatch.setattr("abo_core.stores.sqlite.SqliteStore._select", fail)
    assert client.get("/readyz").status_code == 200


def test_an_unreadable_store(tmp_path):
    (tmp_path / "store.sqlite").write_text("not a database " * 100)
    client = create_app(Settings(home=tmp_path)).test_client()
    assert_problem(client.get("/readyz"), 503, "the store cannot be read")
    assert "abo_store_up 0.0" in client.get("/metrics").text


def test_clients_cannot_choose_metric_labels(client):
    for path in ("/made-up", f"{ONE}?item_id=a&retailer=made-up", f"{ONE}?placement=made-up"):
        client.get(path)
    text = client.get("/metrics").text
    assert "made-up" not in text
    assert 'abo_data_age_seconds{retailer="Odd shop"}' in text


def test_openapi_is_valid_complete_and_true(client):
    document = client.get("/openapi.json").json
    validate(document)
    assert set(document["paths"]) == {rule.rule for rule in client.application.url_map.iter_rules()}
    body = {"item_ids": [P[0], "unknown"], "fields": ["price", "url"]}
    for schema, content in [
        ("Recommendations", client.get(f"{ONE}?item_id={P[0]}&fields=title").json),
        ("BatchRequest", body),
        ("Batch", client.post(BATCH, json=body).json),
        ("Problem", client.get(ONE).json),
    ]:
        jsonschema.validate(content, document | {"$ref": f"#/components/schemas/{schema}"})


def test_gunicorns_master_imports_nothing_that_a_fork_would_break():
    modules = "abo_serving.master, abo_serving.server, abo_console.server"
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"], text=True
    )
    assert not {"grpc", "numba", "polars", "pyarrow"} & set(loaded.split())
