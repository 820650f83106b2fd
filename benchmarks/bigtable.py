"""Loads and lookups on the Bigtable emulator, which `make services` installs."""

import os
import random
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

os.environ["NO_GCE_CHECK"] = "true"  # before Google's libraries are imported

import abo
from abo_core.settings import Settings
from abo_core.storage.run_finder import named_run
from benchmarks.common import ROOT, generated_shop, print_table, run_module, scratch
from benchmarks.lookups import Address, Trial, run_trial, running_server
from tests.support.fake_google import FakeGoogle
from tests.support.servers import wait_until
from tests.support.services import Service, bigtable_emulator

STORE = "bigtable://project/instance/table"
LOOKUPS = 100  # a second
PERIOD, DELAY = 0.25, 4  # seconds that stand for a minute, and the readings that one is late by
NODES = 10
UNAVAILABLE = 14


@contextmanager
def emulator() -> Iterator[Service]:
    with bigtable_emulator() as service:
        os.environ |= service.variables
        yield service


def cpu_seconds(process: int) -> float:
    """Return the CPU time of all the process's threads, more precisely than its `stat` file."""
    threads = Path(f"/proc/{process}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


@contextmanager
def monitored(service: Service) -> Iterator[list[tuple[float, float, int]]]:
    """Run a fake Cloud Monitoring that reports the emulator's use of one core."""
    done, readings = threading.Event(), []

    def sample() -> None:
        then, used = time.time(), cpu_seconds(service.process.pid)
        while not done.wait(PERIOD):
            now, total = time.time(), cpu_seconds(service.process.pid)
            readings.append((now, (total - used) / (now - then), NODES))
            google.points["cluster"], then, used = readings[-20:-DELAY], now, total

    with FakeGoogle(service.variables["BIGTABLE_EMULATOR_HOST"]) as google:
        os.environ["MONITORING_EMULATOR_HOST"] = google.address
        threading.Thread(target=sample).start()
        try:
            yield readings
        finally:
            done.set()
            del os.environ["MONITORING_EMULATOR_HOST"]


@contextmanager
def failing_entries(service: Service) -> Iterator[None]:
    """Make a few write entries fail, for the loads that start inside the block."""
    with FakeGoogle(service.variables["BIGTABLE_EMULATOR_HOST"]) as google:
        google.entry_code = lambda entry: UNAVAILABLE * (random.random() < 0.001)
        os.environ["BIGTABLE_EMULATOR_HOST"] = google.address
        yield
        os.environ |= service.variables


def start_load(home: Path, controller: str = "off") -> subprocess.Popen[bytes]:
    variables = {"ABO_BIGTABLE__CONTROLLER": controller}
    variables["ABO_BIGTABLE__READING_SECONDS"] = str(PERIOD)
    command = [sys.executable, "-m", "benchmarks.loaders", "beam", str(home), STORE]
    return subprocess.Popen(command, env=os.environ | variables, cwd=ROOT, stdout=subprocess.PIPE)


def measured(load: subprocess.Popen[bytes]) -> list[float]:
    """Wait for a load, and return its rows, seconds and CPU seconds."""
    output, _ = load.communicate()
    if load.returncode:
        sys.exit("the load failed")
    return list(map(float, output.split()))


@contextmanager
def looking_up(address: Address, ids: list[str]) -> Iterator[Trial]:
    whole, done = Trial(LOOKUPS, [], 0, 0), threading.Event()

    def look_up() -> None:
        while not done.is_set():
            trial = run_trial(address, ids, "", LOOKUPS, seconds=1)
            whole.latencies += trial.latencies
            whole.failed += trial.failed
            whole.fallbacks += trial.fallbacks

    (thread := threading.Thread(target=look_up)).start()
    try:
        yield whole
    finally:
        done.set()
        thread.join()
        whole.latencies.sort()


@contextmanager
def serving(home: Path) -> Iterator[tuple[Service, Address, list[str]]]:
    """Serve one live generation without a cache, so that every lookup reaches the emulator."""
    settings = Settings(home=home, store=STORE, serve={"port": 0, "workers": 1, "cache_mb": 0})
    with emulator() as service:
        measured(start_load(home))
        with running_server(settings) as address:
            yield service, address, named_run(settings, None).item_ids.to_list()


def latencies(trial: Trial) -> list[str]:
    times = (f"{trial.percentile(share):.1f}" for share in (0.5, 0.99, 1))
    return [f"{len(trial.latencies):,}", *times, str(trial.fallbacks), str(trial.failed)]


LATENCIES = ["Lookups", "p50, ms", "p99", "Slowest", "Fallbacks", "Errors"]


def closed_loop(home: Path) -> None:
    rows = [["Controller", "Rows/s", "Emulator's CPU", *LATENCIES]]
    for controller in ("off", "predictive"):
        with serving(home) as (service, address, ids), monitored(service) as readings:
            with looking_up(address, ids) as trial:
                count, seconds, _ = measured(start_load(home, controller))
                during = [cpu for at, cpu, _ in readings if at > time.time() - seconds]
            cpu = f"{sum(during) / len(during):.0%}"
            rows.append([controller, f"{count / seconds:,.0f}", cpu, *latencies(trial)])
    print_table(f"{LOOKUPS} lookups a second during a load", rows)


def faults(home: Path) -> None:
    rows = [["", *LATENCIES]]
    with serving(home) as (service, address, ids):
        rows.append(["None, at 500 a second", *latencies(run_trial(address, ids, "", 500, 10))])
        with looking_up(address, ids) as trial:
            for seconds in (0.5, 2, 4, 5, 6):
                revision = abo.status(store=STORE).revision
                with start_load(home) as load:
                    wait_until(lambda old=revision: abo.status(store=STORE).revision > old, 60)
                    time.sleep(seconds)
                    load.kill()
        rows.append(["Five loads killed", *latencies(trial)])
        with looking_up(address, ids) as trial, failing_entries(service):
            measured(start_load(home))
        rows.append(["A load with one entry in 1,000 failing", *latencies(trial)])
        with looking_up(address, ids) as trial:
            for number in (signal.SIGCONT, signal.SIGSTOP) * 3 + (signal.SIGCONT,):
                service.process.send_signal(number)
                time.sleep(2)
        rows.append(["Paused three times for 2 s", *latencies(trial)])
        with looking_up(address, ids) as trial:
            service.process.kill()
            time.sleep(5)
        rows.append(["Emulator killed", *latencies(trial)])
    print_table(f"{LOOKUPS} lookups a second under faults", rows)


def loader_cost(home: Path) -> None:
    rates = {}
    for loader in ("beam", "row_by_row"):
        with emulator():
            command = [sys.executable, "-m", "benchmarks.loaders", loader, str(home), STORE]
            count, _, cpu = measured(subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE))
        rates[loader] = count / cpu
    rows = [(name, f"{rate:,.0f}", f"{rates['beam'] / rate:.1f}x") for name, rate in rates.items()]
    print_table(f"Loading {count:,.0f} rows", [("", "Rows per CPU second", "Ratio"), *rows])


if __name__ == "__main__":
    with scratch() as folder:
        run_module("abo", "train", *generated_shop(10**6, 100_000).arguments, "--home", folder)
        for part in (loader_cost, closed_loop, faults):
            part(folder)
