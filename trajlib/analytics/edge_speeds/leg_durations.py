"""Divides each gap's time among its legs, by the date's paces and within their bounds."""

import numpy as np

from trajlib.analytics.edge_speeds.drives import (
    MIN_DURATION_S,
    Drives,
    is_drivable,
    measure_gap,
    measure_part_m,
)
from trajlib.analytics.edge_speeds.paces import EdgePaces
from trajlib.core.arrays import Floats
from trajlib.core.jit import inlined, kernel


@kernel
def compute_leg_durations_s(drives: Drives, paces: EdgePaces, top_speed_mps: Floats) -> Floats:
    """Return the time spent on each leg, or NaN if part of it lies in a gap that is not drivable.

    The legs of a gap get its whole time, in proportion to their paces. A leg that this would make
    faster than its minimum pace is held at that pace, and the other legs share what remains.
    """
    duration_s = np.zeros(len(drives.legs))
    for fix in range(len(drives.fixes)):
        gap_s = float(drives.fixes[fix].gap_s)
        if gap_s == 0:
            continue
        first, end = drives.fixes[fix].leg, drives.fixes[fix + 1].leg + 1
        length_m, bounded_s, min_s = measure_gap(drives, paces.min_pace_s_per_m, top_speed_mps, fix)
        if not is_drivable(drives, fix, length_m, min_s):
            duration_s[first:end] = np.nan
        elif gap_s > bounded_s:
            time_scale = _solve_time_scale(drives, paces, fix)
            for leg in range(first, end):
                paced_s, floor_s = _time_part(drives, paces, fix, leg)
                duration_s[leg] += max(time_scale * paced_s, floor_s)
        else:
            # The timestamps prove a faster drive than the bounds assume, so every leg moves by the
            # same share from its bound towards its road's top speed.
            bound_share = max(gap_s - min_s, 0.0) / max(bounded_s - min_s, MIN_DURATION_S)
            top_share = (gap_s - bound_share * bounded_s) / max(min_s, MIN_DURATION_S)
            for leg in range(first, end):
                top_s = measure_part_m(drives, fix, leg) / top_speed_mps[drives.legs[leg].edge]
                _, floor_s = _time_part(drives, paces, fix, leg)
                duration_s[leg] += bound_share * floor_s + top_share * top_s
    return duration_s


@inlined
def _time_part(drives: Drives, paces: EdgePaces, fix: int, leg: int) -> tuple[float, float]:
    """Return the duration of a leg's part of a gap at its pace, and at its minimum pace."""
    edge = drives.legs[leg].edge
    part_m = measure_part_m(drives, fix, leg)
    return (
        float(part_m * paces.pace_s_per_m[edge] + MIN_DURATION_S),
        float(part_m * paces.min_pace_s_per_m[edge] + MIN_DURATION_S),
    )


@inlined
def _solve_time_scale(drives: Drives, paces: EdgePaces, fix: int) -> float:
    """Return the factor on the paces at which the legs, held to their bounds, fill a gap's time.

    This is water-filling: each round holds more legs at their bounds, until the factor is stable.
    """
    time_scale = np.inf
    while True:
        remaining_s = float(drives.fixes[fix].gap_s)
        free_s = binding_scale = 0.0
        for leg in range(drives.fixes[fix].leg, drives.fixes[fix + 1].leg + 1):
            paced_s, floor_s = _time_part(drives, paces, fix, leg)
            if floor_s / paced_s > time_scale:
                remaining_s -= floor_s
            else:
                free_s += paced_s
                binding_scale = max(binding_scale, floor_s / paced_s)
        if free_s == 0:  # Rounding has put every leg at its bound.
            return time_scale
        time_scale = min(time_scale, remaining_s / free_s)  # Rounding must not release a leg.
        if time_scale >= binding_scale:
            return time_scale
