"""The same app under abo's gunicorn worker and under Granian, with one process each."""

import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from abo_core.settings import Settings
from benchmarks.common import ROOT, generated_shop, print_table, run_module, scratch, timed
from benchmarks.lookups import Address, get, live_ids, run_trial, running_server, send_at
from tests.support.services import free_ports, listening

_REQUESTS = 30_000


@contextmanager
def running_granian(settings: Settings) -> Iterator[Address]:
    (port,) = free_ports(1)
    command = [sys.executable, "-m", "granian", "--interface=wsgi", "--blocking-threads=1"]
    command += ["--backpressure=1024", f"--port={port}", "--factory", "abo_serving.app:create_app"]
    variables = os.environ | {"ABO_HOME": str(settings.home)}
    with listening(command, [port], env=variables, cwd=ROOT) as process:
        yield "127.0.0.1", port
        process.terminate()
        process.wait()


def main() -> None:
    rows = [["", "Highest rate", "p50 at 2,000 a second, ms", "p90", "p99"]]
    with scratch() as home:
        run_module("abo", "build", *generated_shop(10**6, 100_000).arguments, "--home", home)
        settings = Settings.model_validate({"home": home, "serve": {"port": 0, "workers": 1}})
        ids = live_ids(settings)
        requests = [get(own) for own in random.choices(ids, k=_REQUESTS)]
        for name, running in (("abo serve", running_server), ("Granian", running_granian)):
            with running(settings) as address:
                seconds, flood = timed(lambda own=address: send_at(own, requests, 10**9), 2)
                steady = run_trial(address, ids, "", 2000, seconds=10)
            assert not flood.failed + steady.failed
            times = (f"{steady.percentile(share):.2f}" for share in (0.5, 0.9, 0.99))
            rows.append([name, f"{_REQUESTS / seconds:,.0f}", *times])
    print_table("Lookups under two servers", rows)
