"""How a feed's times are read. The job, Python and `init` all use this rule."""

import datetime
import functools
import re
import zoneinfo
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trajlib.core import clocks
from trajlib.core.arrays import Bools, Floats, Ints
from trajlib.core.clocks import MICROSECOND, US_PER_DAY, US_PER_S
from trajlib.core.columns import Column, encoded, to_numpy, whole
from trajlib.core.time_formats import (
    ISO_DATE_PATTERN,
    TIME_OF_DAY,
    US_PER_UNIT,
    YEAR_FIRST,
    is_time_of_day_format,
    regex_of,
)
from trajlib.core.trips import EARLIEST_US, LATEST_US, NO_TIME
from trajlib.feeds.values import ROUNDED, as_text, is_numeric, read_numbers

# From 1980 to 2200 no number fits two units, nor does a packed date such as 20140615083000.
EPOCH_RANGES = {
    name: (315_532_800 * US_PER_S / unit_us, LATEST_US / unit_us)
    for name, unit_us in US_PER_UNIT.items()
}
MIDNIGHT = r"[ T]00:00(?::00)?(?:\.0+)?Z?$"  # What a spreadsheet adds to a date.
ALL_ITS_DIGITS = len("1.719907200E+09")
NO_CLOCK = np.iinfo(np.int64).min
MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
OFFSET = re.compile(r"(?:UTC?|GMT|Z)?(?:([-+])(\d\d?):?(\d\d)?(?::00)?)?(?: [A-Z]+|\[.*\])?")
# An abbreviation is the feed's own zone's if that has it. Otherwise it is looked for in these.
USUAL_ZONES = (
    *("America/Los_Angeles", "America/Denver", "America/Chicago", "America/New_York"),
    *("Europe/Lisbon", "Europe/Berlin", "Europe/Athens", "Asia/Tokyo"),
)


class Instants(NamedTuple):
    """A column of times."""

    time_us: Ints  # Since 1970, or NO_TIME. Of a time that the clocks showed twice, the first.
    repeat_us: Ints  # How much later they showed it again, or 0.
    is_local: Bools  # It was written with no zone.


def read_instants(
    times: Column, time_format: str, timezone: str, dates: Column | None = None
) -> Instants:
    """Read timestamps, text or epoch numbers. Times with no zone are in `timezone`."""
    if is_time_of_day_format(time_format):
        time_format = f"{ISO_DATE_PATTERN} {time_format}"
    if dates is not None:
        times = _joined(dates, times, time_format)
    if pa.types.is_timestamp(times.type):
        clock_us = _to_microseconds(times)
        return _placed(clock_us, np.full(len(times), times.type.tz is None), timezone)
    if is_numeric(times) and (time_format == "auto" or time_format in US_PER_UNIT):
        clock_us = _epoch_us(read_numbers(times), time_format)
        return _placed(clock_us, np.zeros(len(times), bool), timezone)
    # A day has far fewer distinct times than fixes.
    coded = encoded(times)
    texts = pa.concat_arrays([as_text(coded.dictionary).fill_null(""), pa.array([""])])
    which = coded.indices.fill_null(len(texts) - 1).to_numpy()
    return Instants(*(values[which] for values in _read_texts(texts, time_format, timezone)))


