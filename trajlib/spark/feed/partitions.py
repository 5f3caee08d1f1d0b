"""Finds the day of a partition, so that a partitioned feed is read as one filed by `{date}` is."""

from pyspark.sql import Column
from pyspark.sql import functions as F

from trajlib.config.feed import FeedConfig
from trajlib.core.delta import open_delta
from trajlib.feeds.path_dates import select_partition_columns


def day_of_row(feed: FeedConfig, location: str) -> Column | None:
    """Give the day of a Delta table's rows, if it is partitioned by day."""
    stored = open_delta(location)
    columns = stored.metadata().partition_columns if stored else []
    if not (parts := select_partition_columns(feed.date_partition, map(str.lower, columns))):
        return None
    text = F.concat_ws("-", *(F.col(f"`{name}`").cast("string") for name in parts))
    text = F.regexp_replace(text, r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3")
    # Spark's cast would take a month for its first day.
    return F.when(text.rlike(r"^\d{4}-\d\d?-\d\d?$"), text.try_cast("date"))
