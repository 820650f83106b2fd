"""The engine for a cluster. `docs/spark.md` says how it works."""

from abo_core.compute.spark import spark_context
from abo_training.engines.spark.engine import SparkEngine

__all__ = ["SparkEngine", "spark_context"]
