"""Who may read and write."""

import subprocess
import sys
from pathlib import Path

import pytest

import abo
from abo_core.settings import Settings
from abo_serving.app import create_app
from tests.support.runs import numbered, publish_run
from tests.support.servers import running_server

ONE = f"/v1/recommendations?item_id={numbered(1)[0]}"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    for name in ("default", "other"):
        publish_run(Settings(home=home, retailer=name), name)
    return home


@pytest.fixture(scope="module")
def keys(home):
    keys = {role: abo.create_key(role, role=role, home=home) for role in ("read", "write")}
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
    routes = [own for own in client.application.url_map.iter_rules() if "POST" in own.methods]
    writes = [own.rule for own in routes if not own.rule.startswith("/v1/recommendations")]
    assert len(writes) == 3
    for route in writes:
        assert admitted(keys, lambda own=route, **given: client.post(own, json={}, **given)) == {
            "write"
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
            admitted(keys, lambda own=theirs, **given: client.post(**own, **given))
            == {"other"} | anyone
        )
    assert client.get("/readyz").status_code == 200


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
