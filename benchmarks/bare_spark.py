"""Spark's own fixed cost: one trivial `mapInArrow`. small_night.py runs it."""

from pyspark.sql import SparkSession

if __name__ == "__main__":
    spark = SparkSession.builder.config("spark.ui.enabled", "false").getOrCreate()
    spark.range(10, numPartitions=1).mapInArrow(lambda batches: batches, "id long").collect()
