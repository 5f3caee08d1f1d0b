"""Gathers the rows that some dates need: their own, and a margin of the days on either side."""

import dataclasses
import datetime
import logging
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import AtomicType, DataType, TimestampNTZType

from trajlib.cleaning.dates import UNFILED, Window, folders_for
from trajlib.config.feed import FeedConfig
from trajlib.core.clocks import DAY, EPOCH, US_PER_HOUR, is_near_repeated_hour
from trajlib.core.errors import DataError
from trajlib.core.trips import NO_TIME
from trajlib.feeds.fixes import FeedRules
from trajlib.learning.feeds_past import for_all_dates
from trajlib.spark.feed import formats
from trajlib.spark.feed.filing import DatedFeed, Parts
from trajlib.spark.feed.raw_rows import Parser, RawRows, in_plain_types
from trajlib.spark.feed.rough_times import near_window
from trajlib.spark.session.failures import UnreadableFileError, explained
from trajlib.warehouse.checks.feed import Delivery, Extent

log = logging.getLogger(__name__)

# With these fixed, every pass over the files cuts them alike, and so numbers their rows alike.
SPLITS_FOR = "spark.sql.files.minPartitionNum"
SMALL_BYTES = 1 << 20  # Not worth a look at its times in Java.


@dataclasses.dataclass(frozen=True)
class Feed:
    """A feed that is open, and not read yet."""

    needed: RawRows  # Those that may be near the dates, and those with no usable time.
    parts: Parts
    delivery: Delivery
    text_bytes: int
    kept_types: dict[str, pa.DataType]


def open_feed(
    spark: SparkSession,
    feed: FeedConfig,
    timezone: str,
    window: Window | None,
    unreadable: Mapping[str, str],
) -> Feed:
    """Open a window's files, or all, less the days of files known to be `unreadable`."""
    spark.conf.set(SPLITS_FOR, spark.sparkContext.defaultParallelism)
    count = (window.last - window.first).days + 1 if window else 0
    dates = [window.first + i * DAY for i in range(count)] if window else []
    parts = DatedFeed(spark, feed, unreadable).parts(folders_for(dates))
    sources, unusable, broken = _read_parts(feed, parts)
    if not sources:
        raise DataError(unusable.get(dates[0] if dates else UNFILED) or unusable.popitem()[1])

    rules = FeedRules.of(feed, timezone)
    everything: dict[str, list[DataFrame]] = defaultdict(list)
    needed: dict[str, list[DataFrame]] = defaultdict(list)
    for day, source in sources.items():
        rows = in_plain_types(source.rows.withColumn("filed_day", F.lit((day - EPOCH).days)))
        types = rows.schema.simpleString()
        everything[types].append(rows)
        # A date's own files are read whole, since its run stores their misfiled rows.
        is_thinned = window is not None and day not in dates and source.text_bytes > SMALL_BYTES
        needed[types].append(near_window(rows, rules, window) if window and is_thinned else rows)
    all_rows, needed_rows = (
        RawRows([formats.union(alike) for alike in by_types.values()], rules)
        for by_types in (everything, needed)
    )
    typed = next((sources[day] for day in dates if day in sources), next(iter(sources.values())))
    return Feed(
        needed=needed_rows,
        parts=parts,
        delivery=Delivery(feed.path_for, unusable, broken, partial(_extent, all_rows)),
        text_bytes=sum(source.text_bytes for source in sources.values()),
        kept_types={
            name: _stored_type(typed.rows.schema[f"keep_{i}"].dataType)
            for i, name in enumerate(feed.keep)
        },
    )


def _read_parts(
    feed: FeedConfig, parts: Parts
) -> tuple[dict[datetime.date, formats.Source], dict[datetime.date, str], set[datetime.date]]:
    """Give the days that can be read, why the others cannot, and which of those have files."""
    sources = {}
    unusable = {}
    broken = set()
    for day, part in parts.items():
        try:
            with explained():
                source = part.read()
        except DataError as error:
            if day == UNFILED:
                raise
            log.warning("Going on without the files of %s. %s", day, error)
            unusable[day] = str(error)
            broken.add(day)
            continue
        if source is not None:
            sources[day] = source
            continue
        location = for_all_dates(feed).path if day == UNFILED else feed.path_for(day)
        unusable[day] = f"The feed is empty: there is no file with any rows at {location}."
        if day != UNFILED and location == feed.path:
            unusable[day] += f" It has no partition for {day} (feed.date_partition)."
    return sources, unusable, broken


def _stored_type(kind: DataType) -> pa.DataType:
    # A zoneless timestamp would raise the table's protocol above what every reader knows.
    is_storable = isinstance(kind, AtomicType) and not isinstance(kind, TimestampNTZType)
    return to_arrow_type(kind, timezone="UTC") if is_storable else pa.string()


def in_order_if_need_be(rows: RawRows, window: Window | None) -> RawRows:
    """Look at the rows' order if the feed's clocks go back within the window, or ever."""
    now_us = int(datetime.datetime.now(datetime.UTC).timestamp() * 1e6)
    start_us, end_us = (
        window.needed_us if window else (now_us - 30 * 366 * 24 * US_PER_HOUR, now_us)
    )
    hours_us = np.arange(start_us, end_us, 5 * US_PER_HOUR)
    return (
        rows.with_passes() if is_near_repeated_hour(hours_us, rows.rules.timezone).any() else rows
    )


def past_broken_files[Result](attempt: Callable[[Mapping[str, str]], Result]) -> Result:
    """Try again without each file that turns out to be unreadable, so that other dates can go on.

    Only reading a file to its end shows that it is cut short.
    """
    unreadable: dict[str, str] = {}
    while True:
        try:
            with explained():
                return attempt(unreadable)
        except UnreadableFileError as error:
            if error.file in unreadable:
                raise
            unreadable[error.file] = str(error)


def summarise[Summary](rows: RawRows, summary_of: Callable[[pa.Table], Summary]) -> list[Summary]:
    """Pass over the fixes with no shuffle, and give a summary of each batch of them."""
    task = partial(_summarise_task, rows.parser, summary_of)
    return [pickle.loads(row[0]) for row in rows.stacked().mapInArrow(task, "it binary").collect()]


def _summarise_task(
    parser: Parser, summary_of: Callable[[pa.Table], object], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        summary = summary_of(parser.fixes(pa.Table.from_batches([batch])))
        yield pa.record_batch({"it": [pickle.dumps(summary)]})


def _extent_of(fixes: pa.Table) -> tuple[int, list[int]]:
    time_us = fixes["time_us"].to_numpy()
    time_us = time_us[time_us != NO_TIME]
    return len(fixes), [int(time_us.min()), int(time_us.max())] if len(time_us) else []


def _extent(rows: RawRows) -> Extent:
    parts = summarise(rows, _extent_of)
    ends_us = [end_us for _, ends in parts for end_us in ends]
    total = sum(count for count, _ in parts)
    return Extent(total, min(ends_us, default=None), max(ends_us, default=None))
