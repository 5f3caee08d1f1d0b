"""Finds where a vehicle stands, so that its receiver's noise is never taken for driving."""

import math
from typing import NamedTuple

import numpy as np

from trajlib.cleaning.driving import mark_driving
from trajlib.cleaning.faults import NORTH_M_PER_DEG, get_east_m_per_deg
from trajlib.core import geo
from trajlib.core.arrays import Bools, Floats, Ints
from trajlib.core.clocks import US_PER_S
from trajlib.core.jit import borrowing, inlined, kernel
from trajlib.core.trips import MAX_GAP_US, Trips

# Fixes that stay this near their mean may be standing. One stray fix may go three times as far.
CLUSTER_M = 50.0
FEWEST_FIXES = 3
SHORTEST_US = 30 * US_PER_S
# They are standing if their first and second halves lie at one place. A queue creeps on.
STILL_DRIFT_M = 6.0
STILL_DRIFT_SPREADS = 0.8
# With fewer fixes than this the noise cannot be measured, so they must all lie close together.
ENOUGH_FIXES = 8
CLOSE_M = 15.0
# The fixes of arriving and leaving lie further than this many median distances from the middle.
ARRIVING_SPREADS = 2.5
# Noise scatters, where a car that manoeuvres moves by small steps: over a wide area, or away from
# the middle for several fixes in a row.
WIDE_M = 8.0
SMALL_STEP_SPREADS = 0.5
AWAY_M = 15.0
AWAY_SPREADS = 4.0
AWAY_FIXES = 4


class Workspace(NamedTuple):
    """Arrays by position in a cluster. Allocating them for each would cost more than the work."""

    x: Floats
    y: Floats
    away_m: Floats  # From the middle of the fixes under test.
    scratch: Floats
    is_driving: Bools
    indices: Ints  # 0, 1, 2 and so on.
    pending: Ints  # A stack of the starts and ends of the runs that are still to be tested.


@kernel
def _allocate_workspace(fix_count: int) -> Workspace:
    x, y, away_m, scratch = np.empty((4, fix_count))
    pending = np.empty(2 * fix_count + 4, np.int64)
    return Workspace(
        x, y, away_m, scratch, np.empty(fix_count, np.bool_), np.arange(fix_count), pending
    )


@kernel
def hold_still(trips: Trips) -> tuple[Trips, Bools]:
    """Move each stand's fixes to its middle. Also tell, for each fix, if it stands to the next."""
    still = Trips(trips.offsets, trips.time_us, trips.lon.copy(), trips.lat.copy(), trips.readings)
    stands_on = np.zeros(len(trips.time_us), np.bool_)
    workspace = _allocate_workspace(np.diff(trips.offsets).max() if len(stands_on) else 0)
    for trip in range(len(trips.offsets) - 1):
        first = trips.offsets[trip]
        while first < trips.offsets[trip + 1]:
            end = _end_of_cluster(trips, first, trips.offsets[trip + 1])
            if _is_long_enough(trips, first, end):
                _settle(still, first, end, workspace, stands_on)
            first = end
    return still, stands_on


@inlined
def _is_long_enough(trips: Trips, first: int, end: int) -> bool:
    if end - first < FEWEST_FIXES:
        return False
    return bool(trips.time_us[end - 1] - trips.time_us[first] >= SHORTEST_US)


@inlined
def _end_of_cluster(trips: Trips, first: int, trip_end: int) -> int:
    lon, lat = trips.lon[first], trips.lat[first]
    end = first + 1
    for fix in range(first + 1, trip_end):
        if trips.time_us[fix] - trips.time_us[fix - 1] > MAX_GAP_US:
            break
        east_m = geo.wrap_degrees(trips.lon[fix] - lon) * get_east_m_per_deg(lat)
        away_m = math.sqrt(east_m**2 + ((trips.lat[fix] - lat) * NORTH_M_PER_DEG) ** 2)
        if away_m <= CLUSTER_M:
            end = fix + 1
            lon, lat = geo.between(lon, lat, trips.lon[fix], trips.lat[fix], 1 / (end - first))
        elif fix > end or away_m > 3 * CLUSTER_M or end - first < FEWEST_FIXES:
            break
    return end


