"""Which of a feed's fixes a run of some dates needs, and a fingerprint of each date's."""

import datetime
import json
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trajlib.cleaning.splitting import MARGIN_AFTER_US, MARGIN_BEFORE_US
from trajlib.config.kernel_settings import Rules
from trajlib.core.clocks import DAY, EPOCH, US_PER_DAY, US_PER_HOUR, US_PER_S, midnight_us
from trajlib.core.columns import factorize, to_numpy, with_columns
from trajlib.core.reasons import Reason
from trajlib.core.trips import NO_TIME
from trajlib.feeds.digests import fix_hashes

UNFILED = EPOCH  # Stands for the day of whatever is filed under none. Its `filed_day` is 0.
GREATEST_OFFSET_HOURS = 14  # A feed may be filed by the days of UTC.
HASH_BITS = 24  # Few enough for their sums to be exact in floats.


class Window(NamedTuple):
    """Consecutive local dates."""

    first: datetime.date
    last: datetime.date
    timezone: str
    off_duty_s: float = Rules().off_duty_s

    @property
    def span_us(self) -> tuple[int, int]:
        """The midnights at which the dates start and end."""
        return midnight_us(self.first, self.timezone), midnight_us(self.last + DAY, self.timezone)

    @property
    def needed_us(self) -> tuple[int, int]:
        """The times between which a fix can affect the dates' tables."""
        start_us, end_us = self.span_us
        # A stay's length is known from its last `off_duty_s`, which a silence as long may begin.
        before_us = max(MARGIN_BEFORE_US, round(2 * self.off_duty_s * US_PER_S))
        return start_us - before_us, end_us + MARGIN_AFTER_US

    @property
    def days(self) -> tuple[int, int]:
        """The first and last date, in days since 1970."""
        return (self.first - EPOCH).days, (self.last - EPOCH).days


def folders_for(dates: Sequence[datetime.date]) -> list[datetime.date]:
    """List the days whose files can hold these dates' fixes."""
    # A trip that runs past midnight may have its last fixes uploaded a day late.
    return sorted({date + shift * DAY for date in dates for shift in (-1, 0, 1, 2)})


def select_needed(fixes: pa.Table, window: Window) -> pa.Table:
    """Keep the fixes near some dates, and those with no usable time that their run stores.

    A fix that its own date's run would not look for in the folder that it is in loses its time.
    """
    time_us, reason = to_numpy(fixes["time_us"]), to_numpy(fixes["reason"])
    filed_day = to_numpy(fixes["filed_day"]).astype(np.int64)
    if filed_day.any():
        folder, days = factorize(filed_day)
        starts_us = [midnight_us(EPOCH + day * DAY, window.timezone) for day in days.tolist()]
        into_folder_us = time_us - np.array(starts_us)[folder]
        is_misfiled = (into_folder_us < -US_PER_DAY) | (
            into_folder_us >= 2 * US_PER_DAY - MARGIN_BEFORE_US
        )
        is_misfiled &= (filed_day != 0) & (time_us != NO_TIME)
        reason[is_misfiled] = Reason.MISFILED_TIME
        time_us[is_misfiled] = NO_TIME
        fixes = with_columns(fixes, time_us=time_us, reason=reason)
    (start_us, end_us), (first_day, last_day) = window.needed_us, window.days
    is_ours_undated = (filed_day == 0) | ((filed_day >= first_day) & (filed_day <= last_day))
    is_needed = np.where(
        time_us == NO_TIME, is_ours_undated, (time_us >= start_us) & (time_us <= end_us)
    )
    return fixes if is_needed.all() else fixes.filter(is_needed)


class HourlyDigests(NamedTuple):
    """A count and a sum of hashes of the fixes in each hour since 1970.

    Those with no time are under the negative of their `filed_day`. The digests of a feed's parts
    add up to the whole's.
    """

    counts: Counter[int]
    hashes: Counter[int]

    @classmethod
    def of(cls, fixes: pa.Table) -> HourlyDigests:
        """Digest what `select_needed` kept."""
        time_us = to_numpy(fixes["time_us"])
        undated_key = -to_numpy(fixes["filed_day"])
        which, keys = factorize(np.where(time_us == NO_TIME, undated_key, time_us // US_PER_HOUR))
        sums = np.bincount(which, fix_hashes(fixes) % (1 << HASH_BITS)).astype(np.int64)
        counts, hashes = (
            Counter(dict(zip(keys.tolist(), totals.tolist(), strict=True)))
            for totals in (np.bincount(which), sums)
        )
        return cls(counts, hashes)

    def update(self, other: HourlyDigests) -> None:
        """Add another part's."""
        self.counts.update(other.counts)
        self.hashes.update(other.hashes)

    def _entry(self, key: int) -> list[int]:
        return [self.counts[key], self.hashes[key] % (1 << HASH_BITS)]

    def fingerprint(self, date: datetime.date, timezone: str, last_fix_us: int) -> str:
        """Describe a date's own hours, the hour before them, and the hour after its last trip."""
        own = _own_hours(date, timezone)
        end = max(own.stop, last_fix_us // US_PER_HOUR + 1) + 1
        keys = [-(date - EPOCH).days, *range(own.start - 1, end)]
        return json.dumps({key: self._entry(key) for key in keys}, separators=(",", ":"))

    def has_fixes(self, date: datetime.date, timezone: str) -> bool:
        """Tell whether any fix lies within a date."""
        return any(self.counts[hour] for hour in _own_hours(date, timezone))

    def differs_from(self, fingerprint: str, date: datetime.date, timezone: str) -> bool:
        """Tell whether a date must be redone. Old files may be purged without its being so."""
        own = _own_hours(date, timezone)
        before = {int(key): entry for key, entry in json.loads(fingerprint).items()}
        # The day before's files may have held the first hours, unless its last hour is untouched.
        eve = own.start - 1
        may_be_purged = not before[eve][0] or self.counts[eve] < before[eve][0]
        sure_from = own.start + may_be_purged * GREATEST_OFFSET_HOURS
        for key, entry in before.items():
            has_shrunk = self.counts[key] < entry[0]
            is_excused = has_shrunk and key > 0 and not sure_from <= key < own.stop
            if self._entry(key) != entry and not is_excused:
                return self.has_fixes(date, timezone)
        return False


def _own_hours(date: datetime.date, timezone: str) -> range:
    """List the hours that lie wholly within a local date."""
    start_us = midnight_us(date, timezone)
    end_us = midnight_us(date + DAY, timezone)
    return range(-(-start_us // US_PER_HOUR), end_us // US_PER_HOUR)
