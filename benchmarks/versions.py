"""Checkouts of abo, run as their users run them.

`ABO_BENCH_BASELINE` may name a checkout of another version, which is then measured in the same run.
"""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

from abo.local_redis import local_redis
from benchmarks.common import ROOT
from tests.support.services import free_ports

CHECKOUTS = {"abo": ROOT}
if baseline := os.environ.get("ABO_BENCH_BASELINE"):
    CHECKOUTS["The baseline"] = Path(baseline)


class Version:
    """A checkout of abo, with a home of its own."""

    def __init__(self, checkout: Path, home: Path) -> None:
        folders = [checkout, *(package.parent for package in checkout.glob("*/abo_*"))]
        self.home, self.checkout = home, checkout
        self.variables = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, folders)),
            "ABO_HOME": str(home),
        }

    def run(self, *words: object) -> str:
        command = [sys.executable, "-m", "abo", *map(str, words)]
        done = subprocess.run(
            command, env=self.variables, cwd=self.checkout, text=True, capture_output=True
        )
        if done.returncode:
            sys.stderr.write(done.stderr[-2000:])
        done.check_returncode()
        return done.stdout

    @contextmanager
    def running(self, core: int, *words: str) -> Iterator[subprocess.Popen[bytes]]:
        command = ["taskset", "-c", str(core), sys.executable, "-m", *words]
        with subprocess.Popen(
            command, env=self.variables, cwd=self.checkout, stdout=subprocess.DEVNULL
        ) as process:
            try:
                yield process
            finally:
                process.terminate()

    @contextmanager
    def serving(self, is_granian: bool = False) -> Iterator[str]:
        (port,) = free_ports(1)
        granian = (
            "granian",
            "--interface=wsgi",
            "--blocking-threads=1",
            "--backpressure=1024",
            "--factory",
            "abo_serving.app:create_app",
        )
        with self.running(
            0, *(granian if is_granian else ("abo", "serve", "--workers=1")), f"--port={port}"
        ):
            await_ready(url := f"http://127.0.0.1:{port}")
            yield url

    def new_key(self) -> str:
        return re.findall(r"abo_\S+", self.run("keys", "create", "benchmark"))[0]

    @contextmanager
    def serving_live(self) -> Iterator[str]:
        """Redis and the stream worker share the client's core."""
        with local_redis(self.home / "redis") as (redis_url, redis):
            os.sched_setaffinity(redis.pid, {1})
            self.variables["ABO_LIVE__REDIS"] = redis_url
            with self.serving() as url, self.running(1, "abo", "stream"):
                yield url
        del self.variables["ABO_LIVE__REDIS"]


def await_ready(url: str, seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    while True:
        try:
            urlopen(f"{url}/readyz").close()
            return
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
