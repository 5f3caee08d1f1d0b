"""Finds the fixes whose trip id names no trip, such as a 0 while the vehicle is vacant."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trajlib.cleaning.faults import RawFixes
from trajlib.cleaning.splitting import REUSE_GAP_US
from trajlib.core.arrays import Bools, Ints
from trajlib.core.clocks import US_PER_HOUR
from trajlib.core.columns import Column, to_numpy
from trajlib.core.trips import MAX_GAP_US, NO_TIME

# The ids that may be placeholders, in the syntax that Arrow and Spark share.
PLACEHOLDER_PATTERN = (
    r"(?i)^([-0.]+|-1|-?9{3,}|none|nil|na|n/a|unknown|undefined|vacant|empty|free|idle|no.?trip)$"
)
MAX_TRIP_US = 2 * US_PER_HOUR  # Of a real trip with such an id. A run's margin holds all of it.
NO_TRIP_ID = -1


def match_placeholder_ids(trip_ids: Column) -> Bools:
    """Return which of `trip_ids` are spelled like a placeholder."""
    is_match = pc.match_substring_regex(trip_ids.cast(pa.string()), PLACEHOLDER_PATTERN)
    return to_numpy(is_match.fill_null(False))


def resolve_placeholders(
    raw: RawFixes, trip: Ints, vehicle: Ints, is_suspect: Bools
) -> tuple[Ints, Ints]:
    """Return each fix's trip code, NO_TRIP_ID where it is vacant, and a new `raw.group`.

    `is_suspect` marks the fixes whose id is spelled like a placeholder. Each run of vacant fixes
    between two of a vehicle's named trips becomes a group, and a run within a trip joins that trip.
    """
    is_usable = (raw.time_us != NO_TIME) & (vehicle >= 0) & (trip >= 0)
    rows = np.flatnonzero(is_usable & np.isin(vehicle, vehicle[is_suspect]))
    keys = (raw.tiebreak, is_suspect, raw.time_us, vehicle)
    rows = rows[np.lexsort([key[rows] for key in keys])]
    is_vacant = _find_vacant_fixes(raw, rows, is_suspect[rows])
    named = np.flatnonzero(~is_vacant)
    vacant = rows[is_vacant]
    named_before = np.cumsum(~is_vacant)[is_vacant]
    trip, group = trip.copy(), raw.group.copy()
    trip[vacant] = NO_TRIP_ID
    # Both terms rise along `vacant`, so each vehicle and run gets a number of its own.
    group[vacant] = raw.group.max(initial=0) + 1 + named_before + vehicle[vacant]
    is_enclosed = (named_before > 0) & (named_before < len(named))
    before, after = (rows[named[named_before[is_enclosed] - shift]] for shift in (1, 0))
    is_within_trip = raw.group[before] == raw.group[after]
    is_within_trip &= raw.time_us[after] - raw.time_us[before] <= MAX_GAP_US
    within_trip = vacant[is_enclosed][is_within_trip]
    trip[within_trip], group[within_trip] = (x[before[is_within_trip]] for x in (trip, group))
    return trip, group


def _find_vacant_fixes(raw: RawFixes, rows: Ints, is_suspect: Bools) -> Bools:
    """Return which of `rows`, in order of vehicle and time, are in a use of an id that is no trip.

    Such a use is too long for a trip, says that it is vacant, or has another whole trip in a gap.
    """
    by_id = np.argsort(raw.group[rows], kind="stable")
    time_us = raw.time_us[rows[by_id]]
    starts_use = np.diff(raw.group[rows[by_id]], prepend=-1) != 0
    starts_use |= np.diff(time_us, prepend=0) > REUSE_GAP_US
    ends_use = np.roll(starts_use, -1)
    has_trip_before = ~starts_use
    for is_edge in (starts_use, ends_use):
        edges_so_far = np.searchsorted(np.sort(by_id[is_edge]), by_id, "left")
        edges_through = np.searchsorted(np.sort(by_id[is_edge]), by_id, "right")
        has_trip_before &= edges_so_far > np.roll(edges_through, 1)
    use = np.cumsum(starts_use) - 1
    is_no_trip = time_us[ends_use] - time_us[starts_use] > MAX_TRIP_US
    is_no_trip[use[has_trip_before | (raw.occupied[rows[by_id]] == 0)]] = True
    is_vacant = np.empty(len(rows), bool)
    is_vacant[by_id] = is_no_trip[use]
    return is_vacant & is_suspect