@borrowing
def _compute_median(values: Floats, scratch: Floats) -> float:
    """Return the median of `values` by quickselect in `scratch`, which may be `values` itself."""
    count, middle = len(values), len(values) // 2
    for index in range(count):
        scratch[index] = values[index]
    low, high = 0, count - 1
    while low < high:
        pivot, left, right = scratch[middle], low, high
        while left <= right:
            while scratch[left] < pivot:
                left += 1
            while pivot < scratch[right]:
                right -= 1
            if left <= right:
                scratch[left], scratch[right] = scratch[right], scratch[left]
                left, right = left + 1, right - 1
        low = left if right < middle else low
        high = right if middle < left else high
    below = scratch[middle if count % 2 else 0]
    for index in range(0 if count % 2 else middle):
        below = max(below, scratch[index])
    return float((below + scratch[middle]) / 2)


@inlined
def _compute_middle(work: Workspace, first: int, end: int) -> tuple[float, float]:
    middle_x = _compute_median(work.x[first:end], work.scratch)
    return middle_x, _compute_median(work.y[first:end], work.scratch)


@borrowing
def _is_still(work: Workspace, first: int, end: int, spread_m: float) -> bool:
    """Return whether fixes with a median `away_m` of `spread_m` neither manoeuvre nor drift."""
    in_a_row = 0
    for index in range(first, end):
        is_away = work.away_m[index] > max(AWAY_M, AWAY_SPREADS * spread_m)
        in_a_row = in_a_row + 1 if is_away else 0
        if in_a_row >= AWAY_FIXES or (first < index < end - 1 and work.is_driving[index]):
            return False
        if end - first < ENOUGH_FIXES and work.away_m[index] > CLOSE_M:
            return False
    if spread_m > WIDE_M:
        steps_m = work.scratch[: end - first - 1]
        for index in range(first, end - 1):
            east_m, north_m = work.x[index + 1] - work.x[index], work.y[index + 1] - work.y[index]
            steps_m[index - first] = math.sqrt(east_m**2 + north_m**2)
        if _compute_median(steps_m, steps_m) < SMALL_STEP_SPREADS * spread_m:
            return False
    early_x, early_y = _compute_middle(work, first, (first + end) // 2)
    late_x, late_y = _compute_middle(work, (first + end) // 2, end)
    noise_drift_m = STILL_DRIFT_SPREADS * spread_m if end - first >= ENOUGH_FIXES else 0.0
    return math.hypot(late_x - early_x, late_y - early_y) <= max(STILL_DRIFT_M, noise_drift_m)


@borrowing
def _settle(still: Trips, start: int, stop: int, work: Workspace, stands_on: Bools) -> None:
    """Find the stands in one cluster, halving whatever drifts."""
    lon, lat = still.lon[start], still.lat[start]
    degree_east_m, degree_north_m = geo.metres_per_degree(lat)
    for index in range(stop - start):
        work.x[index] = geo.wrap_degrees(still.lon[start + index] - lon) * degree_east_m
        work.y[index] = (still.lat[start + index] - lat) * degree_north_m
        work.is_driving[index] = False
    readings = still.readings[start:stop]
    cluster = Trips(
        still.offsets, still.time_us[start:], still.lon[start:], still.lat[start:], readings
    )
    mark_driving(cluster, work.indices[: stop - start], work.is_driving)
    pending, depth = work.pending, 2
    pending[0], pending[1] = 0, stop - start
    while depth:
        depth -= 2
        first, end = pending[depth], pending[depth + 1]
        if not _is_long_enough(still, start + first, start + end):
            continue
        middle_x, middle_y = _compute_middle(work, first, end)
        for index in range(first, end):
            east_m, north_m = work.x[index] - middle_x, work.y[index] - middle_y
            work.away_m[index] = math.sqrt(east_m**2 + north_m**2)
        spread_m = _compute_median(work.away_m[first:end], work.scratch)
        near_m = max(ARRIVING_SPREADS * spread_m, STILL_DRIFT_M / 2)
        arrived, left = first, end
        while work.away_m[arrived] > near_m:
            arrived += 1
        while work.away_m[left - 1] > near_m:
            left -= 1
        is_long_enough = _is_long_enough(still, start + arrived, start + left)
        if is_long_enough and _is_still(work, arrived, left, spread_m):
            for fix in range(start + arrived, start + left):
                still.lon[fix] = geo.wrap_degrees(lon + middle_x / degree_east_m)
                still.lat[fix] = lat + middle_y / degree_north_m
                stands_on[fix] = fix + 1 < start + left
        else:
            arrived = left = (first + end) // 2
        pending[depth + 1], pending[depth + 2], pending[depth + 3] = arrived, left, end
        depth += 4
