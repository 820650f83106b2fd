"""The engine for a cluster. `docs/spark.md` says how it works."""

from abo_training.engines.spark.engine import SparkEngine
from abo_training.engines.spark.session import spark_context

__all__ = ["SparkEngine", "spark_context"]
