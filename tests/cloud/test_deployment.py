"""The deployment files' own commands and settings, run against local services."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from configparser import ConfigParser
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from urllib.request import urlopen

import polars as pl
import pytest
from confluent_kafka import Producer

import abo
from abo_core.files import children, locate, write_file
from abo_core.stores.bigtable import Table, admin
from abo_training.sources import bigquery_client
from tests.support.deployment import CHART, ROOT, Pod, mock_deployment, rendered, tool
from tests.support.images import LinkedImage, built_image
from tests.support.servers import announced_url, wait_until
from tests.support.services import spark_submit
from tests.support.shops import START, random_shop
from tests.support.tracking import seen


@pytest.fixture(params=["linked", pytest.param("built", marks=pytest.mark.slow)], scope="module")
def image_of(request, tmp_path_factory):
    """Gives the image of a reference. Building `avalanche` would take Google's registries."""
    root = tmp_path_factory.mktemp("images")

    @cache
    def named(name):
        if request.param == "linked" or name == "avalanche":
            return LinkedImage(name, root)
        return stack.enter_context(built_image(name, root))

    with ExitStack() as stack:
        yield lambda reference: named(reference.rpartition("/")[2].partition(":")[0])


def recent_shop():
    events, catalog = random_shop(5, visits=300, days=4)
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None)
    return events.with_columns(pl.col("timestamp") + (today - START) - pl.duration(days=4)), catalog


def resources(state, kind):
    return [
        resource for address, resource in state.items() if address.startswith(f"google_{kind}.")
    ]


def apply_to_emulators(state, tables):
    for bucket in resources(state, "storage_bucket"):
        locate(state["home"]).fs.mkdir(bucket["name"])
    for file in resources(state, "storage_bucket_object"):
        write_file(locate(f"gs://{file['bucket']}/{file['name']}"), file["content"].encode())

    (table,), lists = resources(state, "bigtable_table"), Table.parse(state["store"])
    families = {family["family"]: {} for family in table["column_family"]}
    for policy in resources(state, "bigtable_gc_policy"):
        (rule,) = json.loads(policy["gc_rules"])["rules"]
        families[policy["column_family"]] = {"gc_rule": {"max_num_versions": rule["max_version"]}}
    with admin.google_client(admin.BigtableTableAdminClient, admin.emulator()) as client:
        definition = {"column_families": families}
        client.create_table(parent=lists.instance_path, table_id=table["name"], table=definition)

    with bigquery_client.client("shop") as client:
        client.create_dataset(resources(state, "bigquery_dataset")[0]["dataset_id"])
    for table in resources(state, "bigquery_table"):
        types = {column["name"]: column["type"] for column in json.loads(table["schema"])}
        rows = tables[table["table_id"]]
        assert set(rows.columns) <= set(types)
        url = f"bq://shop.{table['dataset_id']}.{table['table_id']}"
        bigquery_client.replace_table(
            url, None, {column: types[column] for column in rows.columns}, rows.write_parquet
        )


def train_as_dataproc_would(image, batch, spark):
    """A built image runs on a Spark cluster, which is mounted into it. A linked one runs alone."""
    image.write("/tmp/main.py", locate(batch["mainPythonFileUri"]).read_text())
    if isinstance(image, LinkedImage):
        command, variables = ["python", "main.py", *batch["args"], "--engine=local"], {}
    else:
        java = Path(shutil.which("java")).resolve().parents[1]
        shutil.copytree(spark, image.root / "tmp/spark")
        (image.root / "tmp/spark").chmod(0o777)
        image.mounts |= {str(path): path for path in (java, *Path("/etc").glob("java*"))}
        command, variables = spark_submit(Path("/tmp/spark"), "local-cluster[2,1,1024]")
        command += ["main.py", *batch["args"]]
        variables |= {"JAVA_HOME": str(java), "NUMBA_CACHE_DIR": "/tmp/spark/kernels"}
    subprocess.run(**image.process(command, variables), check=True, timeout=1800)


