"""Finds each day's part of a feed, by the `{date}` in its path or by its partitions."""

import datetime
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from pyarrow.fs import FileInfo
from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F

from trajlib.cleaning.dates import UNFILED, folders_for
from trajlib.config.feed import DATE_FIELD, FeedConfig
from trajlib.core.cache import digest
from trajlib.core.errors import DataError
from trajlib.core.listing import exists, is_visible, list_files
from trajlib.feeds.path_dates import parse_partition_date
from trajlib.learning.feeds_past import for_all_dates
from trajlib.spark.feed import formats, partitions


class Part(NamedTuple):
    """The files that are filed under one day."""

    listing: str  # Changes when they do. Empty if there are none.
    read: Callable[[], formats.Source | None]
    modified_ns: int = 0  # Of its newest file, if it is not a table.


type Parts = dict[datetime.date, Part]


def input_files(parts: Parts, date: datetime.date, settings: str) -> str | None:
    """Hash the files that a date's run reads, and its settings; None if it has no files."""
    if not any(parts[day].listing for day in (date, UNFILED) if day in parts):
        return None
    days = (*folders_for([date]), UNFILED)
    listings = (f"{day}{parts[day].listing}" for day in days if day in parts and parts[day].listing)
    return digest(text.encode() for text in (settings, *listings))


class DatedFeed:
    """A feed, with the messages for any of its files that are known to be unreadable."""

    def __init__(
        self, spark: SparkSession, feed: FeedConfig, unreadable: Mapping[str, str]
    ) -> None:
        self.spark = spark
        self.feed = feed
        self.unreadable = unreadable

    def parts(self, days: Sequence[datetime.date]) -> Parts:
        """Give the part of each of these days that is filed apart, and what is UNFILED."""
        if not days:
            return {UNFILED: self.part_at(for_all_dates(self.feed).path)}
        if re.search(DATE_FIELD, self.feed.path):
            return {day: self.part_at(self.feed.path_for(day)) for day in days}
        if not self.feed.is_delta_at(self.feed.path):
            return self._of_folders(days)
        if (filed := partitions.day_of_row(self.feed, self.feed.path)) is None:
            return self.parts([])
        wanted = {day: filed == day for day in days} | {UNFILED: filed.isNull()}
        return {day: self._of_table(self.feed.path, rows) for day, rows in wanted.items()}

    def part_at(self, location: str) -> Part:
        """Give a file, folder, glob or Delta table."""
        if self.feed.is_delta_at(location) and exists(location):
            return self._of_table(location, F.lit(True))
        return self._of_files(location, list_files(location))

    def _of_table(self, location: str, is_wanted: Column) -> Part:
        rows = formats.open_delta_feed(self.spark, location, is_wanted)
        listing = _listing(rows.inputFiles())
        return Part(listing, partial(formats.read_delta, rows, self.feed, location))

    def _of_folders(self, days: Sequence[datetime.date]) -> Parts:
        feed = self.feed
        is_inside_a_day = parse_partition_date(feed.date_partition, feed.path) is not None

        def day_of(path: str) -> datetime.date:
            if is_inside_a_day:
                return UNFILED
            return parse_partition_date(feed.date_partition, path) or UNFILED

        by_day: dict[datetime.date, dict[str, FileInfo]] = {d: {} for d in (*days, UNFILED)}
        found = list_files(feed.path, lambda path: is_visible(path) and day_of(path) in by_day)
        for file, facts in found.items():
            by_day[day_of(file)][file] = facts
        if by_day[UNFILED] == found:
            by_day = {UNFILED: found}
        return {day: self._of_files(feed.path, some) for day, some in by_day.items()}

    def _of_files(self, location: str, found: dict[str, FileInfo]) -> Part:
        modified_ns = max((file.mtime_ns or 0 for file in found.values()), default=0)

        def read() -> formats.Source | None:
            if broken := self.unreadable.keys() & found.keys():
                raise DataError(self.unreadable[min(broken)])
            return formats.read_files(self.spark, self.feed, location, found)

        return Part(
            _listing([f"{file} {facts.size} {facts.mtime_ns}" for file, facts in found.items()]),
            read,
            modified_ns,
        )


def _listing(lines: Sequence[str]) -> str:
    return digest(line.encode() for line in sorted(lines)) if lines else ""
