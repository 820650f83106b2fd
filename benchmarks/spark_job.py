"""abo's jobs on Spark, each as a whole process.

python -m benchmarks.spark_job cooccurrence EVENTS HOME
python -m benchmarks.spark_job shuffles EVENTS CATALOG HOME PARTITIONS
"""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from abo_core.settings import Settings
from abo_core.settings.home import Home
from abo_training.engines.spark import SparkEngine
from abo_training.evaluation.backtest import switched_off
from abo_training.jobs.inputs import Inputs, job_name, open_engine
from abo_training.jobs.train import read_events, write_run
from abo_training.jobs.workspace import workspace
from abo_training.models.cooccurrence import Cooccurrence
from abo_training.preparation.cleaning import clean
from abo_training.preparation.products import number_products
from abo_training.preparation.shop import ShopDays


@contextmanager
def on_spark(inputs: Inputs, home: str, **engine: object) -> Iterator[tuple[SparkEngine, Settings]]:
    settings = Settings.model_validate({"home": home, "engine": {"name": "spark", **engine}})
    with (
        workspace(Home(settings.home, settings.retailer), job_name(inputs, settings)) as folders,
        open_engine(inputs, settings, folders) as spark,
    ):
        yield spark, settings


def cooccurrence(events: str, home: str) -> None:
    """Compute each product's 21 best co-occurrences from raw events, as `self_join` does."""
    inputs = Inputs.open(events, None)
    with on_spark(inputs, home) as (engine, settings):
        visits, cleaned = clean(reader := read_events(engine, inputs, settings))
        start = time.perf_counter()
        products, visits = number_products(reader, visits, [], [])
        shop = ShopDays(engine, products, visits, settings.rules).on(cleaned.window.last)
        lists = Cooccurrence(candidates=21, length_damping=0).build(shop, {}, shop.products)
        engine.save({Path(home, "lists"): lists, Path(home, "products"): products.table})
        Path(home, "seconds").write_text(str(time.perf_counter() - start))


def shuffles(events: str, catalog: str, home: str, partitions: str) -> None:
    """Train the product lists, with the defaults of a large shop whatever the input's size."""
    from abo_training.jobs import train as pipeline

    pipeline.LARGE_PRODUCTS = 0
    inputs = Inputs.open(events, catalog)
    with on_spark(inputs, home, partitions=partitions) as (engine, settings):
        settings = switched_off(settings, ("shoppers", "sessions"))
        write_run(engine, inputs, settings, Path(home, "run"))
    Path(home, "shuffles.json").write_text(json.dumps(engine.shuffled))
    Path(home, "broadcasts.json").write_text(json.dumps(engine.broadcast))


if __name__ == "__main__":
    {"cooccurrence": cooccurrence, "shuffles": shuffles}[sys.argv[1]](*sys.argv[2:])
