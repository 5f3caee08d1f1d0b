"""Local time. Every zone's rules come from Python's `zoneinfo`, so dates and times agree."""

import datetime
from collections.abc import Callable
from zoneinfo import ZoneInfo

import numpy as np

from trajlib.core.arrays import Bools, Ints
from trajlib.core.columns import factorize

US_PER_MS = 1000
US_PER_S = 1_000_000
US_PER_HOUR = 3600 * US_PER_S
US_PER_DAY = 24 * US_PER_HOUR
# Clocks change, and every zone's hours start, on a quarter of an hour.
QUARTER_US = US_PER_HOUR // 4
DAY = datetime.timedelta(days=1)
MICROSECOND = datetime.timedelta(microseconds=1)
EPOCH = datetime.date(1970, 1, 1)
UTC_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def midnight_us(date: datetime.date, timezone: str) -> int:
    """Give the instant at which a local date begins."""
    start = datetime.datetime.combine(date, datetime.time(), ZoneInfo(timezone))
    return (start - UTC_EPOCH) // MICROSECOND


def midnights_around(time_us: Ints, timezone: str) -> tuple[Ints, Ints]:
    """Give the rising dates near some instants, in days since 1970, and when each begins."""
    days = np.flatnonzero(np.bincount(time_us.clip(min=0) // US_PER_DAY))
    days = np.unique(days[:, None] + np.arange(-1, 4))
    starts_us = [midnight_us(EPOCH + day * DAY, timezone) for day in days.tolist()]
    return days, np.array(starts_us, np.int64)


def utc_time(time_us: int) -> datetime.datetime:
    """Give an instant as Python's type."""
    return UTC_EPOCH + int(time_us) * MICROSECOND


def _offsets_by_quarter(
    time_us: Ints, in_zone: Callable[[datetime.datetime], datetime.datetime]
) -> Ints:
    which, quarters = factorize(time_us // QUARTER_US)
    times = (in_zone(utc_time(quarter * QUARTER_US)) for quarter in quarters.tolist())
    offsets = (time.utcoffset() or datetime.timedelta() for time in times)
    return np.array([offset // MICROSECOND for offset in offsets], np.int64)[which]


def utc_offsets_us(time_us: Ints, timezone: str) -> Ints:
    """Give how far a zone's clocks are ahead of UTC at some instants."""
    zone = ZoneInfo(timezone)
    return _offsets_by_quarter(time_us, lambda time: time.astimezone(zone))


def from_clock(clock_us: Ints, timezone: str) -> tuple[Ints, Ints]:
    """Give when a zone's clocks first showed each reading, and how much later again.

    The second is 0 for most readings, an hour for a repeated one, and negative for a skipped one.
    """
    zone = ZoneInfo(timezone)
    first_us = _offsets_by_quarter(clock_us, lambda time: time.replace(tzinfo=zone))
    second_us = _offsets_by_quarter(clock_us, lambda time: time.replace(tzinfo=zone, fold=1))
    return clock_us - first_us, first_us - second_us


def is_near_repeated_hour(time_us: Ints, timezone: str) -> Bools:
    """Tell which instants lie within three hours of the clocks' going back."""
    before_us = utc_offsets_us(time_us - 3 * US_PER_HOUR, timezone)
    return before_us > utc_offsets_us(time_us + 3 * US_PER_HOUR, timezone)
