"""Who may read and write."""

import hashlib
import shutil
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import jwt
import pytest

import abo
from abo_core.settings import Settings
from abo_serving.app import create_app
from tests.support.runs import numbered, publish_run
from tests.support.servers import Server, running_server, wait_until
from tests.support.shops import visits_of

ONE = f"/v1/recommendations?item_id={numbered(1)[0]}"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    for name in ("default", "other"):
        publish_run(Settings(home=home, retailer=name), name)
    return home


@pytest.fixture(scope="module")
def keys(home):
    keys = {role: abo.create_key(role, role=role, home=home) for role in ("read", "track", "write")}
    keys["other"] = abo.create_key("other", role="console", home=home, retailer="other")
    assert not any(
        key.encode() in file.read_bytes() for key in keys.values() for file in home.glob("store*")
    )
    return {name: {"Authorization": f"Bearer {key}"} for name, key in keys.items()} | {"none": {}}


def client_of(home, **serve):
    return create_app(Settings(home=home, serve=serve)).test_client()


def admitted(keys, ask):
    return {name for name, headers in keys.items() if ask(headers=headers).status_code != 401}


def test_no_write_succeeds_without_its_key(home, keys):
    client = client_of(home)
    routes = [rule for rule in client.application.url_map.iter_rules() if "POST" in rule.methods]
    writes = [rule.rule for rule in routes if not rule.rule.startswith("/v1/recommendations")]
    assert {
        route: admitted(keys, partial(client.post, route, json={"events": []})) for route in writes
    } == {
        "/v1/track": {"track", "write"},
        **{f"/v1/{name}": {"write"} for name in ("events", "items", "hidden")},
    }
    assert admitted(keys, lambda **given: client.get("/v1/hidden", **given)) == {"write"}


@pytest.mark.parametrize(
    ("serve", "address", "is_open"),
    [
        ({}, "127.0.0.1", True),
        ({}, "192.0.2.1", False),
        ({"host": "0.0.0.0"}, "127.0.0.1", False),
        ({"host": "0.0.0.0", "open_reads": True}, "192.0.2.1", True),
        ({"open_reads": False}, "127.0.0.1", False),
    ],
)
def test_reads_are_open_only_on_loopback_or_by_choice(home, keys, serve, address, is_open):
    client, anyone = client_of(home, **serve), {"none"} if is_open else set()
    client.environ_base["REMOTE_ADDR"] = address
    assert admitted(keys, lambda **given: client.get(ONE, **given)) == {"read", "write"} | anyone
    for route in ("batch", "session"):
        theirs = {
            "path": f"/v1/recommendations/{route}",
            "json": {"item_ids": ["a"], "retailer": "other"},
        }
        assert (
            admitted(keys, lambda request=theirs, **given: client.post(**request, **given))
            == {"other"} | anyone
        )
    assert client.get("/readyz").status_code == 200


@pytest.mark.parametrize(
    ("request_", "is_local"),
    [
        ({"headers": {"Host": "127.0.0.1:8000"}}, True),
        ({"headers": {"Host": "[::1]:8000"}}, True),
        ({"environ_overrides": {"SERVER_PROTOCOL": "HTTP/1.0"}}, True),
        ({"headers": {"Host": "shop.example.org"}}, False),
        ({"headers": {"Host": "localhost.example.org"}}, False),
        ({"headers": {"X-Forwarded-For": "127.0.0.1"}}, False),
        ({"headers": {"X-Forwarded-Proto": "https"}}, False),
        ({"headers": {"Forwarded": "for=192.0.2.1"}}, False),
        ({"headers": {"X-Real-IP": "192.0.2.1"}}, False),
        (
            {
                "headers": {"Connection": "close"},
                "environ_overrides": {"SERVER_PROTOCOL": "HTTP/1.0"},
            },
            False,
        ),
    ],
)
def test_a_forwarded_request_needs_a_key_and_learns_no_names(home, request_, is_local):
    client = client_of(home)
    assert client.get(f"{ONE}&retailer=other", **request_).status_code == (200 if is_local else 401)
    metrics = client.get("/metrics", **request_).text
    assert ('retailer="other"' in metrics) == is_local
    assert ("\nabo_products 80.0" in metrics) != is_local


def test_the_metrics_port_names_retailers_and_the_public_one_does_not(home):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with running_server(home, metrics_port=port) as server:
        for target in (server, Server(None, server.host, port)):
            with target.connection() as connection:
                connection.request("GET", "/metrics", headers={"Host": "192.0.2.1:9000"})
                assert (b'"other"' in connection.getresponse().read()) == (target is not server)


