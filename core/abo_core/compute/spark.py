"""Starting Spark, or joining the session that is already there."""

import os
import shutil
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pyspark import SparkConf, SparkContext

from abo_core.errors import AboError

_ON_THIS_MACHINE = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
}


@contextmanager
def spark_context(properties: Mapping[str, str]) -> Iterator[SparkContext]:
    """Yield a Spark context, and stop it afterwards unless it was already running."""
    running = SparkContext._active_spark_context
    context = running or _start(properties)
    # Each task is a process, which would otherwise start a thread for every core of its machine.
    context.environment["POLARS_MAX_THREADS"] = context.getConf().get("spark.task.cpus", "1")
    context.environment["POLARS_THP"] = "1"
    try:
        yield context
    finally:
        if not running:
            context.stop()


def _start(properties: Mapping[str, str]) -> SparkContext:
    defaults = {"spark.app.name": "abo", "spark.ui.showConsoleProgress": "false"}
    if "PYSPARK_GATEWAY_PORT" not in os.environ:  # which spark-submit sets
        if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
            raise AboError("--engine spark needs Java 17 or later: install it, or set JAVA_HOME")
        elsewhere = (
            "--master" in os.environ.get("PYSPARK_SUBMIT_ARGS", "") or "MASTER" in os.environ
        )
        if properties.get("spark.master", "" if elsewhere else "local").startswith("local"):
            defaults |= _ON_THIS_MACHINE
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    conf = SparkConf()
    for name, value in defaults.items():
        conf.setIfMissing(name, value)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*pandas", FutureWarning)  # which is not used
        return SparkContext(conf=conf.setAll(list(properties.items())))
