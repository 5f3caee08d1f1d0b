"""The city's own clock."""

import datetime
from zoneinfo import ZoneInfo

import numpy as np

from trajlib.core.arrays import Floats, Ints
from trajlib.core.clocks import US_PER_S


def local_hours(time_us: Ints, timezone: str) -> Floats:
    """Give the local hours since Monday began."""
    hours, which = np.unique(time_us // (3600 * US_PER_S), return_inverse=True)
    local = (
        datetime.datetime.fromtimestamp(3600 * hour, ZoneInfo(timezone)) for hour in hours.tolist()
    )
    starts = np.array([24 * time.weekday() + time.hour + time.minute / 60 for time in local])
    return (starts[which] + time_us / (3600 * US_PER_S) % 1) % 168
