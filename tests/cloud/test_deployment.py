"""The deployment files' own commands and settings, run against local services."""

import json
import subprocess
import sys
import time
from configparser import ConfigParser
from datetime import UTC, datetime
from pathlib import Path
from urllib.request import urlopen

import polars as pl
import pyspark
import pytest
from confluent_kafka import Producer

import abo
from abo_core.files import children, locate, write_file
from abo_core.stores.bigtable import Table, admin
from abo_training.sources import bigquery_client
from tests.support.deployment import CHART, ROOT, Image, Pod, mock_deployments, rendered
from tests.support.servers import announced_url, wait_until
from tests.support.services import spark_submit
from tests.support.shops import START, random_shop


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    return tmp_path_factory.mktemp("images")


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


def run_the_workflow(state, images):
    given = state["google_workflows_workflow.daily"]["user_env_vars"]
    training, load = json.loads(given["TRAINING"]), json.loads(given["LOAD"])
    image = Image(training["runtimeConfig"]["containerImage"], images)
    job = training["pysparkBatch"]
    image.write("/tmp/main.py", locate(job["mainPythonFileUri"]).read_text())
    command, variables = spark_submit(Path(pyspark.__file__).parent, "local-cluster[2,1,1024]")
    words = [*command, "main.py", *job["args"]]
    subprocess.run(**image.process(words, variables), check=True, timeout=900)

    template = json.loads(locate(load["containerSpecGcsPath"]).read_text())
    image = Image(template["image"], images)
    for retailer in json.loads(given["RETAILERS"]):
        parameters = load["parameters"] | {"retailer": retailer}
        declared = {parameter["name"] for parameter in template["metadata"]["parameters"]}
        assert set(parameters) - declared == {"sdk_container_image", "sdk_location"}  # Beam's
        words = ["python", image.variables["FLEX_TEMPLATE_PYTHON_PY_FILE"], "--runner=FnApiRunner"]
        words += [f"--{name}={value}" for name, value in parameters.items()]
        subprocess.run(**image.process(words), check=True, timeout=300)


def test_from_bigquery_through_spark_beam_and_bigtable_to_pods(
    java, upload, bucket_url, google, redis_url, images, tmp_path, monkeypatch
):
    states = mock_deployments(tmp_path)
    state, (events, catalog) = states["defaults"], recent_shop()
    apply_to_emulators(state, {"events": events, "catalog": catalog})
    run_the_workflow(state, images)
    shop = locate(state["home"]) / "retailers/default"
    assert children(shop / "stages") == []

    values = states["kafka_and_own_tables"]["helm_values"]
    manifests = rendered(values, tmp_path)
    grants = resources(states["kafka_and_own_tables"], "bigtable_table_iam_member")
    grants += resources(states["kafka_and_own_tables"], "storage_bucket_iam_member")
    granted = {grant["member"].partition("/ns/abo/sa/")[2] for grant in grants} - {""}
    assert granted == {name for kind, name in manifests if kind == "ServiceAccount"}

    kafka = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = kafka.list_topics("abo-events", timeout=10).brokers.values()
    local = {"ABO_LIVE__REDIS": redis_url, "ABO_LIVE__KAFKA": f"{broker.host}:{broker.port}"}
    local |= {"ABO_LIVE__KAFKA_OPTIONS__SECURITY.PROTOCOL": "plaintext"}
    local |= {"ABO_SERVE__DEADLINE_MS": "9000", "MONITORING_EMULATOR_HOST": google.address}
    server, stream, resizer = (
        Pod(manifests, "Deployment", f"abo-{name}", images, local)
        for name in ("server", "stream", "resizer")
    )
    assert stream.container["args"] == stream.image.command
    assert server.container["args"][:3] == server.image.command

    key = abo.create_key("webshop", home=state["home"], store=state["store"])
    abo.build(events, catalog, home=tmp_path / "local")
    with stream.running(), server.serving() as http:
        assert {server.probe(http, probe) for probe in ("startup", "liveness", "readiness")} == {
            200
        }
        body = {"item_ids": catalog["item_id"].to_list(), "fields": ["price"]}
        assert http.request("/v1/recommendations/batch", body)[0] == 401
        for result in http.request("/v1/recommendations/batch", body, key)[1]["results"]:
            expected = abo.show(result["item_id"], fields=["price"], home=tmp_path / "local")
            assert (result["fallback"], result["items"]) == (False, expected["items"])
        assert http.request("/v1/events", {"session_id": "s", "item_id": "a"}, key)[0] == 202
        wait_until(lambda: children(shop / "archive"), 60)
        stream.run("abo", "forget-user", "u1")
    assert children(shop / "forgotten")

    google.clusters = {"a": {"serve_nodes": 3}}
    google.points = {"a": [(round(time.time()) - 180, 0.9, 3)]}
    with resizer.running() as line:
        assert line == "Resizing cluster a from 3 to 6 nodes.\n"


def test_the_small_set_up_builds_and_serves(images, tmp_path):
    manifests = rendered((CHART / "values-small.yaml").read_text(), tmp_path)
    server = Pod(manifests, "Deployment", "abo-server", images)
    build = Pod(manifests, "CronJob", "abo-build", images)
    events, catalog = recent_shop()
    with server.serving() as http:
        assert [server.probe(http, probe) for probe in ("liveness", "readiness")] == [200, 503]
        server.image.write("/data/events.csv", events.write_csv())
        server.image.write("/data/catalog.csv", catalog.write_csv())
        build.run()
        key = server.run("abo", "keys", "create", "webshop")
        wait_until(lambda: server.probe(http, "readiness") == 200)
        body = {"item_ids": [catalog["item_id"][0]]}
        (result,) = http.request("/v1/recommendations/batch", body, key)[1]["results"]
    assert result["items"] and not result["fallback"]


def test_the_systemd_units_build_and_serve(tmp_path):
    def unit(name):
        (parser := ConfigParser()).read(ROOT / "infra/systemd" / name)
        unit = {n: v.replace("/var/lib/abo", str(tmp_path)) for n, v in parser["Service"].items()}
        variables = dict(pair.split("=") for pair in unit["environment"].split())
        del variables["NUMBA_CACHE_DIR"]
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
