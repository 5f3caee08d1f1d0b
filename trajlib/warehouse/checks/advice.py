"""Names the setting that is likely to be wrong when many fixes are rejected or misplaced."""

import re

lazy import pandas as pd

from trajlib.core.time_formats import TIME_OF_DAY
lazy from trajlib.feeds.time_patterns import fitting_patterns

SWAPPED = "Are lon and lat swapped in the feed's `columns`, `point_order` or `polyline_order`?"
SHIFTED = "Is the feed in GCJ-02 or BD-09? Then set its `datum`. If it has a `crs`, check that."
GARBLED = "Set the feed's `encoding`, such as to windows-1252 or GBK."
FOR_REASON = {
    "malformed_row": "Check the feed's `separator` and `format`.",
    "unreadable_time": "Set the feed's `time_format`: epoch_s, epoch_ms or a pattern such as "
    "'dd/MM/yyyy HH:mm:ss'. If the date has a column of its own, name it in `columns.date`.",
    "ambiguous_time": "The clocks showed that time twice, and neither the order of the rows nor "
    "the vehicle's other fixes say which is meant. Export times with an offset, or in UTC with the "
    "feed's `timezone` set to UTC.",
    "misfiled_time": "Their times are over a day from the {date} in their path. Is the feed's "
    "`time_format` right? If its partitions are not the days of its fixes, set "
    "`date_partition: false`.",
    "missing_id": "Check the feed's `columns`.",
    "unreadable_id": "If their ids look like 1.37E+18, a spreadsheet or a float has rounded them: "
    f"export that column as text. If they have broken letters: {GARBLED}",
    "unreadable_position": "Check the feed's `columns`. Coordinates must be plain decimal numbers. "
    "Name a column that holds both, as `lon,lat` or a WKT point, in `columns.point`.",
    "impossible_position": f"{SWAPPED} If positions are not in degrees, set the feed's `crs`.",
    "isolated": "Their vehicles report too seldom to make trips. If the feed names trips, set "
    "`columns.trip`; otherwise raise `cleaning.trip_gap_s`.",
    "outside_area": f"Is `service_area` the right file? {SWAPPED}",
}


def for_rejects(reason: str, raw_time: str | None) -> str:
    """Advise on a reason, given one of the times that it was given to."""
    is_unread = reason == "unreadable_time" and raw_time
    if is_unread and re.match(TIME_OF_DAY, raw_time or ""):
        return (
            "A time of day needs a date. Put {date} where the feed's `path` has it, as in "
            "raw/{date}.csv or gps_{date:%Y%m%d}.txt, or name its column in `columns.date`."
        )
    if not (patterns := fitting_patterns(pd.Series([raw_time])) if is_unread else []):
        return FOR_REASON.get(reason, "")
    listed = " or ".join(f'"{pattern}"' for pattern in patterns)
    return f"Day and month are never guessed. Set the feed's `time_format`, such as to {listed}."