def _to_microseconds(timestamps: Column) -> Ints:
    """Convert typed timestamps. One that would overflow into the valid range becomes NO_CLOCK."""
    ticks = to_numpy(whole(timestamps).cast(pa.int64()).fill_null(NO_CLOCK))
    if timestamps.type.unit == "ns":
        return np.where(ticks == NO_CLOCK, NO_CLOCK, ticks // 1000)
    tick_us = int(US_PER_UNIT[f"epoch_{timestamps.type.unit}"])
    max_ticks = np.iinfo(np.int64).max // tick_us
    return np.where((ticks >= -max_ticks) & (ticks <= max_ticks), ticks * tick_us, NO_CLOCK)


def is_time_of_day(times: Column, time_format: str) -> Bools:
    """Return which `times` are written without a date."""
    if is_time_of_day_format(time_format):
        return np.ones(len(times), bool)
    if time_format != "auto" or is_numeric(times) or pa.types.is_timestamp(times.type):
        return np.zeros(len(times), bool)
    return to_numpy(pc.match_substring_regex(as_text(times), TIME_OF_DAY).fill_null(False))


def _joined(dates: Column, times: Column, time_format: str) -> pa.Array:
    """Put a date's column and a time's together, with a space between."""
    days = pc.replace_substring_regex(as_text(dates), MIDNIGHT, "")
    clocks_read = as_text(times)
    if packed := re.search(" (HHmm(?:ss)?)$", time_format):
        # As a number, it has lost its leading zeros.
        padded = pc.utf8_lpad(clocks_read, len(packed[1]), "0")
        clocks_read = pc.if_else(pc.equal(clocks_read, ""), None, padded)
    return pc.binary_join_element_wise(days, clocks_read, " ")


def _placed(clock_us: Ints, is_local: Bools, timezone: str) -> Instants:
    """Move local readings to UTC, and mark what is out of range or was skipped as NO_TIME."""
    is_read = (clock_us >= EARLIEST_US - US_PER_DAY) & (clock_us < LATEST_US + US_PER_DAY)
    is_local = is_local & is_read
    time_us = clock_us.copy()
    repeat_us = np.zeros(len(time_us), np.int64)
    time_us[is_local], repeat_us[is_local] = clocks.from_clock(clock_us[is_local], timezone)
    is_usable = (time_us >= EARLIEST_US) & (time_us < LATEST_US) & (repeat_us >= 0)
    return Instants(np.where(is_usable, time_us, NO_TIME), repeat_us * is_usable, is_local)


def _epoch_us(numbers: Floats, time_format: str) -> Ints:
    unit_us = US_PER_UNIT.get(time_format) or np.select(
        [(numbers >= least) & (numbers <= most) for least, most in EPOCH_RANGES.values()],
        list(US_PER_UNIT.values()),
        np.nan,
    )
    with np.errstate(over="ignore"):
        time_us = np.rint(numbers * unit_us)
    return np.where(abs(time_us) < LATEST_US, time_us, NO_CLOCK).astype(np.int64)


def _read_texts(texts: pa.Array, time_format: str, timezone: str) -> Instants:
    clock_us = np.full(len(texts), NO_CLOCK)
    is_local = np.zeros(len(texts), bool)
    unread = np.arange(len(texts))
    if time_format == "auto":
        regexes: tuple[str, ...] = YEAR_FIRST
    else:
        regexes = () if time_format in US_PER_UNIT else (regex_of(time_format),)
    for regex in regexes:
        fields = pc.extract_regex(texts.take(unread), regex)
        is_match = to_numpy(fields.is_valid())
        read = unread[is_match]
        clock_us[read], is_local[read] = _from_fields(fields.filter(is_match), timezone)
        unread = unread[~is_match]
    if time_format == "auto" or time_format in US_PER_UNIT:
        rest = texts.take(unread)
        is_short = pc.less(pc.binary_length(rest), ALL_ITS_DIGITS)
        is_rounded = pc.and_(is_short, pc.match_substring_regex(rest, ROUNDED))
        clock_us[unread] = _epoch_us(read_numbers(pc.if_else(is_rounded, None, rest)), time_format)
    return _placed(clock_us, is_local, timezone)


def _from_fields(fields: pa.StructArray, timezone: str) -> tuple[Ints, Bools]:
    """Give the time in UTC if a zone was written, and else the clock's reading; and which it is."""
    texts = dict(zip(fields.type.names, fields.flatten(), strict=True))
    clock_us = _clock_us(texts, len(fields))
    if "zone" not in texts:
        return clock_us, np.ones(len(fields), bool)
    zones = encoded(texts["zone"])
    for code, name in enumerate(zones.dictionary.to_pylist()):
        is_wanted = (zones.indices.to_numpy() == code) & (clock_us > 0) & (clock_us < LATEST_US)
        if name:
            clock_us[is_wanted] = _from_zone(clock_us[is_wanted], name, timezone)
    return clock_us, to_numpy(pc.equal(texts["zone"], ""))


def _clock_us(texts: dict[str, pa.Array], count: int) -> Ints:
    def number(name: str, absent: int = 0) -> Ints:
        if name not in texts:
            return np.full(count, absent)
        digits = pc.if_else(pc.equal(texts[name], ""), str(absent), texts[name])
        return digits.cast(pa.int64()).to_numpy()

    year = number("year") if "year" in texts else 2000 + number("short_year")
    month = number("month", 1)
    if "month_name" in texts:
        start = pc.utf8_lower(pc.utf8_slice_codeunits(texts["month_name"], 0, 3))
        month = 1 + pc.index_in(start, pa.array(MONTHS)).fill_null(-1).to_numpy()
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    day = months.astype("datetime64[D]") + (number("day", 1) - 1)
    is_real = (month >= 1) & (month <= 12) & (day.astype("datetime64[M]") == months)
    day += number("day_of_year", 1) - 1
    hour = number("hour_from_1") % 24 if "hour_from_1" in texts else number("hour")
    if "half" in texts:
        half = to_numpy(pc.index_in(pc.utf8_lower(texts["half"]), pa.array(["am", "pm", ""])))
        is_real &= (half != 0) | (hour <= 12)
        hour = np.where(half == 2, hour, hour % 12 + 12 * half)
    minute, second = number("minute"), number("second")
    is_real &= (hour < 24) & (minute < 60) & (second < 60)
    clock_us = day.astype(np.int64) * US_PER_DAY + (3600 * hour + 60 * minute + second) * US_PER_S
    if "fraction" in texts:
        micros = pc.utf8_rpad(pc.utf8_slice_codeunits(texts["fraction"], 0, 6), 6, "0")
        clock_us += micros.cast(pa.int64()).to_numpy()
    return np.where(is_real, clock_us, NO_CLOCK)


def _from_zone(clock_us: Ints, name: str, timezone: str) -> Ints:
    """Read clocks in an offset, an abbreviation such as CEST, or a zone such as Europe/Lisbon."""
    if offset := OFFSET.fullmatch(name.upper()):
        sign = offset[1]
        hours = int(offset[2] or 0)
        minutes = int(offset[3] or 0)
        if hours > 18 or minutes >= 60:
            return np.full(len(clock_us), NO_CLOCK)
        return clock_us - (-1 if sign == "-" else 1) * (3600 * hours + 60 * minutes) * US_PER_S
    if len(clock_us) and "/" not in name:
        year = clocks.utc_time(int(clock_us.max())).year
        for zone in (timezone, *USUAL_ZONES):
            if (offset_us := _abbreviations(zone, year).get(name)) is not None:
                return clock_us - offset_us
    if name not in _zone_names():
        return np.full(len(clock_us), NO_CLOCK)
    time_us, repeat_us = clocks.from_clock(clock_us, name)
    return np.where(repeat_us == 0, time_us, NO_CLOCK)


@functools.cache
def _zone_names() -> set[str]:
    return zoneinfo.available_timezones()


def _abbreviations(timezone: str, year: int) -> dict[str | None, int]:
    zone = zoneinfo.ZoneInfo(timezone)
    seasons = (datetime.datetime(year, month, 1, tzinfo=zone) for month in (1, 7))
    return {time.tzname(): (time.utcoffset() or 0 * MICROSECOND) // MICROSECOND for time in seasons}
