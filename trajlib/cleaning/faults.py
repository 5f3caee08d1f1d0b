"""Finds the fixes of one vehicle or trip that cannot be true: bad positions and duplicates.

Each function takes `rows`, indices of fixes in order of time, moves those that it keeps to the
front, and returns how many. No choice depends on the order in which the rows arrived.
"""

import math
from typing import NamedTuple

import numpy as np

from trajlib.core import geo
from trajlib.core.arrays import Floats, Ints
from trajlib.core.clocks import US_PER_S
from trajlib.core.jit import borrowing, inlined, unsigned
from trajlib.core.reasons import Reason

LONGEST_DEGREE_M = 111_700.0
NOISE_ALLOWANCE_M = 100.0
# A scale that is right to 1% serves for velocities, and a cosine for each fix would dominate.
NORTH_M_PER_DEG = 111_130.0
EAST_M_PER_DEG = 111_430.0 * np.cos(np.radians(np.linspace(-90, 90, 1801)))  # By tenth of a degree.


class RawFixes(NamedTuple):
    """Fixes as they came, in any order."""

    group: Ints  # The same small number for fixes with the same trip and vehicle ids.
    time_us: Ints
    lon: Floats
    lat: Floats
    occupied: Ints  # 1, 0, or -1 for unknown.
    tiebreak: Ints  # Decides which of two copies of a fix is kept.
    reason: Ints  # KEPT, or why the reader has already refused the fix. Cleaning adds to it.


_is_position = inlined(geo.is_position)


@inlined
def get_east_m_per_deg(lat: float) -> float:
    """Return the approximate length of a degree of longitude at `lat`."""
    return float(EAST_M_PER_DEG[min(unsigned(10 * lat + 900.5), unsigned(len(EAST_M_PER_DEG) - 1))])


@inlined
def apart_m(raw: RawFixes, a: int, b: int) -> float:
    """Measure the straight line between two fixes."""
    return geo.distance_m(raw.lon[a], raw.lat[a], raw.lon[b], raw.lat[b])


@inlined
def are_within(raw: RawFixes, a: int, b: int, limit_m: float) -> bool:
    """Tell whether two fixes are near, mostly without the cost of measuring."""
    north_deg = abs(raw.lat[a] - raw.lat[b])
    if (abs(raw.lon[a] - raw.lon[b]) + north_deg) * LONGEST_DEGREE_M <= limit_m:
        return True
    return apart_m(raw, a, b) <= limit_m


@borrowing
def drop_impossible(raw: RawFixes, everything: Ints, rows: Ints) -> int:
    """Copy to `rows` the fixes that are not refused yet, and lie on the globe."""
    count = 0
    for row in everything:
        if raw.reason[row] != Reason.KEPT:
            continue
        if math.isnan(raw.lon[row]) or math.isnan(raw.lat[row]):
            raw.reason[row] = Reason.UNREADABLE_POSITION
        elif not _is_position(raw.lon[row], raw.lat[row]):
            raw.reason[row] = Reason.IMPOSSIBLE_POSITION
        else:
            rows[count] = row
            count += 1
    return count


@borrowing
def drop_duplicates(raw: RawFixes, rows: Ints) -> int:
    """Keep the first of the fixes that have the same time and position, which must be adjacent."""
    count = min(len(rows), 1)
    for row in rows[1:]:
        previous = rows[count - 1]
        if raw.time_us[row] == raw.time_us[previous] and has_same_position(raw, row, previous):
            raw.reason[row] = Reason.DUPLICATE
        else:
            rows[count] = row
            count += 1
    return count


@inlined
def has_same_position(raw: RawFixes, a: int, b: int) -> bool:
    """Return whether the fixes in rows `a` and `b` have exactly the same coordinates."""
    return bool(raw.lon[a] == raw.lon[b] and raw.lat[a] == raw.lat[b])


@inlined
def reach_m(elapsed_us: int, max_speed_mps: float) -> float:
    """Give how far apart a car's fixes can be."""
    return max_speed_mps * (elapsed_us / US_PER_S) + NOISE_ALLOWANCE_M


@inlined
def elapsed_s(raw: RawFixes, a: int, b: int) -> float:
    """Give the time from one fix to a later one."""
    return float((raw.time_us[b] - raw.time_us[a]) / US_PER_S)


@inlined
def is_drivable(raw: RawFixes, a: int, b: int, max_speed_mps: float) -> bool:
    """Tell whether a car could get from one fix to a later one in time."""
    return are_within(raw, a, b, reach_m(raw.time_us[b] - raw.time_us[a], max_speed_mps))


@borrowing
def keep_unrefused(raw: RawFixes, rows: Ints) -> int:
    """Keep the fixes that no rule has given a reason."""
    count = 0
    for row in rows:
        if raw.reason[row] == Reason.KEPT:
            rows[count] = row
            count += 1
    return count
