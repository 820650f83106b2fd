"""One decayed co-occurrence model as a Spark SQL self-join, the way the paper computes it."""

import os
import sys
import time
from pathlib import Path

from pyspark.sql import SparkSession

# Bots are dropped first, as in abo; otherwise they would make most of the pairs.
CLEANING = """
WITH seen AS (
  SELECT DISTINCT coalesce(user_id, session_id) AS shopper, to_date(timestamp) AS day, item_id
  FROM events
)
SELECT shopper, day, item_id
FROM (SELECT *, count(*) OVER (PARTITION BY shopper, day) AS products FROM seen)
WHERE products BETWEEN 2 AND :most
"""
COUNTING = """
WITH pairs AS (
  SELECT a.item_id, b.item_id AS recommended_id,
    sum(pow(0.5, datediff((SELECT to_date(max(timestamp)) FROM events), a.day) / 21)) AS score
  FROM usual a JOIN usual b ON a.shopper = b.shopper AND a.day = b.day AND a.item_id != b.item_id
  GROUP BY 1, 2
)
SELECT * FROM (
  SELECT *, row_number() OVER (PARTITION BY item_id ORDER BY score DESC) AS rank FROM pairs
) WHERE rank <= 21
"""


def main(events: str, out: str, most_products: str, apart: str = "") -> None:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = (
        SparkSession.builder.master("local[*]")
        .config("spark.driver.memory", "10g")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .getOrCreate()
    )
    spark.read.parquet(events).createOrReplaceTempView("events")
    usual = spark.sql(CLEANING, args={"most": int(most_products)})
    usual.createOrReplaceTempView("usual")
    if apart:  # slower in all, but it tells what the counting alone takes
        usual.cache().count()
    start = time.perf_counter()
    spark.sql(COUNTING).write.parquet(f"{out}/lists")
    Path(out, "seconds").write_text(str(time.perf_counter() - start))
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
