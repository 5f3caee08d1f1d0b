"""Cleans a whole feed into one row for each trip, for learning and evaluation."""

import datetime
import pickle
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trajlib.cleaning.dates import Window
from trajlib.config.city import Config
from trajlib.config.feed import FeedConfig
from trajlib.core import packed
from trajlib.core.columns import with_columns
from trajlib.fleet.areas import read_polygons
from trajlib.fleet.trip_finding import TripRules, find_trips
from trajlib.spark.feed.opening import in_order_if_need_be, open_feed, past_broken_files
from trajlib.spark.feed.raw_rows import Parser, partitions_for
from trajlib.spark.stages.udfs import map_partitions
from trajlib.warehouse.checks.feed import check_whole_feed
from trajlib.warehouse.figures import Figures, Report
from trajlib.warehouse.rejects import reject_rows


def trip_rules(config: Config, feed: FeedConfig) -> TripRules:
    """Take from a config what makes trips of one of its feeds' fixes."""
    service_area = read_polygons(config.service_area)
    return TripRules(config.cleaning.rules, config.timezone, "trip" in feed.ids, service_area)


def read_all_trips(
    spark: SparkSession,
    config: Config,
    source: FeedConfig,
    cleanup: ExitStack,
    days: Sequence[datetime.date] = (),
) -> tuple[DataFrame, Counter[str]]:
    """Give a feed's trips and its counts of rejects, refusing a broken feed.

    With `days`, only their files are read, and a day with a broken file is passed over.
    """
    window = Window(days[0], days[-1], config.timezone) if days else None
    return past_broken_files(partial(_read_trips, spark, config, source, cleanup, window))


def _read_trips(
    spark: SparkSession,
    config: Config,
    source: FeedConfig,
    cleanup: ExitStack,
    window: Window | None,
    unreadable: Mapping[str, str],
) -> tuple[DataFrame, Counter[str]]:
    feed = open_feed(spark, source, config.timezone, window, unreadable)
    rows = in_order_if_need_be(feed.needed, window)
    cores = spark.sparkContext.defaultParallelism
    partitions = config.partitions or max(partitions_for(feed.text_bytes, cores), cores)
    fields = [*packed.context_fields(source.keep), *packed.FIX_FIELDS, ("figures", pa.binary())]
    task = partial(_clean_task, rows.parser, trip_rules(config, source))
    cleaned = map_partitions(rows.shuffled(partitions), task, pa.schema(fields))
    # Each action would otherwise run the UDF again. What an executor loses is made anew.
    cleaned = cleaned.persist(StorageLevel.DISK_ONLY)
    cleanup.callback(cleaned.unpersist)
    total = Figures()
    for (figures,) in cleaned.select("figures").dropna().collect():
        total.update(pickle.loads(figures))
    trips = cleaned.where(F.col("figures").isNull()).drop("figures")
    return trips, check_whole_feed(config.checks, total)


def _clean_task(parser: Parser, rules: TripRules, rows: pa.Table) -> Iterator[pa.Table]:
    fixes = parser.fixes(rows)
    found = find_trips(fixes, rules)
    trips, facts, _ = found.batch
    report = Report()
    report.add_rejects(reject_rows(fixes, found, np.flatnonzero(found.reason), ()))
    figures = Figures(totals=Counter(fixes_used=len(trips.time_us)))
    for dates_own in report.dates.values():
        figures.update(dates_own)
    made = with_columns(facts, **packed.pack_trips(trips))
    parts = [made, pa.table({"figures": [pickle.dumps(figures)]})]
    yield pa.concat_tables(parts, promote_options="default")
