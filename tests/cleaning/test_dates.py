"""Which fixes a run needs, and when a date's input has changed."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from trajlib.cleaning.dates import HourlyDigests, Window, select_needed
from trajlib.config.kernel_settings import Rules
from trajlib.feeds.fixes import FeedRules, parse_fixes
from trajlib.fleet.trip_finding import TripRules, find_trips

DATE = datetime.date(2025, 6, 2)
TIMES = pd.date_range("2025-06-01", "2025-06-04", freq="10min", tz="UTC")
FEED = pd.DataFrame({"trip": "t", "time": TIMES, "lon": 10.0, "lat": 50.0, "filed_day": 0})


def needed(rows, zone):
    fixes = parse_fixes(pa.Table.from_pandas(rows, preserve_index=False), FeedRules(True, zone))
    return select_needed(fixes, Window(DATE, DATE, zone))


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "Asia/Kolkata", "Pacific/Auckland"])
@pytest.mark.parametrize(
    ("now", "is_changed"),
    [
        (FEED[::-1], False),
        (FEED[TIMES >= "2025-06-02"], False),
        (FEED[:0], False),
        (pd.concat([FEED, FEED[TIMES == "2025-06-02 03:00"].assign(trip="late")]), True),
        (FEED[TIMES != "2025-06-02 03:00"], True),
        (FEED.assign(lon=np.where(TIMES == "2025-06-02 03:00", 10.1, 10)), True),
    ],
    ids=["saved again", "eve purged", "all purged", "late", "withdrawn", "corrected"],
)
def test_a_dates_fingerprint_tells_a_change_from_a_purge(zone, now, is_changed):
    fingerprint = HourlyDigests.of(needed(FEED, zone)).fingerprint(DATE, zone, 0)
    assert HourlyDigests.of(needed(now, zone)).differs_from(fingerprint, DATE, zone) == is_changed


def test_trips_stay_apart_when_most_vehicles_are_of_other_dates():
    ids = [("B", 0), *(("C", n) for n in range(1, 9)), ("A", 0), ("A", 5), ("B", 0)]
    rows = FEED[:12].assign(trip=[t for t, _ in ids], vehicle=[v for _, v in ids])
    for count in range(1, 10):
        rows.loc[12 - count :, "time"] = pd.Timestamp("2025-06-02 12:00", tz="UTC")
        trips = find_trips(needed(rows, "UTC"), TripRules(Rules(), "UTC", True)).batch.facts
        assert len(trips) == len(set(ids[-count:]))