def test_a_named_session_takes_a_secret_key_or_its_own_token(home, keys, redis_url):
    read, write, other = (keys[name]["Authorization"][7:] for name in ("read", "write", "other"))
    settings = Settings(home=home, live={"redis": redis_url}, serve={"open_reads": True})
    client = create_app(settings).test_client()

    def ask(credential):
        headers = {"Authorization": f"Bearer {credential}"} if credential else {}
        body = {"session_id": "1001"}
        return client.post("/v1/recommendations/session", json=body, headers=headers)

    assert [ask(key).status_code for key in (None, read, other, write)] == [401, 401, 401, 200]

    def signed(algorithm="HS256", **claims):
        secret = hashlib.sha256(write.encode()).hexdigest()
        return jwt.encode(
            {"sid": "1001"} | claims, (algorithm != "none" and secret) or None, algorithm
        )

    now = int(time.time())
    for token in (abo.shopper_token(write, session_id=1001), signed(exp=now + 60)):
        assert (ask(token).status_code, ask(token).cache_control.no_store) == (200, True)
    refused = [abo.shopper_token(key, session_id=1001) for key in (read, other)]
    refused += [abo.shopper_token(write, session_id=1002), signed(), signed(exp=now - 5)]
    refused += [signed(exp=1000 * now), signed(exp=[]), signed("none", exp=now + 60), "eyJ.x.y"]
    assert {ask(token).status_code for token in refused} == {401}
    bearer = {"Authorization": f"Bearer {signed(exp=now + 60)}"}
    assert client_of(home, open_reads=False).get(ONE, headers=bearer).status_code == 200
    assert client.get("/v1/hidden", headers=bearer).status_code == 401


@pytest.mark.parametrize("deleting", ["retailer", "home"])
def test_nothing_of_a_deleted_retailer_counts_for_the_next(tmp_path, monkeypatch, deleting):
    monkeypatch.setattr("abo_core.storage.documents.FRESH_SECONDS", 0)
    settings, (page, first, second) = Settings(home=tmp_path / "home"), numbered(3)
    client = client_of(settings.home, open_reads=False)

    def start_shop(hidden):
        publish_run(settings, "a")
        abo.hide([hidden], home=settings.home)
        return {"Authorization": f"Bearer {abo.create_key('shop', home=settings.home)}"}

    def leader(key):
        return client.get(f"/v1/recommendations?item_id={page}", headers=key).json["items"][0]

    old_key = start_shop(hidden=first)
    assert leader(old_key)["item_id"] == second
    if deleting == "home":
        shutil.rmtree(settings.home)
    else:
        abo.delete_retailer("default", home=settings.home)
    new_key = start_shop(hidden=second)
    assert client.get(ONE, headers=old_key).status_code == 401
    assert client.post("/v1/hidden", json={}, headers=old_key).status_code == 401
    assert leader(new_key)["item_id"] == first


def test_a_server_drops_its_copy_of_a_deleted_retailer(tmp_path, monkeypatch):
    monkeypatch.setattr("abo_serving.retailers._SWEEP_SECONDS", 0.05)
    for retailer in ("default", "other"):
        abo.build(visits_of("a b"), home=tmp_path, retailer=retailer)
    client = create_app(Settings(home=tmp_path), tmp_path / "scratch").test_client()
    body = {"item_ids": ["a"], "retailer": "other"}
    assert client.post("/v1/recommendations/session", json=body).status_code == 200
    wait_until(lambda: len(list((tmp_path / "scratch").iterdir())) == 2)
    abo.delete_retailer("other", home=tmp_path)
    wait_until(lambda: len(list((tmp_path / "scratch").iterdir())) == 1)
    wait_until(lambda: client.post("/v1/recommendations/session", json=body).status_code == 404)


def test_only_the_listed_origins_may_read_from_a_page(home):
    client = client_of(home, cors_origins=["https://Shop.example/"])

    def allowed(method, path, origin="https://shop.example"):
        return client.open(
            path, method=method, headers={"Origin": origin}
        ).access_control_allow_origin

    assert (
        allowed("GET", ONE)
        == allowed("OPTIONS", "/v1/recommendations/session")
        == "https://shop.example"
    )
    assert allowed("GET", ONE, "https://shop.example.org") is None
    assert allowed("OPTIONS", "/v1/hidden") is None


@pytest.mark.long
def test_schemathesis_finds_no_server_error(tmp_path, redis_url):
    publish_run(Settings(home=tmp_path), "a")
    key = abo.create_key("test", home=tmp_path)
    with running_server(tmp_path, live={"redis": redis_url, "name": tmp_path.name}) as server:
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"http://127.0.0.1:{server.port}/openapi.json",
        ]
        command += ["--checks", "not_a_server_error,response_schema_conformance", "--seed", "1"]
        command += [
            "--max-examples",
            "40",
            "--phases",
            "coverage,fuzzing",
            "--header",
            f"Authorization: Bearer {key}",
        ]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
