"""The Spark engine: its speed, its shuffles, and its lists beside the local engine's."""

import json

import polars as pl

import abo
from abo_core.domain.names import PLACEMENTS
from benchmarks.common import (
    BOT_LIMIT,
    REAL_SHOPS,
    TEN_MILLION,
    generated_shop,
    print_table,
    real_shop,
    run_module,
    scratch,
)

# Events, products and partitions.
SHUFFLED = (10**6, 50_000, 16), (10**6, 50_000, 48), (*TEN_MILLION, 16), (5 * 10**7, 2_500_000, 16)


def spark_speed() -> None:
    files = generated_shop(*TEN_MILLION)
    with scratch() as folder:
        ours, _ = run_module("benchmarks.spark_job", "cooccurrence", files.events, folder / "a")
        theirs, _ = run_module("benchmarks.self_join", files.events, folder / "b", BOT_LIMIT)
        run_module("benchmarks.self_join", files.events, folder / "c", BOT_LIMIT, "apart")
        counting = [float((folder / name / "seconds").read_text()) for name in "ac"]
    rows = [
        (name, f"{abo_seconds:.1f}", f"{other:.1f}", f"{other / abo_seconds:.1f}x")
        for name, abo_seconds, other in (
            ("From cleaned events", *counting),
            ("Whole process", ours, theirs),
        )
    ]
    print_table(f"Co-occurrence on Spark, {files.name}", [("", "abo", "Self-join", "Ratio"), *rows])


def spark_shuffles() -> None:
    rows = [
        (
            "",
            "Partitions",
            "Seconds",
            "Shuffled, GB",
            "Broadcast, GB",
            "Largest partition, MB",
            "Of its mean",
        )
    ]
    for events, products, partitions in SHUFFLED:
        files = generated_shop(events, products)
        with scratch() as home:
            words = "shuffles", files.events, files.catalog, home, partitions
            seconds, _ = run_module("benchmarks.spark_job", *words)
            shuffles = json.loads((home / "shuffles.json").read_text())
            broadcast = sum(json.loads((home / "broadcasts.json").read_text()).values())
        name = max(shuffles, key=lambda name: max(shuffles[name]))
        total, largest = sum(map(sum, shuffles.values())), max(shuffles[name])
        skew = f"{largest * partitions / sum(shuffles[name]):.2f}x, in {name.partition('-')[0]}"
        figures = f"{seconds:.0f}", f"{total / 1e9:.2f}", f"{broadcast / 1e9:.2f}"
        rows.append((files.name, str(partitions), *figures, f"{largest / 1e6:.0f}", skew))
    print_table("A whole training on Spark", rows)


def spark_lists() -> None:
    rows = [("", "Seconds", "Rows", "Rows that differ")]
    for files in filter(None, map(real_shop, REAL_SHOPS)):
        with scratch() as folder:
            config = folder / "abo.toml"
            config.write_text(
                'engine.partitions = 4\nengine.spark."spark.master" = "local-cluster[2,1,2048]"'
            )
            on_spark = "--engine", "spark", "--config", config, "--home", folder / "spark"
            seconds, _ = run_module("abo", "train", *files.arguments, *on_spark)
            run_module("abo", "train", *files.arguments, "--home", folder / "local")
            ours, theirs = (
                pl.concat(
                    abo.export(home=folder / home, placement=name).with_columns(of=pl.lit(name))
                    for name in PLACEMENTS
                )
                for home in ("spark", "local")
            )
        same = ours.join(theirs, on=ours.columns, how="semi").height
        most = max(ours.height, theirs.height)
        rows.append((files.name, f"{seconds:.0f}", f"{most:,}", f"{most - same:,}"))
    print_table("Two executors beside the local engine", rows)
