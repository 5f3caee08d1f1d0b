"""Decides whether a date's feed is fit to write and, if not, names the likely cause."""

import datetime
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from trajlib.config.city import ChecksConfig
from trajlib.core.clocks import DAY, US_PER_HOUR, midnight_us, utc_time
from trajlib.core.errors import DataError
from trajlib.feeds.occupied import describe_unrecognized
from trajlib.warehouse.checks import advice
from trajlib.warehouse.day import ENOUGH_TRIPS, Day
from trajlib.warehouse.figures import Example, Figures

NOT_BROKEN = ("outside_area", "ambiguous_time", "isolated")
BROKEN = [name for name in advice.FOR_REASON if name not in NOT_BROKEN]
WORTH_A_WARNING_SHARE = 0.05
ENOUGH_PARKED = 10
# A sound feed can be mostly these.
HARMLESS = ("parked", "duplicate", "outside_area")
# The next morning has arrived once the feed runs this far past a date's midnight and last trip.
MORNING_US = US_PER_HOUR


class Extent(NamedTuple):
    """All the rows in the files that were opened, whatever their dates."""

    rows: int
    first_us: int | None
    last_us: int | None


class Delivery(NamedTuple):
    """What is known of a feed's files."""

    location: Callable[[datetime.date], str]
    unusable: Mapping[datetime.date, str]  # Why, for each date whose own files could not be read.
    broken: set[datetime.date]  # Those of them that have files.
    extent: Callable[[], Extent]  # Takes another pass over the files.


def check_feed(
    limits: ChecksConfig, delivery: Delivery, days: Sequence[Day], unfiled: Figures
) -> None:
    """Fail each date that is empty or mostly unreadable."""
    unfiled_rows = unfiled.undated.total()
    read = sum(day.fixes_read for day in days)
    # Unfiled rows may belong to any day in the files, so only all of them can tell their share.
    is_suspect = unfiled_rows > limits.max_broken_share * (read + unfiled_rows)
    has_empty = any(not day.fixes_read and day.date not in delivery.unusable for day in days)
    extent = delivery.extent() if is_suspect or has_empty else Extent(0, None, None)
    for day in days:
        figures = day.figures
        if is_suspect and unfiled_rows > limits.max_broken_share * extent.rows:
            finding: str | None = _mostly_rejected(unfiled.examples, unfiled.undated, extent.rows)
        else:
            finding = _too_many_rejects(limits, day)
        # Nothing forces an empty date through, since that would only erase the one before.
        if day.date in delivery.unusable:
            day.error = delivery.unusable[day.date]
        elif not day.fixes_read:
            day.error = finding or _nothing_read(delivery.location(day.date), extent)
        elif not day.trips and figures.rejected["parked"] < ENOUGH_PARKED:
            rejected = figures.rejected + figures.undated
            day.error = finding or _mostly_rejected(figures.examples, rejected, day.fixes_read)
        else:
            day.stop(finding)
            day.warnings += [] if finding else _mendable(day)
            day.warnings += describe_unrecognized(figures.unrecognized_occupied)


def _broken(figures: Figures) -> Counter[str]:
    return Counter({reason: figures.rejected[reason] for reason in BROKEN}) + figures.undated


def _too_many_rejects(limits: ChecksConfig, day: Day) -> str | None:
    figures = day.figures
    harmful = Counter({why: n for why, n in figures.rejected.items() if why not in HARMLESS})
    for rejected, most_share in (
        (_broken(figures), limits.max_broken_share),
        (harmful + figures.undated, limits.max_rejected_share),
    ):
        if rejected.total() > most_share * day.fixes_read:
            return _mostly_rejected(figures.examples, rejected, day.fixes_read)
    return None


def _mendable(day: Day) -> list[str]:
    """Tell of rejects that are too few to fail a date, but that a setting might save."""
    figures = day.figures
    broken = _broken(day.figures)
    found = [broken] if broken.total() > WORTH_A_WARNING_SHARE * day.fixes_read else []
    if ambiguous := figures.rejected["ambiguous_time"]:
        found.append(Counter(ambiguous_time=ambiguous))
    return [_mostly_rejected(figures.examples, rejected, day.fixes_read) for rejected in found]


def mark_provisional(
    delivery: Delivery, days: Sequence[Day], last_heard_us: Sequence[int], timezone: str
) -> None:
    """Note the dates whose last trips may still be going on where the feed ends."""
    for day in days:
        end_us = max(midnight_us(day.date + DAY, timezone), day.figures.last_fix_us)
        # In a fleet, one vehicle whose clock runs fast must not pass for the morning.
        reached_us = (min if day.trips >= ENOUGH_TRIPS else max)(last_heard_us, default=0)
        is_cut = day.date + DAY in delivery.unusable or day.date - DAY in delivery.broken
        day.is_provisional = is_cut or reached_us < end_us + MORNING_US


def check_whole_feed(limits: ChecksConfig, figures: Figures) -> Counter[str]:
    """Count the rejects of a feed that is read for all dates at once, and refuse a broken one."""
    rejected = figures.rejected + figures.undated
    used = figures.totals["fixes_used"]
    if not (total := used + rejected.total()):
        raise DataError("The feed is empty: its files have no rows.")
    if not used or _broken(figures).total() > limits.max_broken_share * total:
        raise DataError(_mostly_rejected(figures.examples, rejected, total))
    return rejected


def _nothing_read(location: str, extent: Extent) -> str:
    if extent.first_us is None or extent.last_us is None:
        return f"The feed at {location} is empty."
    first, last = (
        f"{utc_time(end_us):%Y-%m-%d %H:%M}" for end_us in (extent.first_us, extent.last_us)
    )
    return (
        f"No trip in {location} starts on this date; the times read run from {first} to "
        f"{last} UTC. Check --date, and the unit in the feed's `time_format`."
    )


def _mostly_rejected(examples: Mapping[str, Example], rejected: Counter[str], total: int) -> str:
    reason, count = rejected.most_common(1)[0]
    text, raw_time = examples[reason]
    return (
        f"{count:,} of {total:,} fixes are rejected as {reason}, such as {text!r}. "
        f"{advice.for_rejects(reason, raw_time)}"
    ).strip()
