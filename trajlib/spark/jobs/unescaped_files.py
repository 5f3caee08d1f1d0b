"""Clears dates that Spark's own writer stored for a city with letters outside ASCII.

Only Spark can remove such files from a table. What replaces them has no such paths.
"""

import datetime
from collections.abc import Sequence

from pyspark.sql import SparkSession
from pyspark.sql import functions as F
lazy from delta import DeltaTable

from trajlib.core.delta import live_files, open_delta
from trajlib.core.storage import for_spark


def clear_dates(
    spark: SparkSession, location: str, city: str, dates: Sequence[datetime.date]
) -> None:
    """Delete a city's dates from a table, if they may lie in such files."""
    stored = open_delta(location) if dates and not city.isascii() else None
    files = live_files(stored) if stored else []
    found = {file.date for file in files if file.city == city and file.needs_spark_to_remove}
    if not found & {*dates, None}:
        return
    is_replaced = F.col("date").isin(list(dates))
    if None in found:
        is_replaced |= F.col("date").isNull() & F.col("filed_date").isin(list(dates))
    DeltaTable.forPath(spark, for_spark(location)).delete((F.col("city") == city) & is_replaced)
