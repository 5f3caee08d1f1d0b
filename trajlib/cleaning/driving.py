"""Tells driving within a small area, such as laps of a roundabout, from a receiver's noise."""

import math

from trajlib.cleaning.faults import NORTH_M_PER_DEG, get_east_m_per_deg
from trajlib.core import geo
from trajlib.core.arrays import Bools, Ints
from trajlib.core.jit import borrowing
from trajlib.core.readings import speed_at
from trajlib.core.trips import Trips

MIN_DRIVING_MPS = 2.0
MIN_STEP_S = 1.9  # Shorter steps are joined, since noise would dominate their velocity.
MAX_STEP_M = 150.0  # A longer step leaves any stay's radius, and needs no judgement.
# Noise reverses from step to step. A car's velocity changes by less than this share of its speed,
MAX_VELOCITY_CHANGE = 1.2
# or else its steps cover between these shares of the distance that its speed readings give.
MIN_READ_SHARE = 0.4
MAX_READ_SHARE = 1.3
# Noise passes those tests by chance, but not for so many fixes and metres in a row.
MIN_RUN_FIXES = 4
MIN_RUN_M = 60.0


@borrowing
def mark_driving(fixes: Trips, rows: Ints, is_driving: Bools) -> None:
    """Set `is_driving`, by position in `rows`, for each fix in a run of short and steady steps."""
    anchor = unmarked = run_steps = 0
    run_m = before_east_mps = before_north_mps = before_mps = 0.0
    for index in range(1, len(rows)):
        start, end = rows[anchor], rows[index]
        step_s = (fixes.time_us[end] - fixes.time_us[start]) * 1e-6
        if step_s < MIN_STEP_S:
            continue
        east_deg = geo.wrap_degrees(fixes.lon[end] - fixes.lon[start])
        step_hz = 1 / step_s
        east_mps = east_deg * get_east_m_per_deg(fixes.lat[end]) * step_hz
        north_mps = (fixes.lat[end] - fixes.lat[start]) * NORTH_M_PER_DEG * step_hz
        speed_mps = math.sqrt(east_mps**2 + north_mps**2)
        slower_mps, faster_mps = min(speed_mps, before_mps), max(speed_mps, before_mps)
        sq_change = (east_mps - before_east_mps) ** 2 + (north_mps - before_north_mps) ** 2
        read_mps = speed_at(fixes.readings, start)
        is_steady = sq_change <= (MAX_VELOCITY_CHANGE * slower_mps) ** 2
        is_steady |= (
            MIN_READ_SHARE * read_mps <= slower_mps <= faster_mps <= MAX_READ_SHARE * read_mps
        )
        if not is_steady or slower_mps < MIN_DRIVING_MPS or speed_mps * step_s > MAX_STEP_M:
            unmarked, run_steps, run_m = index, -1, 0.0
        anchor = index
        run_steps += 1
        run_m += speed_mps * step_s
        if run_steps >= MIN_RUN_FIXES and run_m >= MIN_RUN_M:
            is_driving[unmarked:index] = True
            unmarked = index
        before_east_mps, before_north_mps, before_mps = east_mps, north_mps, speed_mps
