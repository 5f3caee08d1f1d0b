"""Decides where one trip ends and the next begins.

Every rule looks only a bounded time either way, so a run that reads a margin around its dates
finds the same trips as one that reads everything.
"""

import numpy as np

from trajlib.cleaning.faults import RawFixes, are_within
from trajlib.config.kernel_settings import LONGEST_SETTING_S, Rules
from trajlib.core.arrays import Bools, Ints
from trajlib.core.clocks import US_PER_HOUR, US_PER_S
from trajlib.core.jit import borrowing, inlined
from trajlib.core.reasons import Boundary, Reason
from trajlib.core.trips import MAX_GAP_US

# After this long a silence that ends past its trip's date, an id is being used again.
REUSE_GAP_US = 3 * US_PER_HOUR
# A trip that is still running this long after the end of its date is cut there.
OVERRUN_US = 12 * US_PER_HOUR
MARGIN_BEFORE_US = REUSE_GAP_US + LONGEST_SETTING_S * US_PER_S
MARGIN_AFTER_US = OVERRUN_US + 2 * LONGEST_SETTING_S * US_PER_S
STRAY_RADII = 3
# A step is the device's ordinary interval, and no gap, if over MIN_SIMILAR_SHARE of the
# INTERVAL_STEPS on either side last at least 1 / MAX_GAP_INTERVALS as long. So it is if two of
# them are equally long, as for a device that reports in bursts.
EQUAL_WITHIN_SHARE = 0.05
INTERVAL_STEPS = 6
MAX_GAP_INTERVALS = 3
MIN_SIMILAR_SHARE = 0.35
REMEMBERED_OCCUPIED_US = LONGEST_SETTING_S * US_PER_S
FIRST_IN_MOTION = Boundary.PICK_UP.value  # From here on, a car may drive through the boundary.


@borrowing
def mark_breaks(raw: RawFixes, rows: Ints, is_driving: Bools, rules: Rules, boundary: Ints) -> None:
    """Give a Boundary to the fix after each gap, change of `occupied`, and step within a stay."""
    last_known = rows[0]  # The last fix that said whether the taxi is occupied.
    for i in range(1, len(rows)):
        reason = Boundary.NONE.value
        occupied = raw.occupied[rows[i]]
        if occupied >= 0:
            is_recent = raw.time_us[rows[i]] - raw.time_us[last_known] <= REMEMBERED_OCCUPIED_US
            if is_recent and raw.occupied[last_known] == 1 - occupied:
                reason = Boundary.PICK_UP.value if occupied else Boundary.DROP_OFF.value
            last_known = rows[i]
        if is_signal_gap(raw, rows, i, rules.trip_gap_s):
            reason = Boundary.SILENCE.value
        if boundary[i] != Boundary.JUMP:
            boundary[i] = reason
    mark_stays(raw, rows, is_driving, rules.stay_s, rules.stay_radius_m, boundary)


@inlined
def is_signal_gap(raw: RawFixes, rows: Ints, i: int, trip_gap_s: float) -> bool:
    """Return whether the step to fix `i` lasts `trip_gap_s`, and is long for this device too."""
    gap_us = raw.time_us[rows[i]] - raw.time_us[rows[i - 1]]
    if gap_us < trip_gap_s * US_PER_S or gap_us > MAX_GAP_US:
        return bool(gap_us >= trip_gap_s * US_PER_S)
    step_count = similar_count = equal_count = 0
    for direction in (-1, 1):
        for other in range(i + direction, i + direction * (INTERVAL_STEPS + 1), direction):
            if not 0 < other < len(rows):
                break
            step_us = raw.time_us[rows[other]] - raw.time_us[rows[other - 1]]
            if step_us > MAX_GAP_US:
                break
            step_count += 1
            similar_count += MAX_GAP_INTERVALS * step_us >= gap_us
            equal_count += abs(step_us - gap_us) <= EQUAL_WITHIN_SHARE * gap_us
    return similar_count <= MIN_SIMILAR_SHARE * step_count and equal_count < 2


@borrowing
def mark_stays(
    raw: RawFixes, rows: Ints, is_driving: Bools, stay_s: float, radius_m: float, boundary: Ints
) -> None:
    """Mark the fix after each step that lies in `stay_s` spent within `radius_m`.

    No stay spans a step whose `boundary` is SILENCE or JUMP.
    """
    marked_to = 0
    for start in range(len(rows)):
        has_strayed = False
        for i in range(start + 1, len(rows)):
            is_broken = boundary[i] == Boundary.SILENCE or boundary[i] == Boundary.JUMP
            if is_broken or (is_driving[i - 1] and is_driving[i]):
                break
            if are_within(raw, rows[start], rows[i], radius_m):
                has_strayed = False
                if raw.time_us[rows[i]] - raw.time_us[rows[start]] >= stay_s * US_PER_S:
                    boundary[max(start, marked_to) + 1 : i + 1] = Boundary.STAY.value
                    marked_to = max(marked_to, i)
                    break
            elif has_strayed or not are_within(raw, rows[start], rows[i], STRAY_RADII * radius_m):
                break
            else:
                has_strayed = True  # One noisy fix does not make a trip of a parked car.


@inlined
def day_of(midnights_us: Ints, time_us: int) -> int:
    """Give the index of the last local midnight at or before a time."""
    return int(np.searchsorted(midnights_us, time_us, "right")) - 1


@borrowing
def mark_new_days(raw: RawFixes, rows: Ints, midnights_us: Ints, boundary: Ints) -> None:
    """Start a trip where an id is used again on another day, or a trip overruns its date."""
    midnight_us = 0
    for i in range(len(rows)):
        now_us = raw.time_us[rows[i]]
        if not boundary[i] and now_us >= midnight_us:
            if now_us - raw.time_us[rows[i - 1]] > REUSE_GAP_US:
                boundary[i] = Boundary.NAMED.value
            elif now_us >= midnight_us + OVERRUN_US:
                boundary[i] = Boundary.OVERRUN.value
        if boundary[i]:
            midnight_us = midnights_us[day_of(midnights_us, now_us) + 1]


@borrowing
def drop_lone_fixes(raw: RawFixes, rows: Ints, radius_m: float, boundary: Ints) -> None:
    """Reject each fix with a boundary on both sides, unless it has driving or a fare of its own."""
    for i, row in enumerate(rows):
        before, after = boundary[i], boundary[i + 1]
        if not (before and after):
            continue
        is_by_stay = Boundary.STAY.value in (before, after)
        is_whole_fare = raw.occupied[row] == 1
        is_whole_fare &= i == 0 or raw.occupied[rows[i - 1]] != 1
        is_whole_fare &= i + 1 == len(rows) or raw.occupied[rows[i + 1]] != 1
        if max(before, after) < FIRST_IN_MOTION or (is_by_stay and not is_whole_fare):
            is_standing = is_by_stay
            for neighbour in rows[max(i - 1, 0) : i + 2]:
                is_recent = 0 < abs(raw.time_us[neighbour] - raw.time_us[row]) <= MARGIN_BEFORE_US
                is_standing |= is_recent and are_within(raw, row, neighbour, STRAY_RADII * radius_m)
            raw.reason[row] = Reason.PARKED if is_standing else Reason.ISOLATED
