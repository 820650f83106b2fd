"""The deployment files pass their own tools' checks. `cloud/test_deployment.py` runs them."""

import json
import re
import tomllib

import pytest
import yaml

from abo_core.settings import Settings
from abo_serving.app import create_app
from tests.support.deployment import CHART, ROOT, rendered, terraform, tool
from tests.support.runs import numbered, publish_run

RULES = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"][0]["rules"]
PANELS = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
QUERIES = [
    target["expr"].replace("$__rate_interval", "1m") for p in PANELS for target in p["targets"]
]


def test_terraform_is_valid_and_formatted(tmp_path):
    assert json.loads(terraform(tmp_path, "validate", "-json"))["diagnostics"] == []
    tool("terraform", "fmt", "-check", "-recursive", "infra/terraform")


def test_every_step_that_the_workflow_names_exists():
    text = (ROOT / "infra/terraform/daily.yaml").read_text()
    workflow, calls = (
        yaml.safe_load(text),
        set(re.findall(r"(?:call: |predicate: \${)(\w+)}?$", text, re.M)),
    )
    assert calls == set(workflow) - {"main"}
    given = re.findall(r"^    ([A-Z]+) += ", (ROOT / "infra/terraform/daily.tf").read_text(), re.M)
    assert set(re.findall(r'get_env\("([A-Z]+)"', text)) == set(given)


def test_dockerfiles_pass_hadolint_and_follow_the_lock_file():
    tool("hadolint", *ROOT.glob("*/Dockerfile"))
    locked = {
        p["name"]: p["version"] for p in tomllib.loads((ROOT / "uv.lock").read_text())["package"]
    }
    assert f"_sdk:{locked['apache-beam']} " in (ROOT / "avalanche/Dockerfile").read_text()


def test_messages_pass_lint_and_still_read_what_releases_stored():
    tool("buf", "lint", "proto")
    (*released,) = ROOT.glob("tests/stored/*/messages.binpb")
    assert released
    for messages in released:
        tool("buf", "breaking", "proto", "--against", messages)


def test_the_default_chart_scales_and_is_locked_down(tmp_path):
    manifests = rendered("monitoring: operator", tmp_path)
    server = manifests["Deployment", "abo-server"]["spec"]
    pod = server["template"]["spec"]
    assert "replicas" not in server and ("HorizontalPodAutoscaler", "abo-server") in manifests
    assert pod["securityContext"]["runAsNonRoot"]
    assert pod["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
    assert manifests["PrometheusRule", "abo-server"]["spec"]["groups"][0]["rules"] == RULES
    assert (
        json.loads(manifests["ConfigMap", "abo-dashboard"]["data"]["abo.json"])["panels"] == PANELS
    )


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ("server.replica=2", "replica"),
        ("settings.store=bigtable://a/b/c", "set both"),
        ("resizer.enabled=true", "the resizer needs"),
    ],
)
def test_the_chart_refuses_what_cannot_work(value, reason):
    with pytest.raises(AssertionError, match=reason):
        tool("helm", "template", "abo", CHART, "--set", value)


def test_alerts_and_panels_ask_for_what_the_server_reports(tmp_path):
    publish_run(settings := Settings(home=tmp_path), "a")
    client = create_app(settings).test_client()
    client.get(f"/v1/recommendations?item_id={numbered(1)[0]}")
    reported = client.get("/metrics").text
    queries = [*QUERIES, *(rule["expr"] for rule in RULES)]
    for wanted in re.findall(r'abo_\w+|(?:le|route)="[^"]*"', " ".join(queries)):
        assert re.search(rf"\b{re.escape(wanted)}[ {{,}}]", reported), wanted
    rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(yaml.dump({"groups": [{"name": "a", "rules": rules}]}))
    tool("promtool", "check", "rules", tmp_path / "rules.yaml")


def test_each_alert_fires_on_its_fault_alone(tmp_path):
    """A series is its value in the first minute and its growth in each."""
    route = 'route="/v1/recommendations"'
    healthy = {
        'abo_data_age_seconds{retailer="a"}': "100000+60",
        "abo_store_up": "1+0",
        f'abo_requests_total{{{route}, status="200"}}': "0+1000",
        f'abo_requests_total{{{route}, status="503"}}': "0+1",
        'abo_lookups_total{outcome="list"}': "0+1000",
        'abo_lookups_total{outcome="fallback"}': "0+50",
        f'abo_request_duration_seconds_bucket{{{route}, le="0.05"}}': "0+999",
        f"abo_request_duration_seconds_count{{{route}}}": "0+1000",
    }
    age, up, _, failed, _, fallbacks, fast, _ = healthy
    faults = {
        "AboListsAreStale": {age: "200000+60"},
        "AboIsDown": {up: None},
        "AboStoreIsDown": {up: "0+0"},
        "AboRequestsFail": {failed: "0+50"},
        "AboLookupsFallBack": {fallbacks: "0+500"},
        "AboLookupsAreSlow": {fast: "0+900"},
    }
    assert list(faults) == [rule["alert"] for rule in RULES]
    tests = [
        {
            "interval": "1m",
            "input_series": [
                {"series": name, "values": f"{value}x40"}
                for name, value in (healthy | fault).items()
                if value
            ],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "40m",
                    "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}],
                }
            ],
        }
        for alert, fault in faults.items()
    ]
    plan = {"rule_files": [str(CHART / "files/alerts.yaml")], "tests": tests}
    (tmp_path / "plan.yaml").write_text(yaml.dump(plan))
    tool("promtool", "test", "rules", tmp_path / "plan.yaml")
