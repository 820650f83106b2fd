"""The manual's commands run as written, on files with the names that it uses."""

import gzip
import os
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from openpyxl import Workbook

import abo
from tests.support.deployment import ROOT
from tests.support.services import free_ports
from tests.support.shops import random_shop
from tests.test_docs import PAGES

# These need a cloud, a cluster or root. `cloud/test_deployment.py` runs what they would start.
ELSEWHERE = ("docker", "gcloud", "helm", "kubectl", "spark-submit", "sudo", "terraform")
LONG = "live.md", "platforms.md"


def commands(page):
    found = []
    for language, text in re.findall(r"```(sh|console)\n(.*?)```", page.read_text(), re.DOTALL):
        if set(re.split(r"[\s(]", text)).isdisjoint(ELSEWHERE):
            lines = text.replace("\\\n", "").splitlines()
            found += lines if language == "sh" else [line[2:] for line in lines if line[:2] == "$ "]
    return found


def write_shop():
    events, catalog = random_shop(2, products=40, visits=400, days=12)
    known = dict(zip(catalog["item_id"], ["A-17", "B-3", "PRODUCT_ID"], strict=False))
    events, catalog = (
        table.with_columns(pl.col("item_id").replace(known)) for table in (events, catalog)
    )
    for name, table in {
        "events": events,
        "orders": events,
        "orders_export_1": events.head(100),
        "orders_export_2": events,
        "products_export_1": catalog,
        "catalog": catalog,
        "products": catalog,
    }.items():
        table.write_csv(f"{name}.csv")
    Path("clicks.csv.gz").write_bytes(gzip.compress(events.write_csv().encode()))
    sheet = (workbook := Workbook()).active
    for row in (events.columns, *events.head(50).rows()):
        sheet.append(row)
    workbook.save("orders.xlsx")
    items = "".join(
        f"<item><id>{item_id}</id><title>Tea</title></item>" for item_id in catalog["item_id"]
    )
    Path("feed.xml").write_text(f"<rss><channel>{items}</channel></rss>")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.long] * (page.name in LONG))
        for page in PAGES
        if commands(page)
    ],
)
@pytest.mark.long
def test_commands_succeed(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    write_shop()
    if settings := re.search(r"```toml\n(\[experiment].*?)```", page.read_text(), re.DOTALL):
        Path("abo.toml").write_text(settings[1])
    abo.build("events.csv", "catalog.csv")
    (port,) = free_ports(1)
    script = "\n".join(commands(page)).replace("127.0.0.1:8000", f"127.0.0.1:{port}")
    if "redis://" in script:
        script = script.replace(
            "redis://127.0.0.1:6379", request.getfixturevalue("redis_url") + "/7"
        )
    if "curl" in script and "abo serve" not in script:
        script = f"abo serve\n{script}"
    script = re.sub(r"^abo serve$", "abo serve &", script, flags=re.M)
    script = re.sub(r"^granian", "kill $!; wait; granian", script, flags=re.M)  # for the same port
    script = re.sub(r"--budget \w+", "--trials 1", script)
    preamble = f"""
        set -eo pipefail
        trap 'for job in $(jobs -p); do kill $job; done; wait' EXIT
        make() {{ command make --dry-run -C '{ROOT}' "$@"; }}  # which is running this
        patiently='--retry 60 --retry-delay 1 --retry-connrefused'
        curl() {{ command curl -sS --fail-with-body --noproxy '*' $patiently "$@"; }}
    """
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "ABO_SERVE__PORT": str(port), "ABO_SERVE__WORKERS": "1"}
    variables["GRANIAN_PORT"] = str(port)
    done = subprocess.run(
        ["bash", "-c", preamble + script], env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert ('{"' in done.stdout) == ("curl" in script)
