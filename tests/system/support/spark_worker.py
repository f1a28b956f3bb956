"""Answers the requests of spark.py, a line of JSON each. The argument is the folder of further jars."""

import json
import os
import sys

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession


def answer(spark: SparkSession, request: dict) -> list[str]:
    """Writes the statement's result as Parquet, and returns the names of its columns."""
    if request.get("settings"):
        spark = spark.newSession()
        for key, value in request["settings"].items():
            spark.conf.set(key, value)
    if "table" in request:
        spark.read.format(request["format"]).load(request["table"]).createOrReplaceTempView("t")
    result = spark.sql(request["statement"])
    if result.columns:
        plain_names = [f"c{number}" for number in range(len(result.columns))]
        result.toDF(*plain_names).write.parquet(request["result"], mode="overwrite")
    return result.columns


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Java prints to standard output too
    settings = {
        "spark.driver.extraClassPath": f"{sys.argv[1]}/*",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.ui.enabled": "false",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension,"
        "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        # Iceberg opens a path through this catalog, and would otherwise make it one of Hive's.
        "spark.sql.catalog.default_iceberg": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.default_iceberg.type": "hadoop",
        "spark.sql.catalog.default_iceberg.warehouse": "file:///nowhere",
        "spark.sql.catalog.default_iceberg.cache-enabled": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": "2",  # VACUUM makes this many tasks
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
        "spark.databricks.delta.snapshotPartitions": "1",
    }
    spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    for line in sys.stdin:
        try:
            reply = {"columns": answer(spark, json.loads(line))}
        except (PySparkException, Py4JError) as error:
            reply = {"error": str(error)[:3000]}
        print(json.dumps(reply), file=replies, flush=True)
    spark.stop()


if __name__ == "__main__":
    main()