def run_the_workflow(state, image_of, spark):
    given = state["google_workflows_workflow.daily"]["user_env_vars"]
    training, load = json.loads(given["TRAINING"]), json.loads(given["LOAD"])
    image = image_of(training["runtimeConfig"]["containerImage"])
    train_as_dataproc_would(image, training["pysparkBatch"], spark)

    template = json.loads(locate(load["containerSpecGcsPath"]).read_text())
    image = image_of(template["image"])
    declared = {parameter["name"] for parameter in template["metadata"]["parameters"]}
    assert set(load["parameters"]) - declared == {"sdk_container_image", "sdk_location"}  # Beam's
    words = ["python", image.variables["FLEX_TEMPLATE_PYTHON_PY_FILE"], "--runner=FnApiRunner"]
    words += [f"--{name}={value}" for name, value in load["parameters"].items()]
    subprocess.run(**image.process(words), check=True, timeout=300)


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    return mock_deployment(tmp_path_factory.mktemp("terraform"))


@pytest.mark.long
def test_from_bigquery_through_training_beam_and_bigtable_to_pods(
    state, spark3, upload, bucket_url, google, redis_url, image_of, tmp_path
):
    events, catalog = recent_shop()
    apply_to_emulators(state, {"events": events, "catalog": catalog})
    run_the_workflow(state, image_of, spark3 / "pyspark")
    shop = locate(state["home"]) / "retailers/default"
    assert children(shop / "stages") == []

    kafka = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = kafka.list_topics("abo-events", timeout=10).brokers.values()
    values = state["helm_values"]
    with pytest.raises(AssertionError, match="gcloud managed-kafka clusters describe"):
        rendered(values, tmp_path)
    manifests = rendered(values, tmp_path, f"--set=settings.live.kafka={broker.host}:{broker.port}")
    grants = resources(state, "bigtable_table_iam_member")
    grants += resources(state, "storage_bucket_iam_member")
    granted = {grant["member"].partition("/ns/abo/sa/")[2] for grant in grants} - {""}
    assert granted == {name for kind, name in manifests if kind == "ServiceAccount"}

    local = {"ABO_LIVE__REDIS": redis_url, "ABO_LIVE__ARCHIVE_EVERY": "0.2s"}
    local |= {"ABO_LIVE__KAFKA_OPTIONS__SECURITY.PROTOCOL": "plaintext"}
    local |= {"ABO_SERVE__DEADLINE_MS": "9000", "MONITORING_EMULATOR_HOST": google.address}
    server, stream, resizer = (
        Pod(manifests, "Deployment", f"abo-{name}", image_of, local)
        for name in ("server", "stream", "resizer")
    )
    assert stream.container["args"] == stream.image.command
    assert server.container["args"][:3] == server.image.command
    assert server.container["command"] == server.image.entrypoint == stream.image.entrypoint

    where = {"home": state["home"], "store": state["store"]}
    key, browsers = abo.create_key("shop", **where), abo.create_key("web", role="track", **where)
    abo.build(events, catalog, home=tmp_path / "local")
    with stream.running(), server.serving() as http:
        probes = ("startup", "liveness", "readiness")
        assert [server.probe(http, probe) for probe in probes] == [200] * 3
        body = {"item_ids": catalog["item_id"].to_list(), "fields": ["price"]}
        assert http.request("/v1/recommendations/batch", body)[0] == 401
        for result in http.request("/v1/recommendations/batch", body, key)[1]["results"]:
            expected = abo.show(result["item_id"], fields=["price"], home=tmp_path / "local")
            assert (result["fallback"], result["items"]) == (False, expected["items"])

        assert http.request("/v1/events", {"session_id": "s", "item_id": "a"}, key)[0] == 202
        proxied = {"Origin": "https://shop.example", "X-Forwarded-For": "198.51.100.1, 192.0.2.1"}
        assert track(http, browsers, proxied) == 202
        assert track(http, browsers, proxied | {"Origin": "https://other.example"}) == 403
        wait_until(lambda: children(shop / "archive") and children(shop / "impressions"), 60)

        user_id = events["user_id"].drop_nulls()[0]
        assert is_known(http, key, user_id)
        stream.run("abo", "forget-user", user_id)
        wait_until(lambda: not is_known(http, key, user_id))

    google.clusters = {"a": {"serve_nodes": 3}}
    google.points = {"a": [(round(time.time()) - 180, 0.9, 3)]}
    with resizer.running() as line:
        assert line == "Resizing cluster a from 3 to 6 nodes.\n"


