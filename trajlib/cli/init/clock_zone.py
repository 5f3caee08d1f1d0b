"""Tells whether a sample's times with no offset are the city's or UTC."""

import numpy as np
import pandas as pd

from trajlib.cli.init.draft import Draft
from trajlib.cli.init.roles import words
from trajlib.cli.init.time_columns import Clock
from trajlib.cli.init.tracks import MOVED_M, Hops

KEY = "feed.timezone"
HOUR_S = 3600
NIGHT_HOURS = np.arange(2, 6)  # When a city's taxis drive least.
LEAST_MOVING_HOPS = 200
LEAST_SPAN_H = 23
# Of the day's mean driving. Two readings an hour or two apart never pass both.
MOST_AT_NIGHT = 0.6
LEAST_BY_DAY = 0.9


def guess_clock_zone(clock: Clock, others: list[Clock], hops: Hops, draft: Draft) -> None:
    """Set `feed.timezone` by the column's name, a twin with an offset or the day's rhythm."""
    zone = draft.get("timezone")
    named = "UTC" if clock.is_named_utc else zone if "local" in words(clock.name) else None
    if zone is None:
        if named:
            draft.put(KEY, named, "the column's name says so")
        else:
            city_zones, _ = draft.questions.get("timezone", ((), ""))
            choices = list(dict.fromkeys([*city_zones, "UTC"]))
            draft.ask(KEY, choices, "Name the zone of the times: they have no offset")
        return
    middle = clock.times.median()
    if not any(_offset_s(middle + pd.Timedelta(days=days), zone) for days in range(0, 365, 30)):
        draft.put(KEY, zone, "the times have no offset, and the city keeps to UTC all year")
        return
    found = None
    # While the city is on UTC, as London is in winter, no value can tell the two apart.
    if offset_s := _offset_s(middle, zone):
        found = _by_twin(clock, others, zone, offset_s) or _by_rhythm(clock, hops, zone, offset_s)
    if found and named in (None, found[0]):
        draft.put(KEY, *found)
    elif named and not found:
        draft.put(KEY, named, "the column's name says so")
    else:
        doubt = "their name and their values disagree" if found else "the sample cannot show it"
        draft.ask(
            KEY, [zone, "UTC"], f"Name the zone of the times: they have no offset, and {doubt}"
        )


def _offset_s(time: pd.Timestamp, zone: str) -> float:
    return time.tz_convert(zone).utcoffset().total_seconds()


def _by_twin(
    clock: Clock, others: list[Clock], zone: str, offset_s: float
) -> tuple[str, str] | None:
    """Compare with another column of about the same moments, such as the server's, in UTC."""
    for other in others:
        is_utc = other.has_offset or other.is_named_utc
        if other is not clock and is_utc and len(lags_s := clock.lags_s(other)):
            for reading, expected_s in (("UTC", 0), (zone, offset_s)):
                if np.median(np.abs(lags_s - expected_s)) < HOUR_S / 6:
                    return reading, f"read so, the times agree with {other.name}"
    return None


def _by_rhythm(clock: Clock, hops: Hops, zone: str, offset_s: float) -> tuple[str, str] | None:
    """Take the reading that leaves the small hours quiet, if the other makes them busy."""
    moving_s = clock.time_s[hops.end_row[hops.length_m > MOVED_M]]
    if len(moving_s) < LEAST_MOVING_HOPS:
        return None
    # The span is that of all fixes less a few strays, since a fleet may stand all night.
    first_h, last_h = np.nanquantile(clock.time_s, [0.0005, 0.9995]) // HOUR_S
    if last_h - first_h + 1 < LEAST_SPAN_H:
        return None
    hours = np.arange(first_h, last_h + 1)
    counts, _ = np.histogram(moving_s // HOUR_S, np.append(hours, last_h + 1))
    by_hour = pd.Series(counts).groupby(hours % 24).mean().reindex(range(24), fill_value=0)
    busyness = by_hour.to_numpy() / by_hour.mean()
    if_local = busyness[NIGHT_HOURS].mean()
    if_utc = busyness[(NIGHT_HOURS - round(offset_s / HOUR_S)) % 24].mean()
    if min(if_local, if_utc) > MOST_AT_NIGHT or max(if_local, if_utc) < LEAST_BY_DAY:
        return None
    why = "the times have no offset; read so, the fleet is quiet from 2 to 6 in the morning"
    return zone if if_local < if_utc else "UTC", why
