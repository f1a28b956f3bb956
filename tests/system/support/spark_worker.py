"""Answers the queries of spark.py, a line of JSON each. The argument is the folder of Delta's jars."""

import json
import os
import sys

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Java prints to standard output too
    settings = {
        "spark.driver.extraClassPath": f"{sys.argv[1]}/*",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.ui.enabled": "false",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
        "spark.databricks.delta.snapshotPartitions": "1",
    }
    spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    for line in sys.stdin:
        request = json.loads(line)
        try:
            spark.read.format("delta").load(request["table"]).createOrReplaceTempView("t")
            result = spark.sql(request["query"])
            plain_names = [f"c{number}" for number in range(len(result.columns))]
            result.toDF(*plain_names).write.parquet(request["result"], mode="overwrite")
            reply = {"columns": result.columns}
        except (PySparkException, Py4JError) as error:
            reply = {"error": str(error)[:3000]}
        print(json.dumps(reply), file=replies, flush=True)
    spark.stop()


if __name__ == "__main__":
    main()
