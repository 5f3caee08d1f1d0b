"""Opens the warehouse for analysts, as Spark views."""

from typing import Any, cast

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import arrow_udf

from trajlib.core import tables
from trajlib.core.storage import for_spark
from trajlib.spark.session.failures import explained
from trajlib.spark.session.start import start_spark
from trajlib.warehouse.delta import table_location
from trajlib.warehouse.snapshot import Date, Source, open_all_tables, select
lazy from trajlib.warehouse.export import points_as_wkb


def open_warehouse(
    source: Source,
    spark: SparkSession | None = None,
    *,
    date: Date | None = None,
    until: Date | None = None,
) -> SparkSession:
    """Make a temporary view of each table as it is now, and give the session that has them.

    `points`, `trips`, `stays`, `map_issues`, `edges` and `edge_speeds` have a `geometry` as WKB in
    WGS84, and the last also its edge's `name` and `highway`. For spatial SQL, use `open_sedona`.

    Parameters
    ----------
    source
        A city's config file, for that city's rows; or the warehouse's folder, for every city's.
    spark
        A session with Delta. By default the active one, or else a new local one.
    date, until
        One date, or the ends of a range. By default, all.
    """
    selection, config = select(source, date, until)
    opened = open_all_tables(selection)
    spark = spark or SparkSession.getActiveSession() or start_spark(config.spark if config else {})
    views: dict[str, DataFrame] = {}
    with explained():
        for name, stored in opened.items():
            reader = spark.read.format("delta").option("versionAsOf", stored.version())
            views[name] = reader.load(for_spark(table_location(selection.warehouse, name)))
    for name in views.keys() & tables.OF_PLACES:
        as_wkb = cast(Any, arrow_udf)(_as_wkb, "binary")
        views[name] = views[name].withColumn("geometry", as_wkb("lon", "lat"))
    if {"edge_speeds", "edges"} <= views.keys():
        key = ["network_id", "edge_id"]
        roads = views["edges"].select(*key, "name", "highway", "geometry")
        views["edge_speeds"] = views["edge_speeds"].join(roads, key, "left")
    for name, rows in views.items():
        for test in selection.row_filter(F.col) if "date" in rows.columns else ():
            rows = rows.where(test)
        rows.createOrReplaceTempView(name)
    return spark


def _as_wkb(lon: pa.Array, lat: pa.Array) -> pa.Array:
    return points_as_wkb(lon, lat)
