"""Starts Spark, with Delta's SQL where a job needs it."""

import os
import sys
from collections.abc import Mapping

from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from trajlib.core.errors import TrajlibError
from trajlib.spark.session import install

# Results depend on these, so they hold whatever the cluster's defaults are.
REQUIRED = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.csv.parser.columnPruning.enabled": "false",
    "spark.sql.legacy.javaCharsets": "true",
    "spark.sql.legacy.parquet.nanosAsLong": "true",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",
    "spark.sql.sources.partitionOverwriteMode": "static",
    "spark.sql.execution.arrow.pyspark.validateSchema.enabled": "true",
}
DEFAULTS = {
    "spark.app.name": "trajlib",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.shuffle.partitions": "8",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "20000",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    # Spark would start a task for each of a feed's files, just to list it.
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "8",
}
LOCAL_DEFAULTS = {
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
}
EXTENSIONS = "spark.sql.extensions"
CATALOG = "spark.sql.catalog.spark_catalog"
DELTA_EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"
DELTA_CATALOG = "org.apache.spark.sql.delta.catalog.DeltaCatalog"
NEEDED_CLASSES = ("org.apache.spark.sql.delta.DeltaLog", "io.delta.storage.LogStore")


def submitted_settings() -> dict[str, str]:
    """Join the JVM that `spark-submit` started, or start one, and give the settings that it has."""
    if "PYSPARK_GATEWAY_PORT" not in os.environ and SparkContext._gateway is None:
        install.find_java()
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    SparkContext._ensure_initialized()
    assert SparkContext._jvm is not None
    install.check_java(SparkContext._jvm.System.getProperty("java.specification.version"))
    return dict(SparkConf().getAll())


def start_spark(settings: Mapping[str, str | bool], *, with_delta: bool = True) -> SparkSession:
    """Give the session, which is in local mode unless it was submitted elsewhere."""
    submitted = submitted_settings()
    defaults = DEFAULTS | (LOCAL_DEFAULTS if _is_local(submitted.get("spark.master")) else {})
    unset = {key: value for key, value in defaults.items() if key not in submitted}
    # Python's launcher turns this bar on as if the user had, and it would garble our own lines.
    unset["spark.ui.showConsoleProgress"] = "false"
    for_delta = {}
    if with_delta:
        check_delta_jars()
        for_delta = delta_settings({**submitted, **settings})
    return SparkSession.builder.config(
        map={**unset, **settings, **for_delta, **REQUIRED}
    ).getOrCreate()


def delta_settings(given: Mapping[str, str | bool]) -> dict[str, str]:
    """Add Delta's SQL to whatever extensions and catalog a cluster has of its own."""
    if is_databricks():
        return {}
    extensions = [*str(given.get(EXTENSIONS, "")).replace(" ", "").split(","), DELTA_EXTENSION]
    return {
        EXTENSIONS: ",".join(dict.fromkeys(filter(None, extensions))),
        CATALOG: str(given.get(CATALOG, DELTA_CATALOG)),
    }


def is_databricks() -> bool:
    """Tell whether this is Databricks, which has a Delta of its own under other names."""
    return "DATABRICKS_RUNTIME_VERSION" in os.environ


def is_local(spark: SparkSession) -> bool:
    """Tell whether the driver runs the tasks itself."""
    return _is_local(spark.sparkContext.master)


def _is_local(master: str | None) -> bool:
    return (master or "local").partition("[")[0] == "local"


def check_delta_jars() -> None:
    """Say how to get Delta's jars, if Spark lacks them."""
    if is_databricks():
        return
    jvm = SparkContext._jvm
    assert jvm is not None
    loader = jvm.Thread.currentThread().getContextClassLoader()
    try:
        for name in NEEDED_CLASSES:
            loader.loadClass(name)
    except Py4JError:
        jars = os.path.realpath(f"{jvm.System.getenv('SPARK_HOME')}/jars")
        is_ours = jars == os.path.realpath(install.PIP_SPARK_HOME / "jars")
        command = "trajlib setup" if is_ours else f"trajlib setup --jars-into {jars}"
        raise TrajlibError(f"Spark lacks the jars of Delta. Run: {command}") from None
