"""Drops rows that are plainly far from a run's dates, before they are shuffled.

This only saves work. A row whose time Spark cannot place goes on to `trajlib.feeds.times`.
"""

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, TimestampNTZType, TimestampType

from trajlib.cleaning.dates import Window
from trajlib.core.clocks import US_PER_DAY, US_PER_HOUR, utc_offsets_us
from trajlib.core.time_formats import US_PER_UNIT
from trajlib.core.trips import EARLIEST_US, LATEST_US
from trajlib.feeds.fixes import FeedRules
from trajlib.feeds.times import EPOCH_RANGES

# The letters of a pattern that Spark is sure to read as we do.
PLAIN_LETTERS = set("yMdHhmsSaXxZ")
SHORTEST_PAIR = len("[1,2],")


def near_window(rows: DataFrame, rules: FeedRules, window: Window) -> DataFrame:
    """Keep every row that the window needs, and as few others as can be told cheaply."""
    if "date" in rows.columns or (rough_us := _rough_us(rows, rules.time_format)) is None:
        return rows
    start_us, end_us = window.needed_us
    # Spark reads a local time as if it were in UTC.
    offsets_us = [0, *utc_offsets_us(np.array([start_us, end_us]), rules.timezone).tolist()]
    start_us += min(offsets_us) - US_PER_HOUR
    end_us += max(offsets_us) + US_PER_HOUR
    lasts_us = F.lit(0)
    if rules.polyline_step_us:
        pairs = F.octet_length("polyline").cast("long") / SHORTEST_PAIR
        lasts_us = F.coalesce(pairs * rules.polyline_step_us, lasts_us)
    # Spark would copy any other expression into each test, and parse each time four times over.
    rows = rows.withColumn("rough_us", F.when(F.spark_partition_id() >= 0, rough_us))
    time_us = F.col("rough_us")
    is_far = (time_us > end_us) | (time_us + lasts_us < start_us)
    is_usable = time_us.between(EARLIEST_US + US_PER_HOUR * 24, LATEST_US - US_PER_HOUR * 24)
    is_dropped = F.when(is_usable, is_far & F.col("malformed").isNull())
    return rows.where(~F.coalesce(is_dropped, F.lit(False))).drop("rough_us")


def _rough_us(rows: DataFrame, time_format: str) -> Column | None:
    time = F.col("time")
    kind = rows.schema["time"].dataType
    if isinstance(kind, TimestampType | TimestampNTZType):
        return F.unix_micros(time.cast("timestamp"))
    number = time.try_cast("double")
    if isinstance(kind, StringType):  # A spreadsheet's rounding is not a time.
        number = F.when(~time.contains("+"), number)
    if time_format in US_PER_UNIT:
        return (number * US_PER_UNIT[time_format]).try_cast("long")
    if time_format != "auto":
        letters = set(filter(str.isalpha, "".join(time_format.split("'")[::2])))
        if not letters <= PLAIN_LETTERS:
            return None
        return F.unix_micros(F.try_to_timestamp(time.cast("string"), F.lit(time_format)))
    epoch_us = F.coalesce(
        *(
            F.when(number.between(*bounds), number * US_PER_UNIT[name])
            for name, bounds in EPOCH_RANGES.items()
        )
    ).cast("long")
    if not isinstance(kind, StringType):
        return epoch_us
    # Spark's cast would take "2014" for a time, and CST for Chicago's in China.
    last = F.right(time, F.lit(1))
    is_iso = time.contains(":") & (last.between("0", "9") | (last == "Z"))
    is_iso &= F.substring(time, 5, 1) == "-"
    # The hour of a time of day is precise enough, given the margin in `near_window`.
    is_time_of_day = F.substring(time, 3, 1) == ":"
    filed_us = F.col("filed_day").cast("long") * US_PER_DAY
    time_of_day_us = filed_us + F.substring(time, 1, 2).try_cast("long") * US_PER_HOUR
    return (
        F.when(is_iso, F.unix_micros(time.try_cast("timestamp")))
        .when(is_time_of_day & ~time.rlike("[-+A-Za-z]"), time_of_day_us)
        .otherwise(epoch_us)
    )
