"""Finds the recent days of a feed that is filed by date, so that a long past costs no more."""

import datetime
import re

from trajlib.config.feed import DATE_FIELD, ISO_DATE, FeedConfig
from trajlib.core.clocks import DAY
from trajlib.core.listing import list_files
from trajlib.feeds.path_dates import parse_template_date


def for_all_dates(feed: FeedConfig) -> FeedConfig:
    """Turn the `{date}` in a feed's path into a glob."""
    return feed.model_copy(update={"path": re.sub(DATE_FIELD, _wildcards, feed.path)})


def _wildcards(field: re.Match[str]) -> str:
    return re.sub("%-?.", "[0-9]*", field[1] or ISO_DATE)


def recent_days(feed: FeedConfig, count: int) -> list[datetime.date]:
    """List so many days up to the last that has files; none if the path has no `{date}`."""
    if not re.search(DATE_FIELD, feed.path):
        return []
    # A stray folder of a receiver whose clock is wrong must not hide the real days.
    tomorrow = datetime.date.today() + DAY
    last = max((day for day in _filed_days(feed) if day <= tomorrow), default=None)
    return [last - back * DAY for back in reversed(range(count))] if last else []


def _filed_days(feed: FeedConfig) -> set[datetime.date]:
    """Read back the dates in the files' paths."""
    files = list_files(for_all_dates(feed).path)
    return {day for file in files if (day := parse_template_date(feed.path, file))}
