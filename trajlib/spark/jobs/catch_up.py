"""Finds the dates that `--catch-up` must run, reading the feed where its files have changed."""

import datetime
import logging
from collections import Counter
from collections.abc import Mapping
from functools import partial

import pyarrow as pa
from pyspark.sql import SparkSession

from trajlib.cleaning.dates import UNFILED, HourlyDigests, Window, folders_for, select_needed
from trajlib.config.city import Config
from trajlib.core.errors import DataError
from trajlib.spark.feed.filing import DatedFeed, input_files
from trajlib.spark.feed.opening import in_order_if_need_be, open_feed, past_broken_files, summarise
from trajlib.spark.jobs.job_session import session_for
from trajlib.spark.jobs.nightly import consecutive, input_settings
from trajlib.spark.session.failures import explained
from trajlib.warehouse import ledger, outstanding
from trajlib.warehouse.data_files import Destination
from trajlib.warehouse.outstanding import Dates
from trajlib.warehouse.writer import Writer

log = logging.getLogger(__name__)


def dates_due(config: Config, first: datetime.date | None, last: datetime.date) -> Dates:
    """List the dates that are missing, unfinished, or no longer what the feed holds."""
    latest = ledger.latest_by_date(config.warehouse, config.city)
    in_scope = outstanding.dates_in_scope(latest, first, last)
    with explained():
        spark = session_for(config, last)
        parts = DatedFeed(spark, config.feed, {}).parts(folders_for(in_scope))
    settings = input_settings(config)
    files = {date: input_files(parts, date, settings) for date in in_scope}
    due, doubtful = outstanding.backlog(latest, files, first, last)
    # An earlier release recorded no fingerprint, so only the files' times can tell.
    due += [
        date
        for date in in_scope
        if date in parts and date not in due and (run := latest.get(date))
        if ledger.is_whole(run) and run["input_fingerprint"] is None
        if parts[date].modified_ns / 1e9 > run["started_at"].timestamp()
    ]
    # Each look at a feed that is not filed by date reads all of it.
    is_filed = not (UNFILED in parts and parts[UNFILED].listing)
    for dates in filter(None, consecutive(doubtful) if is_filed else [doubtful]):
        log.info("Looking for changes in the fixes from %s to %s", dates[0], dates[-1])
        changed = _changed(spark, config, dates, latest)
        due += changed
        if same := [date for date in dates if date in latest and date not in changed]:
            writer = Writer(Destination(config.warehouse, config.city, "catch-up"))
            writer.note_input_files([latest[d] for d in same], [files[d] or "" for d in same])
    return sorted(due)


def _changed(
    spark: SparkSession, config: Config, dates: Dates, latest: Mapping[datetime.date, ledger.RunRow]
) -> Dates:
    window = Window(dates[0], dates[-1], config.timezone, config.cleaning.off_duty_s)

    def scan(unreadable: Mapping[str, str]) -> tuple[list[HourlyDigests], set[datetime.date]]:
        feed = open_feed(spark, config.feed, config.timezone, window, unreadable)
        rows = in_order_if_need_be(feed.needed, window)
        return summarise(rows, partial(_digests_of, window)), feed.delivery.broken

    try:
        batches, broken = past_broken_files(scan)
    except DataError:
        return dates  # Their run will say why the feed cannot be read.
    digests = HourlyDigests(Counter(), Counter())
    for batch in batches:
        digests.update(batch)

    def has_changed(date: datetime.date) -> bool:
        if date not in latest:
            return digests.has_fixes(date, config.timezone)
        return digests.differs_from(latest[date]["input_fingerprint"], date, config.timezone)

    return [date for date in dates if date in broken or has_changed(date)]


def _digests_of(window: Window, fixes: pa.Table) -> HourlyDigests:
    return HourlyDigests.of(select_needed(fixes, window))