def track(server, key, headers):
    with server.connection() as connection:
        body = json.dumps({"key": key, "session_id": "s", "events": [seen("a")]})
        connection.request("POST", "/v1/track", body, headers)
        return connection.getresponse().status


def is_known(server, key, user_id):
    path = f"/v1/recommendations?placement=for_you&user_id={user_id}"
    status, answer = server.request(path, key=key)
    assert status == 200, answer
    return not answer["fallback"]


@pytest.mark.long
def test_the_small_set_up_builds_serves_and_keeps_tracked_events(image_of, tmp_path):
    values = (CHART / "values-small.yaml").read_text()
    manifests = rendered(values, tmp_path, "--set=settings.live.archive_every=1h")
    server = Pod(manifests, "Deployment", "abo-server", image_of)
    build = Pod(manifests, "CronJob", "abo-build", image_of)
    events, catalog = recent_shop()
    with server.serving() as http:
        assert [server.probe(http, probe) for probe in ("liveness", "readiness")] == [200, 503]
        server.image.write("/data/events.csv", events.write_csv())
        server.image.write("/data/catalog.csv", catalog.write_csv())
        build.run()
        key = server.run("abo", "keys", "create", "webshop")
        wait_until(lambda: server.probe(http, "readiness") == 200, 120)
        body = {"item_ids": [catalog["item_id"][0]]}
        (result,) = http.request("/v1/recommendations/batch", body, key)[1]["results"]
        assert result["items"] and not result["fallback"]
        assert is_known(http, key, events["user_id"].drop_nulls()[0])
        assert http.request("/v1/recommendations/session", body, key)[1]["items"]

        assert track(http, key, {}) == 202
        assert list(server.image.root.glob("data/home/retailers/default/spool*"))  # on the volume
        os.kill(*http.workers(), signal.SIGKILL)
    assert json.loads(server.run("abo", "report", "--json"))["total"]["impressions"] == 1

    console = Pod(
        rendered(values, tmp_path, "--set=server.console=true"),
        "Deployment",
        "abo-server",
        image_of,
    )
    with console.serving() as http:
        assert http.request("/console/login")[0] == 200


@pytest.mark.slow
def test_the_serving_image_is_small():
    (image,) = json.loads(tool("buildah", "images", "--json", "localhost/abo-test/serving"))
    assert float(image["size"].removesuffix(" MB")) < 700


def test_a_command_says_what_the_serving_image_lacks(tmp_path):
    image = LinkedImage("serving", tmp_path)
    image.write("/tmp/events.csv", recent_shop()[0].write_csv())
    tuning = image.process(["abo", "tune", "--events=events.csv"])
    error = subprocess.run(**tuning, capture_output=True).stderr
    assert error == "abo: this needs optuna, which is not installed here\n"


def test_the_systemd_units_build_and_serve(tmp_path):
    def unit(name):
        (parser := ConfigParser()).read(ROOT / "infra/systemd" / name)
        unit = {n: v.replace("/var/lib/abo", str(tmp_path)) for n, v in parser["Service"].items()}
        variables = dict(pair.split("=") for pair in unit["environment"].split())
        del variables["NUMBA_CACHE_DIR"]  # so that the tests' kernels are used
        variables |= {
            n: os.environ[n] for n in ("NUMBA_BOUNDSCHECK", "PYTHONPATH") if n in os.environ
        }
        words = unit["execstart"].replace("/opt/abo", sys.prefix).split()
        return {
            "args": words,
            "env": variables | {"ABO_SERVE__PORT": "0"},
            "cwd": unit["workingdirectory"],
        }

    events, catalog = recent_shop()
    events.write_csv(tmp_path / "events.csv")
    catalog.write_csv(tmp_path / "catalog.csv")
    subprocess.run(**unit("abo-build.service"), check=True)
    with subprocess.Popen(**unit("abo.service"), stdout=subprocess.PIPE, text=True) as server:
        try:
            url = announced_url(server)
            assert json.load(urlopen(f"{url}/readyz")) == {"status": "ok"}
        finally:
            server.terminate()
