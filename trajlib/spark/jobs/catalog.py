"""Registers the tables by name, for a config that has a `catalog`."""

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from trajlib.core import tables
from trajlib.core.errors import ConfigError
from trajlib.core.storage import for_spark
from trajlib.warehouse.delta import table_location


def _quoted(schema: str) -> str:
    return ".".join(f"`{part}`" for part in schema.split("."))


def make_schema(spark: SparkSession, schema: str) -> None:
    """Make the schema, before there is any work to lose."""
    try:
        spark.sql(f"CREATE SCHEMA IF NOT EXISTS {_quoted(schema)}")
    except PySparkException as error:
        raise ConfigError(f"Cannot use the catalog {schema}: {error}") from None


def register_tables(spark: SparkSession, schema: str, warehouse: str) -> None:
    """Name each table that has no name yet."""
    for table in tables.WAREHOUSE:
        location = for_spark(table_location(warehouse, table))
        literal = location.replace("\\", "\\\\").replace("'", "\\'")
        spark.sql(
            f"CREATE TABLE IF NOT EXISTS {_quoted(schema)}.{table} USING delta LOCATION '{literal}'"
        )
