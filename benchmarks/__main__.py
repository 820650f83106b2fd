"""Time abo beside its peers, in one run. `docs/benchmarks.md` has the method and the figures."""

import argparse
import shutil
import subprocess
import sys

import polars as pl

from benchmarks import (
    builds,
    console,
    factors,
    fleet,
    interfaces,
    kernels,
    large_catalog,
    live,
    safeguards,
    servers,
    sessions,
    shoppers,
    signals,
    simulation,
    spark,
    tracking,
)
from benchmarks.common import (
    BOT_LIMIT,
    REAL_SHOPS,
    ROOT,
    TEN_MILLION,
    Files,
    generated_shop,
    print_table,
    real_shop,
    run_module,
    scratch,
)
from benchmarks.reading import reading

HUNDRED_MILLION = 100_000_000, 2_000_000


def build(files: Files) -> tuple[float, float]:
    with scratch() as home:
        return run_module("abo", "build", *files.arguments, "--home", home)


def small() -> None:
    shop = generated_shop(20_000, 300)
    with scratch() as folder:
        files = Files("1,000 events in CSV", folder / "events.csv", folder / "catalog.csv")
        pl.read_parquet(shop.events).head(1000).write_csv(files.events)
        pl.read_parquet(shop.catalog or "").write_csv(files.catalog)
        commands = {
            "abo --help": ["--help"],
            f"abo build, {files.name}": ["build", *files.arguments, "--home", folder],
            "abo show": ["show", pl.read_csv(files.events)["item_id"][0], "--home", folder],
            "abo show, with suggestions": ["show", "unknown", "--home", folder],
            "abo status": ["status", "--home", folder],
        }
        rows = [
            (name, f"{sorted(run_module('abo', *words)[0] for _ in range(5))[2]:.2f}")
            for name, words in commands.items()
        ]
    print_table("Small jobs, the median of five", [("", "Seconds"), *rows])


def cooccurrence() -> None:
    kernels.cooccurrence(generated_shop(*TEN_MILLION))


def real() -> None:
    rows = [("", "Seconds", "Peak GB")]
    for files in filter(None, map(real_shop, REAL_SHOPS)):
        seconds, peak = build(files)
        rows.append((f"abo build, {files.name}", f"{seconds:.1f}", f"{peak:.1f}"))
        if files.name == "hm_fashion":
            alone = kernels.text(files)["similaripy"]
            rows.append(("similaripy, its text similarity alone", f"{alone:.1f}", ""))
    print_table("Whole builds on real shops", rows)


def large() -> None:
    files = generated_shop(*TEN_MILLION)
    ours, peak = build(files)
    rows = [("", "Seconds", "Of abo's time", "Peak GB")]
    rows.append(("abo build", f"{ours:.1f}", "1.0x", f"{peak:.1f}"))
    if shutil.which("java"):
        with scratch() as folder:
            theirs, _ = run_module("benchmarks.self_join", files.events, folder / "out", BOT_LIMIT)
        rows.append(
            ("Spark SQL self-join, one model", f"{theirs:.1f}", f"{theirs / ours:.1f}x", "")
        )
    else:
        print("skipped the Spark self-join: no Java")
    print_table(files.name, rows)


def huge() -> None:
    shops = generated_shop(*TEN_MILLION), generated_shop(*HUNDRED_MILLION)
    runs = [build(files) for files in shops]
    rows = [
        (files.name, f"{seconds:.1f}", f"{seconds / runs[0][0]:.1f}x", f"{peak:.1f}")
        for files, (seconds, peak) in zip(shops, runs, strict=True)
    ]
    print_table("Ten times the events", [("abo build", "Seconds", "Ratio", "Peak GB"), *rows])


def lookups() -> None:
    files = generated_shop(*TEN_MILLION)
    with scratch() as home:
        run_module("abo", "build", *files.arguments, "--home", home)
        print(f"\nLookups on {files.name}\n", flush=True)
        command = [sys.executable, "-m", "benchmarks.lookups", "--home", str(home)]
        subprocess.run(command, check=True, cwd=ROOT)


def bigtable() -> None:
    """Run the Bigtable benchmark in a new process, which finds the emulator by its variables."""
    subprocess.run([sys.executable, "-m", "benchmarks.bigtable"], check=True, cwd=ROOT)


USUAL = {part.__name__: part for part in (small, reading, cooccurrence, real, large, lookups)}
SLOW = {
    "builds": builds.main,
    "huge": huge,
    "interfaces": interfaces.main,
    "console": console.main,
    "servers": servers.main,
    "sessions": sessions.main,
    "shoppers": shoppers.main,
    "tracking": tracking.main,
    "live": live.main,
    **{part.__name__: part for part in (factors.bpr, factors.warm, factors.factor_gains)},
    "fleet": fleet.main,
    "large_catalog": large_catalog.main,
    **{part.__name__: part for part in (safeguards.daily_readings, safeguards.daily_builds)},
    "signals": signals.main,
    "simulation": simulation.main,
    **{
        part.__name__: part for part in (spark.spark_speed, spark.spark_shuffles, spark.spark_lists)
    },
    "bigtable": bigtable,
}


def main() -> None:
    parts = USUAL | SLOW
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default the first six")
    chosen = parser.parse_args().parts or USUAL
    if unknown := set(chosen) - set(parts):
        parser.error(f"no such part: {min(unknown)}")
    with scratch() as home:  # compiles the kernels, if this is the first run
        run_module("abo", "demo", "--no-serve", "--home", home)
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
