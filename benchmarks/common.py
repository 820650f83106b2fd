"""What the benchmarks share: their data, and timing whole processes."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from abo_core.settings import Settings
from abo_training.jobs.inputs import Inputs
from abo_training.jobs.train import prepare, read_events
from abo_training.preparation.shop import Shop, ShopDays
from abo_training.sources import Source

T = TypeVar("T")

ROOT = Path(__file__).parent.parent
REAL_DATA = Path(os.environ.get("ABO_DATA", ROOT.parent / "shared" / "data"))
REAL_SHOPS = ("bol_clicks", "hm_fashion", "online_retail")
TEN_MILLION = 10_000_000, 500_000  # events and products
BOT_LIMIT = 50  # what abo chooses on the generated shops
WORK = Path(os.environ.get("ABO_BENCH_DIR", ROOT / ".bench"))


@dataclass(frozen=True)
class Files:
    name: str
    events: Path
    catalog: Path | None

    @property
    def arguments(self) -> list[str | Path]:
        return ["--events", self.events, *(["--catalog", self.catalog] if self.catalog else [])]


def real_shop(name: str) -> Files | None:
    folder = REAL_DATA / name
    if not folder.exists():
        print(f"skipped {name}: not in {REAL_DATA}; set ABO_DATA")
        return None
    catalog = folder / "catalog.parquet"
    return Files(name, folder / "train.parquet", catalog if catalog.exists() else None)


def generated_shop(events: int, products: int, seed: int = 0) -> Files:
    folder = WORK / f"shop-{events}-{products}-{seed}"
    if not (folder / "done").exists():
        call = f"from benchmarks.generate import *; generate(Path({str(folder)!r}), {events}, "
        # In its own process, or its memory would count towards the next measurement.
        subprocess.run([sys.executable, "-c", f"{call}{products}, {seed})"], check=True, cwd=ROOT)
        (folder / "done").touch()
    name = f"{events:,} events, {products:,} products"
    return Files(name, folder / "events", folder / "catalog.parquet")


@contextmanager
def scratch() -> Iterator[Path]:
    WORK.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        yield Path(folder)


def prepared_shop(events: Source, catalog: Source | None) -> Shop:
    """Return the prepared data that the models read, in memory."""
    with scratch() as home:
        settings = Settings.model_validate({"home": home, "engine": {"partitions": 1}})
        inputs = Inputs.open(events, catalog)
        engine = inputs.engine(settings, home)
        visits, cleaned, products = prepare(read_events(engine, inputs, settings), inputs)
    return ShopDays(engine, products, visits, settings.rules).on(cleaned.window.last)


def timed(work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """Return the seconds of the fastest repeat, and the work's result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def run_module(module: str, *arguments: Any) -> tuple[float, float]:
    """Run a module in a new Python process, and return its seconds and peak resident gigabytes."""
    # A small parent in between, because a child's peak starts at its parent's size.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter(); "
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", measure, sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    if done.returncode:
        sys.exit(done.stderr)
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def print_table(title: str, rows: Sequence[Sequence[object]]) -> None:
    """Print a table as Markdown."""
    header, *body = rows
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *body):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
