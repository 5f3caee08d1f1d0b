"""A compact form of a batch's routes and fixes, and measures of the route within each gap."""

from typing import NamedTuple

import numpy as np

from trajlib.analytics.edge_speeds.road_priors import FREE_FLOW_SHARE
from trajlib.core.arrays import Floats, Records
from trajlib.core.clocks import US_PER_MS
from trajlib.core.jit import inlined
from trajlib.recovery.rows import Answer

DRIVEN_LEG = np.dtype([("edge", "i4"), ("length_m", "f4")])
DRIVEN_FIX = np.dtype(
    [
        ("leg", "i4"),
        ("into_leg_m", "f4"),
        ("gap_s", "f4"),  # To the next fix; 0 for a trip's last.
        ("straight_m", "f4"),  # The straight distance to the next fix.
        ("is_observed", "?"),
    ]
)
# Added to each leg's duration, so that a gap with no distance still has a leg to take its time.
MIN_DURATION_S = 1e-6
# The noise of a gap's two fixes can lengthen its route by this much: five standard deviations of
# the difference of two errors of 7 m, the default `gps_noise_m`.
NOISE_ALLOWANCE_M = 50.0
# A route is a detour if it is this many times as long as its straight line. One right-angled turn
# gives at most 1.41.
MIN_DETOUR_RATIO = 1.5


class Drives(NamedTuple):
    """The routes of some trips, with the fixes on them."""

    legs: Records
    fixes: Records

    @classmethod
    def from_answer(cls, answer: Answer) -> Drives:
        """Keep the parts of `answer` that are needed to time its traversals."""
        trips, (routes, places, _) = answer.trips, answer.recovery
        legs = np.empty(len(routes.legs), DRIVEN_LEG)
        legs["edge"] = routes.legs["edge"]
        legs["length_m"] = routes.legs["to_m"] - routes.legs["from_m"]
        fixes = np.empty(len(trips.time_us), DRIVEN_FIX)
        fixes["leg"] = leg = places.leg[answer.observed]
        fixes["into_leg_m"] = places.along_m[answer.observed] - routes.legs["from_m"][leg]
        fixes["gap_s"] = np.diff(trips.time_us, append=0) // US_PER_MS / 1000
        fixes["gap_s"][trips.offsets[1:] - 1] = 0
        fixes["straight_m"] = np.roll(trips.hops_m(), -1)
        fixes["is_observed"] = answer.is_seen
        return cls(legs, fixes)


@inlined
def measure_part_m(drives: Drives, fix: int, leg: int) -> float:
    """Return the length of the part of `leg` that lies in the gap after `fix`."""
    start, end = drives.fixes[fix], drives.fixes[fix + 1]
    from_m = start.into_leg_m if leg == start.leg else np.float32(0)
    to_m = end.into_leg_m if leg == end.leg else drives.legs[leg].length_m
    return max(float(to_m - from_m), 0.0)


@inlined
def measure_gap(
    drives: Drives, pace_s_per_m: Floats, top_speed_mps: Floats, fix: int
) -> tuple[float, float, float]:
    """Return a gap's route length, its duration at `pace_s_per_m`, and that at `top_speed_mps`."""
    length_m = paced_s = min_s = 0.0
    for leg in range(drives.fixes[fix].leg, drives.fixes[fix + 1].leg + 1):
        edge = drives.legs[leg].edge
        part_m = measure_part_m(drives, fix, leg)
        length_m += part_m
        paced_s += part_m * pace_s_per_m[edge] + MIN_DURATION_S
        min_s += part_m / top_speed_mps[edge]
    return length_m, paced_s, min_s


@inlined
def is_drivable(drives: Drives, fix: int, length_m: float, min_s: float) -> bool:
    """Tell whether the gap after `fix` has time for its route, which takes `min_s` at top speed.

    If it has not, the inferred route or a timestamp is wrong, and the gap measures no speed.
    """
    certain_m = length_m - NOISE_ALLOWANCE_M
    # A car cannot take a detour's turns at top speed, and its fixes do not show that it did.
    is_detour = certain_m > MIN_DETOUR_RATIO * drives.fixes[fix].straight_m
    required_s = min_s / FREE_FLOW_SHARE if is_detour else min_s
    return bool(certain_m * required_s <= length_m * drives.fixes[fix].gap_s)
